"""Settings, from a mapping, a TOML file or the environment."""

import difflib
import math
import os
import re
import tomllib
import types
import typing
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, TypeAlias

import attrs
from attrs.validators import ge, gt, le

from lossless_memory.errors import InvalidInput
from lossless_memory.text import textfiles, validation

_ENV_PREFIX = "LOSSLESS_MEMORY_"
_PASSWORD = re.compile(r"(://[^:/@]*:).*(?=@)|([?&]\w*password=)[^&]*", re.DOTALL)


def without_password(url: str) -> str:
    """Return a store's URL as it may be shown."""
    return _PASSWORD.sub(r"\1\2...", str(url))


@attrs.frozen(kw_only=True)
class StoreConfig:
    timeout: float = attrs.field(default=30.0, validator=gt(0))
    staleness: float = attrs.field(default=0.0, validator=ge(0))
    cache_mb: int = attrs.field(default=1024, validator=ge(0))
    options: Mapping[str, str] = attrs.field(factory=dict, repr=False)


@attrs.frozen(kw_only=True)
class EmbedderConfig:
    provider: Literal["onnx", "sentence-transformers", "openai", "none"] = "onnx"
    model: str = "Xenova/all-MiniLM-L6-v2"
    pooling: Literal["mean", "cls", "max", "lasttoken"] | None = None
    query_prompt: str | None = None
    document_prompt: str | None = None
    base_url: str | None = attrs.field(default=None, repr=False)
    api_key: str | None = attrs.field(default=None, repr=False)
    timeout: float = attrs.field(default=30.0, validator=gt(0))


@attrs.frozen(kw_only=True)
class RecallConfig:
    retrievers: tuple[str, ...] = ("fts", "vector")
    language: str = "english"
    timezone: str = "UTC"
    wait: float = attrs.field(default=5.0, validator=ge(0))


@attrs.frozen(kw_only=True)
class CompactionConfig:
    background: bool = False
    threshold: float = attrs.field(default=0.75, validator=[ge(0.6), le(1)])
    leaf_tokens: int = attrs.field(default=20_000, validator=ge(200))
    summary_tokens: int = attrs.field(default=2_400, validator=ge(16))
    leaf_fan_out: int = attrs.field(default=8, validator=ge(2))
    fan_out: int = attrs.field(default=4, validator=ge(2))


@attrs.frozen(kw_only=True)
class ModelConfig:
    provider: Literal["openai", "anthropic"]
    model: str
    timeout: float = attrs.field(default=60.0, validator=gt(0))
    base_url: str | None = attrs.field(default=None, repr=False)
    api_key: str | None = attrs.field(default=None, repr=False)
    api_key_env: str | None = None


@attrs.frozen(kw_only=True)
class LlmConfig:
    chain: tuple[ModelConfig, ...] = ()
    synthesis_chain: tuple[ModelConfig, ...] = ()
    timeout: float = attrs.field(default=120.0, validator=gt(0))
    retries: int = attrs.field(default=2, validator=ge(0))
    max_calls_per_hour: int = attrs.field(default=1_000, validator=ge(0))
    input_tokens: int = attrs.field(default=24_000, validator=ge(500))


@attrs.frozen(kw_only=True)
class DreamConfig:
    background: bool = False
    messages: int = attrs.field(default=60, validator=ge(1))
    pause: float = attrs.field(default=120.0, validator=ge(0))


@attrs.frozen(kw_only=True)
class ExportConfig:
    folder: str | None = None
    synthesize: bool = False


@attrs.frozen(kw_only=True)
class Config:
    """All settings. docs/configuration.md says what each one does."""

    url: str | None = attrs.field(
        default=None, repr=lambda url: repr(url and without_password(url))
    )
    redact: bool = False
    store: StoreConfig = StoreConfig()
    embedder: EmbedderConfig = EmbedderConfig()
    recall: RecallConfig = RecallConfig()
    compaction: CompactionConfig = CompactionConfig()
    llm: LlmConfig = LlmConfig()
    dream: DreamConfig = DreamConfig()
    export: ExportConfig = ExportConfig()


ConfigSource: TypeAlias = Config | Mapping[str, Any] | str | os.PathLike[str] | None


def load_config(source: ConfigSource = None) -> Config:
    """Return the settings in `source`, with the environment's for those that it leaves out."""
    if isinstance(source, Config):
        url = source.url or os.environ.get(f"{_ENV_PREFIX}URL") or None
        return _config({**attrs.asdict(source, recurse=False), "url": url})
    if source is None:
        source = os.environ.get(f"{_ENV_PREFIX}CONFIG") or {}
    given = _read_toml(Path(source)) if isinstance(source, str | os.PathLike) else source
    if not isinstance(given, Mapping):
        raise InvalidInput("config must be a Config, a mapping or the path of a TOML file.")
    return _config(_merge(_from_environment(), given))


def _config(settings: Mapping[str, Any]) -> Config:
    config: Config = _section(Config, settings, "")
    return config


def _checked(settings: Mapping[str, Any], origin: object) -> Mapping[str, Any]:
    """Return `settings`, or raise an error that says where the bad one came from."""
    try:
        _config(settings)
    except InvalidInput as error:
        raise InvalidInput(f"In {origin}: {error}") from None
    return settings


def _read_toml(path: Path) -> Mapping[str, Any]:
    text = textfiles.read_text(path)
    try:
        return _checked(tomllib.loads(text), path)
    except tomllib.TOMLDecodeError as error:
        last = len(text.rstrip().split("\n"))
        cause = str(error).replace("end of document", f"the end of line {last}")
        raise InvalidInput(f"{path} is not valid TOML: {cause}. Correct that line.") from error


def _from_environment() -> dict[str, Any]:
    """Read `LOSSLESS_MEMORY_URL` and `_REDACT`, and every `LOSSLESS_MEMORY_SECTION__KEY`."""
    found: dict[str, Any] = {}
    for variable, value in os.environ.items():
        keys = variable.removeprefix(_ENV_PREFIX).lower().split("__")
        if (
            value
            and variable.startswith(_ENV_PREFIX)
            and (len(keys) > 1 or keys in (["url"], ["redact"]))
        ):
            nested: Any = value
            for key in reversed(keys):
                nested = {key: nested}
            found = _merge(found, _checked(nested, f"the environment variable {variable}"))
    return found


def _merge(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(under)
    for key, value in over.items():
        both = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merge(merged[key], value) if both else value
    return merged


def _structure(kind: Any, value: Any, path: str) -> Any:
    """Check `value` against the annotation `kind`. Errors name the key, never a secret's value."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if attrs.has(kind):
        return value if isinstance(value, kind) else _section(kind, _table(value, path), path)
    if origin in (types.UnionType, typing.Union):
        return None if value is None else _structure(arguments[0], value, path)
    if origin is Literal:
        return validation.choice(str(value).lower(), path, arguments)
    if origin is tuple:
        items = _items(value, path)
        return tuple(_structure(arguments[0], x, f"{path}[{n}]") for n, x in enumerate(items))
    if origin is Mapping:
        options = _table(value, path).items()
        return {key: str(x).lower() if isinstance(x, bool) else str(x) for key, x in options}
    return _scalar(kind, value, path)


def _section(kind: type[Any], given: Mapping[str, Any], path: str) -> Any:
    prefix = f"{path}." if path else ""
    fields = {prefix + field.name: field for field in attrs.fields(kind)}
    values = {}
    for key, value in given.items():
        if (name := f"{prefix}{key}") not in fields:
            raise _unknown(prefix, str(key), kind)
        values[key] = _structure(fields[name].type, value, name)
    for name, field in fields.items():
        if field.default is attrs.NOTHING and field.name not in values:
            raise InvalidInput(f"The setting {name} is missing. Add it.")
    try:
        return kind(**values)
    except ValueError as error:
        raise InvalidInput(f"A setting under {path} is out of range: {error}.") from error


def _unknown(prefix: str, key: str, section: type[Any]) -> InvalidInput:
    """Name the nearest real setting, which may belong to another section."""

    def likeness(path: str) -> float:
        names = path, path.rpartition(".")[2]
        return max(difflib.SequenceMatcher(None, key[:100].lower(), name).ratio() for name in names)

    here = [prefix + field.name for field in attrs.fields(section)]
    nearest = max([*here, *_paths(Config)], key=likeness)
    elsewhere = "" if nearest in here else " Put it in that section's table."
    return InvalidInput(
        f"Unknown setting {validation.brief(prefix + key)}. Did you mean {nearest!r}?{elsewhere} "
        f"The settings here are: {', '.join(here)}."
    )


def _paths(section: type[Any]) -> Iterator[str]:
    for field in attrs.fields(section):
        yield field.name
        if attrs.has(field.type):
            yield from (f"{field.name}.{path}" for path in _paths(field.type))


def _table(value: object, path: str) -> Mapping[str, Any]:
    if not isinstance(value, Mapping):
        raise InvalidInput(f"The setting {path} must be a table of keys and values.")
    return value


def _items(value: object, path: str) -> list[Any]:
    if isinstance(value, str) and value.lstrip().startswith("["):  # From the environment.
        try:
            value = tomllib.loads(f"items = {value}")["items"]
        except tomllib.TOMLDecodeError as error:
            raise InvalidInput(f"The setting {path} is not a TOML array: {error}.") from error
    if isinstance(value, str):
        return [item.strip() for item in value.split(",")]
    return list(value) if isinstance(value, list | tuple) else [value]


def _scalar(kind: type[Any], value: object, path: str) -> Any:
    if kind is str and isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if kind is bool and str(value).lower() in ("true", "false", "1", "0"):
        return str(value).lower() in ("true", "1")
    if kind in (int, float):
        with suppress(ValueError, OverflowError):
            if math.isfinite(number := kind(str(value))):
                return number
    wanted = {str: "a string", bool: "true or false", int: "a whole number", float: "a number"}
    raise InvalidInput(f"The setting {path} must be {wanted[kind]}.")
