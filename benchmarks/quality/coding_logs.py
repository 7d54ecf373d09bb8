"""Ask the model-labelled questions about Claude Code's logs, and see what the top five hold.

python -m benchmarks.quality.coding_logs [--missed]
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

from benchmarks.quality import datasets
from benchmarks.quality.embedders import Remembering
from lossless_memory import Memory


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--vectors", type=Path, help="a folder that keeps embeddings")
    parser.add_argument("--missed", action="store_true", help="print the hits of each miss")
    options = parser.parse_args()
    lines = (options.data / "logs/claude-code.questions.jsonl").read_bytes().splitlines()
    embedder, answered, from_tools = Remembering.of_set(options.vectors, "logs"), [], []
    with Memory.open("memory://", embedder=embedder) as memory:
        memory.import_file(options.data / "logs/claude-code")
        memory.embed_pending()
        for question in map(json.loads, lines):
            hits = memory.recall(question["question"], k=5)
            answered.append(any(hit.record.external_id in question["evidence"] for hit in hits))
            from_tools += (
                hit.record.author == "tool" or '"tool_use"' in json.dumps(hit.record.raw)
                for hit in hits
            )
            if options.missed and not answered[-1]:
                print(question["question"], *(repr(hit.text[:120]) for hit in hits), sep="\n  ")
    embedder.save()
    print(f"Answered in the top five: {sum(answered)} of {len(answered)}")
    print(f"Places that tool calls and results took: {fmean(from_tools):.0%}")


if __name__ == "__main__":
    main()
