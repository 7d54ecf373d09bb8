import re
from pathlib import Path

import attrs
import pytest

from lossless_memory import Config, InvalidInput, Memory
from lossless_memory.config import load_config

TOML = """
url = "memory://"

[compaction]
background = true

[[llm.chain]]
provider = "openai"
model = "small"
timeout = 5
"""
SETTINGS = {
    "url": "memory://",
    "compaction": {"background": True},
    "llm": {"chain": [{"provider": "openai", "model": "small", "timeout": 5}]},
}


@pytest.fixture
def toml(tmp_path):
    def write(text):
        (tmp_path / "memory.toml").write_text(text)
        return tmp_path / "memory.toml"

    return write


def test_every_source_gives_the_same_settings(toml, monkeypatch):
    config = load_config(SETTINGS)
    assert (config.compaction.background, config.llm.chain[0].timeout) == (True, 5)
    assert load_config(toml(TOML)) == load_config(str(toml(TOML))) == config
    assert load_config(Config(**SETTINGS)) == load_config(config) == config
    with monkeypatch.context() as patch:
        patch.setenv("LOSSLESS_MEMORY_CONFIG", str(toml(TOML)))
        assert load_config() == config
    monkeypatch.setenv("LOSSLESS_MEMORY_URL", "memory://")
    monkeypatch.setenv("LOSSLESS_MEMORY_COMPACTION__BACKGROUND", "true")
    chain = '[{provider = "openai", model = "small", timeout = 5}]'
    monkeypatch.setenv("LOSSLESS_MEMORY_LLM__CHAIN", chain)
    assert load_config() == config


def test_the_environment_fills_in_what_the_config_leaves_out(monkeypatch):
    monkeypatch.setenv("LOSSLESS_MEMORY_STORE__TIMEOUT", "1.5")
    monkeypatch.setenv("LOSSLESS_MEMORY_STORE__CACHE_MB", "7")
    monkeypatch.setenv("LOSSLESS_MEMORY_RECALL__RETRIEVERS", "fts, graph")
    config = load_config({"store": {"timeout": 9}})
    assert (config.store.timeout, config.store.cache_mb) == (9, 7)
    assert config.recall.retrievers == ("fts", "graph")


def test_the_url_comes_from_the_argument_then_the_config_then_the_environment(
    tmp_path, monkeypatch
):
    with pytest.raises(InvalidInput, match="LOSSLESS_MEMORY_URL"):
        Memory.open(embedder=None)
    first, second, third = (tmp_path / f"{n}.duckdb" for n in range(3))
    monkeypatch.setenv("LOSSLESS_MEMORY_URL", str(third))
    made = []
    for url, config in [(first, {"url": second}), (None, {"url": second}), (None, Config())]:
        Memory.open(url, config=config, embedder=None).close()
        made.append(sorted(tmp_path.glob("*.duckdb")))
    assert made == [[first], [first, second], [first, second, third]]


@pytest.mark.parametrize(
    ("settings", "nearest"),
    [
        ({"ulr": "memory://"}, "url"),
        ({"compactoin": {}}, "compaction"),
        ({"compaction": {"treshold": 0.8}}, "compaction.threshold"),
        ({"embedder": {"timeuot": 3}}, "embedder.timeout"),
        ({"llm": {"chain": [{"provider": "openai", "modle": "x"}]}}, "llm.chain[0].model"),
        ({"background": True}, "compaction.background"),
        ({"store.timeout": 3}, "store.timeout"),
        ({"store": {"url": "memory://"}}, "url"),
    ],
)
def test_an_unknown_key_names_the_nearest_real_one(settings, nearest):
    with pytest.raises(InvalidInput, match=re.escape(f"Did you mean {nearest!r}?")):
        Memory.open("memory://", config=settings)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"store": 3}, "store must be a table"),
        ({"store": {"timeout": "soon"}}, "store.timeout must be a number"),
        ({"store": {"timeout": float("inf")}}, "store.timeout must be a number"),
        ({"store": {"timeout": 0}}, "'timeout' must be > 0"),
        ({"store": {"cache_mb": True}}, "store.cache_mb must be a whole number"),
        ({"compaction": {"background": "maybe"}}, "must be true or false"),
        ({"embedder": {"provider": "onx"}}, "Did you mean 'onnx'"),
        ({"llm": {"chain": [{"provider": "openai"}]}}, "llm.chain[0].model is missing"),
        (["url"], "a Config, a mapping or the path"),
    ],
)
def test_a_bad_value_names_its_key(settings, cause):
    with pytest.raises(InvalidInput, match=re.escape(cause)):
        load_config(settings)


@pytest.mark.parametrize("text", ["url = ", "[stor]", "[store]\ntimeout = -1"])
def test_an_error_in_a_file_names_the_file(toml, text):
    with pytest.raises(InvalidInput, match=r"memory\.toml"):
        load_config(toml(text))


def test_a_file_that_is_cut_off_names_its_last_line(toml):
    with pytest.raises(InvalidInput, match="line 2"):
        load_config(toml('# Settings\nurl = "memo'))


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidInput, match=r"absent\.toml"):
        load_config(tmp_path / "absent.toml")


def test_an_error_in_the_environment_names_the_variable(monkeypatch):
    monkeypatch.setenv("LOSSLESS_MEMORY_STORE__TIMOUT", "3")
    with pytest.raises(InvalidInput, match=r"LOSSLESS_MEMORY_STORE__TIMOUT.*'store\.timeout'"):
        load_config()


def test_secrets_show_in_no_repr_and_no_error():
    model = {"provider": "openai", "model": "small", "api_key": "hunter2"}
    config = load_config({"llm": {"chain": model}, "store": {"options": {"secret": "hunter2"}}})
    assert config.llm.chain[0].api_key == "hunter2"
    with pytest.raises(InvalidInput) as raised:
        load_config({"embedder": {"api_key": ["hunter2"]}})
    assert "hunter2" not in f"{config!r} {raised.value}"


def test_every_setting_is_in_the_manual():
    manual = (Path(__file__).parents[1] / "docs" / "configuration.md").read_text()
    sections = [field for field in attrs.fields(Config) if attrs.has(field.type)]
    names = [f"{each.name}.{field.name}" for each in sections for field in attrs.fields(each.type)]
    assert [name for name in names if f"`{name}`" not in manual] == []
