"""How the default token estimate compares with real BPE tokenizers.

Each text is cut into pieces of 2,000 characters. A cell gives estimate / real count over all the
pieces, and in brackets the lowest ratio of any piece. Above 1 is the safe side.
"""

import argparse
import gettext
import json
import random
import sysconfig
import time
import uuid
from pathlib import Path

from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.quality import datasets
from lossless_memory.messages.tokens.estimate import estimate_tokens

MODELS = ("openai-community/gpt2", "HuggingFaceTB/SmolLM2-135M-Instruct")
LANGUAGES = {"German": "de", "Russian": "ru", "Chinese": "zh_CN", "Japanese": "ja", "Korean": "ko"}
PIECE, PIECES = 2_000, 100


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def samples(data):
    for name, path in (("English chat", "locomo/26"), ("English with Markdown", "beam/1")):
        yield name, "\n".join(m["content"] for m in lines(data / f"recall/{path}.messages.jsonl"))
    stdlib = Path(sysconfig.get_path("stdlib"))
    yield "Python", "".join(p.read_text("utf-8") for p in sorted(stdlib.glob("asyncio/*.py")))
    runs = lines(data / "transcripts/openai-airline.jsonl")
    yield (
        "JSON",
        "\n".join(m["content"] for r in runs for m in r["messages"] if m["role"] == "tool"),
    )
    rng = random.Random(0)
    yield "UUIDs", " ".join(str(uuid.UUID(int=rng.getrandbits(128))) for _ in range(2_000))
    yield "Emoji", "".join(chr(rng.randrange(0x1F300, 0x1F650)) for _ in range(20_000))
    for name, code in LANGUAGES.items():  # The system's translations of GLib, where it has them.
        if path := gettext.find("glib20", "/usr/share/locale", [code]):
            with Path(path).open("rb") as catalog:
                yield name, "\n".join(gettext.GNUTranslations(catalog)._catalog.values())


def cell(pieces, tokenizer):
    pairs = [(estimate_tokens(piece), len(tokenizer.encode(piece).ids)) for piece in pieces]
    overall = sum(ours for ours, _ in pairs) / sum(real for _, real in pairs)
    return f"{overall:.2f} ({min(ours / real for ours, real in pairs):.2f})"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    texts = dict(samples(parser.parse_args().data))
    loaded = [Tokenizer.from_file(hf_hub_download(model, "tokenizer.json")) for model in MODELS]
    tokenizers = [each.compile() if hasattr(each, "compile") else each for each in loaded]
    print(f"| Text | {' | '.join(MODELS)} |\n|---|---|---|")
    for name, text in texts.items():
        pieces = [text[n : n + PIECE] for n in range(0, len(text) - PIECE, PIECE)][:PIECES]
        print(f"| {name} | {' | '.join(cell(pieces, each) for each in tokenizers)} |")
    started = time.process_time()
    for text in texts.values():
        estimate_tokens(text)
    speed = sum(map(len, texts.values())) / (time.process_time() - started) / 1e6
    print(f"\nThe estimate reads {speed:.0f} million characters a second.")


if __name__ == "__main__":
    main()
