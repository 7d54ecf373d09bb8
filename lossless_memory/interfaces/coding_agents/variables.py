"""The environment variables that our server needs, since two of the hosts withhold most."""

import os

from lossless_memory import Config

# Where the data and the models are, and how to reach a network.
_ALWAYS = ("XDG_DATA_HOME", "XDG_CACHE_HOME", "HF_HOME", "HF_HUB_CACHE", "HF_HUB_OFFLINE")
_IF_SET = ("LOSSLESS_MEMORY_", "HF_", "SSL_CERT_", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY")
_BY_SCHEME = {
    "postgres": ("PG", "HOST PORT USER PASSWORD PASSFILE SERVICE"),
    "s3": ("AWS_", "ACCESS_KEY_ID SECRET_ACCESS_KEY SESSION_TOKEN REGION"),
}


def needed_by(config: Config, url: str) -> list[str]:
    """Return the names of the variables that these settings and this store may read."""
    names, prefixes = list(_ALWAYS), list(_IF_SET)
    for scheme, (prefix, usual) in _BY_SCHEME.items():
        if url.lower().startswith(scheme) and "://" in url:
            names += [prefix + name for name in usual.split()]
            prefixes.append(prefix)
    names += sorted(name for name in os.environ if name.upper().startswith(tuple(prefixes)))
    for model in (*config.llm.chain, *config.llm.synthesis_chain):
        provider = model.provider.upper()
        names += [model.api_key_env or f"{provider}_API_KEY", f"{provider}_BASE_URL"]
    if config.embedder.provider == "openai":
        names += ["OPENAI_API_KEY", "OPENAI_BASE_URL"]
    return [name for name in dict.fromkeys(names) if name.isidentifier()]
