import json
import os
import shutil
import subprocess
import sys

import huggingface_hub
import numpy as np
import pytest

from lossless_memory import Config, Memory, ModelError
from lossless_memory.config import EmbedderConfig
from lossless_memory.models.embedders import hub
from lossless_memory.models.embedders.factory import open_embedder
from lossless_memory.models.embedders.recipe import POOLING_FILE, PROMPTS_FILE
from tests.recall.helpers import say


def test_the_default_embedder_may_be_out_of_reach(tmp_path):
    script = """if True:
        from lossless_memory import Memory
        memory = Memory.open("memory://")
        for text in ("the ferry", "the tram"):
            memory.remember(text)
        print(memory.recall("ferry")[0].text, memory.recall("tram").attempted["vector"])
    """
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path), "HF_HUB_CACHE": str(tmp_path)}
    command = [sys.executable, "-c", script]
    run = subprocess.run(command, env=os.environ | offline, capture_output=True, text=True)
    assert run.stdout == "the ferry error\n"
    assert run.stderr.count("full text") == 1


@pytest.fixture
def folder(tmp_path):
    """The default model in a folder. Call it with more files to get the folder's embedder."""
    for name in ("onnx/model_quantized.onnx", "tokenizer.json"):
        shutil.copy(hub.fetch(Config().embedder.model, [name], 30), tmp_path)
    (tmp_path / "1_Pooling").mkdir()

    def embedder(files, **settings):
        for name, value in files.items():
            (tmp_path / name).write_text(json.dumps(value))
        return open_embedder(EmbedderConfig(model=str(tmp_path), **settings))

    return embedder


def test_a_model_is_read_from_a_folder_and_an_unknown_pooling_is_named(folder, tmp_path, caplog):
    with Memory.open("memory://", config={"embedder": {"model": tmp_path}}) as memory:
        say(memory, "My puppy chewed the sofa.", "The rent is due.")
        assert memory.recall("dog")[0].text == "My puppy chewed the sofa."
    assert "Set embedder.pooling" in caplog.text


@pytest.mark.parametrize(
    "pooling",
    [{"pooling_mode_cls_token": True, "pooling_mode_mean_tokens": False}, {"pooling_mode": "cls"}],
)
def test_a_models_own_pooling_and_prompts_are_used(folder, pooling):
    plain = folder({})
    prompts = {"prompts": {"query": "query: ", "passage": "passage: "}}
    own = folder({POOLING_FILE: pooling, PROMPTS_FILE: prompts})
    for embed, text in ((own.embed_query, "query: tea"), (own.embed, "passage: tea")):
        first = own.embed_tokens([text])[0][0]
        assert np.allclose(embed(["tea"])[0], first / np.linalg.norm(first))
    overridden = folder({}, pooling="mean", document_prompt="")
    assert np.allclose(overridden.embed(["tea"]), open_embedder(EmbedderConfig()).embed(["tea"]))
    assert len({plain.name, own.name, overridden.name}) == 3


@pytest.mark.parametrize(
    "files",
    [
        {POOLING_FILE: {"pooling_mode_weightedmean_tokens": True}},
        {"modules.json": [{"type": "sentence_transformers.models.Dense"}]},
    ],
)
def test_what_the_loader_cannot_run_is_refused_with_the_remedy(folder, files):
    with pytest.raises(ModelError, match=r'cannot .* embedder.provider = "sentence-transformers"'):
        folder(files).embed(["tea"])


@pytest.mark.parametrize("has_pinned", [True, False])
def test_the_default_model_keeps_its_revision_when_the_hub_moves_on(
    monkeypatch, tmp_path, has_pinned
):
    def commit(model, name, revision, timeout):
        return "newer" if revision is None else revision if has_pinned else None

    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(hub, "_commit", commit)
    monkeypatch.setattr(huggingface_hub, "try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *_, revision: revision or "main")
    fetched = hub.fetch(Config().embedder.model, ["tokenizer.json"], 1).name
    assert fetched == (hub._PINNED[Config().embedder.model] if has_pinned else "main")
