"""A model's files from the Hugging Face Hub, or from its cache on this machine."""

import logging
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

# The ranker's weights were fitted on these very vectors.
_PINNED = {"Xenova/all-MiniLM-L6-v2": "751bff37182d3f1213fa05d7196b954e230abad9"}

_log = logging.getLogger("lossless_memory")


def fetch(model: str, names: Sequence[str], timeout: float) -> Path | None:
    """Return the first of these files that the cache has, or else that the Hub has."""
    pinned = _PINNED.get(model)
    if pinned:
        usual = _snapshot_folder(model, pinned) / names[0]
        if usual.is_file():
            return usual
    hub = _client()
    for revision in dict.fromkeys([pinned, None]):
        for name in names:
            cached = hub.try_to_load_from_cache(model, name, revision=revision)
            if isinstance(cached, str):
                return Path(cached)
    for name in names:
        if latest := _commit(model, name, None, timeout):
            outdated = pinned not in (None, latest)
            if outdated and not _commit(model, name, pinned, timeout):
                _log.warning(
                    "The hub lacks revision %s of %s, so its latest is used.", pinned, model
                )
                outdated = False
            return Path(hub.hf_hub_download(model, name, revision=pinned if outdated else None))
    return None


def _snapshot_folder(model: str, commit: str) -> Path:
    """Return where the Hub's client caches a commit. Importing the client is slow."""
    setting = os.environ.get
    home = setting("HF_HOME") or f"{setting('XDG_CACHE_HOME') or '~/.cache'}/huggingface"
    cache = setting("HF_HUB_CACHE") or setting("HUGGINGFACE_HUB_CACHE") or f"{home}/hub"
    folder = f"{cache}/models--{model.replace('/', '--')}/snapshots/{commit}"
    return Path(os.path.expanduser(folder))  # noqa: PTH111 - Path's version can raise.


def _commit(model: str, name: str, revision: str | None, timeout: float) -> str | None:
    """Return the commit that has a file. Offline it fails at once, where a download retries."""
    hub = _client()
    url = hub.hf_hub_url(model, name, revision=revision)
    try:
        return str(hub.get_hf_file_metadata(url, timeout=timeout).commit_hash)
    except hub.errors.HfHubHTTPError as error:
        unknown_model = isinstance(error, hub.errors.RepositoryNotFoundError)
        if error.response.status_code in (403, 404) and not unknown_model:
            return None
        raise


def _client() -> Any:
    with warnings.catch_warnings():  # In a notebook its progress bar asks for ipywidgets.
        warnings.filterwarnings("ignore", "IProgress not found")
        import huggingface_hub
        import huggingface_hub.errors
        import huggingface_hub.file_download

    return huggingface_hub
