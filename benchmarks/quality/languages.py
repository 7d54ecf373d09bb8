"""Recall in other languages: hybrid search against vectors alone, with a multilingual embedder.

languages.tsv has 20 facts with a question each, model-written, in four languages. A cell counts
the questions whose first hit is right. The mixed scope has each fact in one of three languages,
and is asked every question in all three.
"""

import argparse
import csv
import json
from collections import defaultdict
from pathlib import Path
from statistics import mean

from benchmarks.quality import datasets
from lossless_memory import Memory

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
MODES = ("hybrid", "semantic")
MIXED = ("german", "spanish", "chinese")


def probes():
    """Yield each scope's name and messages, and its questions with the right message."""
    rows = defaultdict(list)
    with Path(__file__).with_suffix(".tsv").open(encoding="utf-8") as table:
        for row in csv.DictReader(table, delimiter="\t"):
            rows[row["language"]].append(row)
    for language, own in rows.items():
        yield language, [r["message"] for r in own], [(r["question"], r["message"]) for r in own]
    facts = list(zip(*(rows[language] for language in MIXED), strict=True))
    messages = [fact[n % len(MIXED)]["message"] for n, fact in enumerate(facts)]
    asked = zip(facts, messages, strict=True)
    yield "mixed", messages, [(row["question"], right) for fact, right in asked for row in fact]


def madial(memory, data):
    messages, questions = (
        [json.loads(line) for line in (data / f"recall/madial/zh.{part}.jsonl").open("rb")]
        for part in ("messages", "questions")
    )
    memory.conversation("c").extend(messages)
    memory.embed_pending()

    def recall(question, mode):
        found = {hit.record.external_id for hit in memory.recall(question["question"], mode=mode)}
        return len(found.intersection(question["evidence"])) / min(len(question["evidence"]), 10)

    return [f"{mean(recall(each, mode) for each in questions):.3f}" for mode in MODES]


def report(memory, data):
    print("| Scope | Hybrid | Vectors alone |\n|---|---|---|")
    for name, messages, questions in probes():
        scope = memory.scope(name)
        scope.conversation("c").extend({"role": "user", "content": text} for text in messages)
        scope.embed_pending()
        right = (sum(scope.recall(q, mode=m)[0].text == a for q, a in questions) for m in MODES)
        print(f"| {name}, of {len(questions)} | {' | '.join(map(str, right))} |")
    print(f"| MADial in Chinese, recall@10 | {' | '.join(madial(memory, data))} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--model", default=MODEL)
    args = parser.parse_args()
    config = {"embedder": {"provider": "sentence-transformers", "model": args.model}}
    with Memory.open("memory://", config=config) as memory:
        report(memory, args.data)


if __name__ == "__main__":
    main()
