"""What the extractive summarizer keeps of a conversation in a given number of tokens.

For each LoCoMo conversation, it gives the share of the labelled evidence messages that have a
sentence in the summary, beside that of the first tokens and that of sentences drawn at random.
The summarizer never sees the questions.
"""

import argparse
import json
import random
import re
from pathlib import Path
from statistics import mean

from benchmarks.quality import datasets
from lossless_memory.context.summarizers.extractive import ExtractiveSummarizer
from lossless_memory.messages.tokens.estimate import clip, estimate_tokens
from lossless_memory.protocols import SummaryRequest

SHORTEST = 30  # Characters. A shorter sentence, such as a greeting, could be anyone's.


def lines(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").split("\n") if line]


def sentences(message):
    found = re.split(r"(?<=[.!?]) ", " ".join(message["content"].split()))
    return [sentence for sentence in found if len(sentence) >= SHORTEST]


def summaries(messages, tokens):
    drawn = [f"{m['name']}: {sentence}" for m in messages for sentence in sentences(m)]
    random.Random(0).shuffle(drawn)
    whole = "\n".join(
        f"[{m['at'][:10]}] {m['name']}: {' '.join(m['content'].split())}" for m in messages
    )
    yield ExtractiveSummarizer(estimate_tokens).summarize(
        SummaryRequest(text=whole, max_tokens=tokens)
    )
    yield clip("\n".join(f"{m['name']}: {m['content']}" for m in messages), tokens, estimate_tokens)
    yield clip("\n".join(drawn), tokens, estimate_tokens)


def shares(path, tokens):
    messages = lines(path)
    questions = lines(path.with_name(path.name.replace("messages", "questions")))
    ids = {id for question in questions for id in question["evidence"]}
    evidence = [sentences(message) for message in messages if message["id"] in ids]
    for summary in summaries(messages, tokens):
        yield mean(any(sentence in summary for sentence in said) for said in evidence)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    paths = sorted(parser.parse_args().data.glob("recall/locomo/*.messages.jsonl"))
    print("| Tokens | Extractive | First tokens | Random sentences |\n|---|---|---|---|")
    for tokens in (600, 2_400):
        columns = zip(*(shares(path, tokens) for path in paths), strict=True)
        print(f"| {tokens:,} | {' | '.join(f'{mean(column):.0%}' for column in columns)} |")


if __name__ == "__main__":
    main()
