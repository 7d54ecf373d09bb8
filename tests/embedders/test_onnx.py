import os
import shutil
import subprocess
import sys

import huggingface_hub

from lossless_memory import Config, Memory
from lossless_memory.embedders.factory import open_embedder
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


def test_a_model_is_read_from_a_folder(tmp_path):
    open_embedder(Config().embedder).embed(["Fetch it."])
    for name in ("onnx/model_quantized.onnx", "tokenizer.json"):
        shutil.copy(huggingface_hub.try_to_load_from_cache(Config().embedder.model, name), tmp_path)
    with Memory.open("memory://", config={"embedder": {"model": tmp_path}}) as memory:
        say(memory, "My puppy chewed the sofa.", "The rent is due.")
        assert memory.recall("dog")[0].text == "My puppy chewed the sofa."
