"""How a model's makers mean it to be run: its pooling, and the prompts before its texts."""

import json
import logging
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import attrs
import numpy as np
from numpy.typing import NDArray

from lossless_memory.config import EmbedderConfig

POOLING_FILE, PROMPTS_FILE = "1_Pooling/config.json", "config_sentence_transformers.json"
_MODULES_FILE = "modules.json"
_MODULES = ("Transformer", "Pooling", "Normalize")
_POOLINGS: dict[str, Callable[[NDArray[np.float32]], Any]] = {
    "mean": lambda tokens: tokens.mean(axis=0),
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(axis=0),
    "lasttoken": lambda tokens: tokens[-1],
}
# These were trained with prompts, but name them only in their model cards.
_NEEDS_PROMPTS = re.compile(r"\be5\b|nomic-embed", re.IGNORECASE)

_log = logging.getLogger("lossless_memory")


@attrs.frozen(kw_only=True)
class Recipe:
    pooling: str = "mean"
    query_prompt: str = ""
    document_prompt: str = ""

    def pool(self, tokens: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(_POOLINGS[self.pooling](tokens))


def read_recipe(model: str, find: Callable[[str], Path | None], config: EmbedderConfig) -> Recipe:
    """Read a model's sentence-transformers files. The settings go ahead of them.

    What we cannot do as the model asks is a `ValueError`.
    """

    def read(name: str) -> Any:
        path = find(name)
        return json.loads(path.read_bytes()) if path else {}

    for module in read(_MODULES_FILE):
        layer = module["type"].rpartition(".")[2]
        if layer not in _MODULES:
            raise ValueError(f"the ONNX loader cannot run its {layer} layer")
    pooling, declared = read(POOLING_FILE), read(PROMPTS_FILE)
    prompts = declared.get("prompts") or {}
    default = prompts.get(declared.get("default_prompt_name")) or ""
    document = next(filter(None, map(prompts.get, ("document", "passage", "corpus"))), default)
    query = prompts.get("query") or default
    recipe = Recipe(
        pooling=config.pooling or _pooling(model, pooling),
        query_prompt=query if config.query_prompt is None else config.query_prompt,
        document_prompt=document if config.document_prompt is None else config.document_prompt,
    )
    if pooling.get("include_prompt") is False and (recipe.query_prompt or recipe.document_prompt):
        raise ValueError("the ONNX loader cannot leave its prompts out of the pooling")
    warn_of_missing_prompts(model, config, declared=bool(query))
    return recipe


def warn_of_missing_prompts(model: str, config: EmbedderConfig, *, declared: bool) -> None:
    if _NEEDS_PROMPTS.search(model) and not declared and config.query_prompt is None:
        _log.warning(
            "The embedder %s declares no prompts, but its family needs them. Set "
            "embedder.query_prompt and embedder.document_prompt as its model card says.",
            model,
        )


def suffix(*differences: object) -> str:
    """Return what ends an embedder's name, so that vectors made in two ways are never mixed."""
    given = any(each is not None for each in differences)
    return f"#{zlib.crc32(ascii(differences).encode()):08x}" if given else ""


def _pooling(model: str, declared: dict[str, Any]) -> str:
    """Read either form of the file: one `pooling_mode`, or a flag for each mode."""
    flags = (key for key, on in declared.items() if on and key.startswith("pooling_mode_"))
    named = declared.get("pooling_mode") or [
        re.sub("pooling_mode_|_tokens?$", "", f) for f in flags
    ]
    mode = named if isinstance(named, str) else "+".join(named)
    if not mode:
        _log.warning(
            "The embedder %s does not say how it is pooled, so the mean is taken. Set "
            "embedder.pooling as its model card says: mean, cls, max or lasttoken.",
            model,
        )
    elif mode not in _POOLINGS:
        raise ValueError(f"the ONNX loader cannot do its pooling, {mode}")
    return mode or "mean"
