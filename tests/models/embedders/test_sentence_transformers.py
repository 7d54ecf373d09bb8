import importlib.util
import json
import sys

import numpy as np
import pytest

from lossless_memory import CrossEncoderReranker, Memory, MissingExtra, ModelError
from lossless_memory.config import EmbedderConfig
from lossless_memory.models.embedders import hub
from lossless_memory.models.embedders.factory import open_embedder
from tests.recall.helpers import say
from tests.support import unavailable

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def embedder(model, **settings):
    return open_embedder(EmbedderConfig(provider="sentence-transformers", model=model, **settings))


@pytest.fixture(scope="module")
def multilingual():
    if importlib.util.find_spec("sentence_transformers") is None:
        unavailable('The extra "sentence-transformers" is not installed.')
    return embedder(MULTILINGUAL)


def test_a_missing_extra_is_named_at_once(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(MissingExtra, match=r"\[sentence-transformers\]"):
        Memory.open("memory://", config={"embedder": {"provider": "sentence-transformers"}})
    with pytest.raises(MissingExtra):
        CrossEncoderReranker()


@pytest.mark.slow
def test_a_question_finds_its_answer_in_another_language(multilingual):
    with Memory.open("memory://", embedder=multilingual) as memory:
        say(memory, "Die Miete ist am Dritten fällig.", "我对花生过敏。", "Mi perro se llama Rex.")
        for deep in (False, True):
            found = memory.recall("Welche Allergie habe ich?", deep=deep)
            assert (found[0].text, found.errors) == ("我对花生过敏。", {})
        assert memory.doctor().ok


@pytest.mark.slow
def test_a_models_own_prompts_are_used(multilingual, tmp_path):
    for file in snapshot(multilingual).iterdir():
        if file.name != "config_sentence_transformers.json":
            (tmp_path / file.name).symlink_to(file)
    prompts = {"prompts": {"query": "Frage: ", "document": "Text: "}}
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    own = embedder(str(tmp_path))
    assert np.allclose(own.embed(["Tee"]), multilingual.embed(["Text: Tee"]), atol=1e-5)
    assert np.allclose(own.embed_query(["Tee"]), multilingual.embed(["Frage: Tee"]), atol=1e-5)


@pytest.mark.slow
def test_the_end_of_a_long_text_counts(multilingual):
    start = "Heute war ein ganz gewöhnlicher Tag im Büro. " * 20
    nuts, dogs = multilingual.embed(
        [start + "Ich hasse Nüsse. " * 9, start + "Mein Hund bellt. " * 9]
    )
    [asked] = multilingual.embed_query(["dog"])
    assert asked @ dogs > asked @ nuts + 0.05


def snapshot(multilingual):
    multilingual.embed(["Fetch it."])
    return hub.fetch(MULTILINGUAL, ["modules.json"], 30).parent


@pytest.mark.slow
@pytest.mark.usefixtures("multilingual")
def test_the_cross_encoder_orders_a_deep_recall(tmp_path):
    with Memory.open("memory://", embedder=None, reranker=CrossEncoderReranker()) as memory:
        say(memory, "The ferry, the ferry, I do love a ferry.", "Our ferry departs at 9:40.")
        found = memory.recall("What time is the ferry?", deep=True)
        assert (found[0].text, found.attempted["cross_encoder"]) == (
            "Our ferry departs at 9:40.",
            "ok",
        )
    with pytest.raises(ModelError, match=r"embedder\.model"):
        embedder(str(tmp_path / "absent")).embed(["tea"])
