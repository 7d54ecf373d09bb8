"""Redaction's misses, false hits and speed, beside CredSweeper's and detect-secrets'.

redaction_unseen.txt is model-written, and no rule was changed after it was first run. Each line
with a § is a way to write a secret, and is tried with three values. The other lines hold none.
The tests hold the rules to redaction.txt, which has the same form. `--peers` needs
`pip install credsweeper detect-secrets`; neither is allowed to verify what it finds.
"""

import argparse
import json
import time
from pathlib import Path

from benchmarks.quality import datasets
from lossless_memory.messages.redaction import redact

VALUES = (
    "Vq3" + "xT8mKd2RwZ7hLp5NcY9bGf4Js6",
    "8f3a" + "91c7e2b04d65a1f98c3e7b20d4a6",
    "Otter" + "fjord71!",
)


def ours(text):
    redacted, count = redact(text)
    return count, lambda value: value not in redacted


def credsweeper(*, model):
    from credsweeper import CredSweeper, StringContentProvider

    sweeper = CredSweeper(ml_threshold="medium" if model else 0)

    def scan(text):
        sweeper.credential_manager.clear_credentials()
        sweeper.scan([StringContentProvider(text.splitlines())], progress_callback=None)
        sweeper.post_processing(progress_callback=None)
        found = sweeper.credential_manager.get_credentials()
        found = [each for each in found if each.rule_name != "UUID"]  # Logs are full of them.
        return _result([line.value for each in found for line in each.line_data_list])

    return scan


def detect_secrets():
    from detect_secrets.core.plugins.util import get_mapping_from_secret_type_to_class

    kinds = get_mapping_from_secret_type_to_class().items()
    plugins = [plugin() for name, plugin in kinds if "Entropy" not in name and "IP" not in name]

    def scan(text):
        lines = text.splitlines()
        return _result(
            [hit for each in plugins for line in lines for hit in each.analyze_string(line)]
        )

    return scan


def _result(found):
    """A peer has found a value if it reports most of it."""
    return len(set(found)), lambda value: any(value[1:-2] in each for each in found)


def strings(value):
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings(item)


def log_texts(data):
    """Return the distinct strings of the real logs, less images and signatures."""
    files = [*(data / "logs").glob("*/**/*.jsonl"), *(data / "transcripts").glob("*.jsonl")]
    events = [json.loads(line) for file in files for line in file.read_bytes().splitlines()]
    return sorted({text for text in strings(events) if len(text) < 200 or " " in text})


def report(name, scan, texts, show):
    lines = (
        Path(__file__).with_name("redaction_unseen.txt").read_text(encoding="utf-8").splitlines()
    )
    lines = [line.replace("\\n", "\n") for line in lines]
    cases = [(line.replace("§", value), value) for line in lines if "§" in line for value in VALUES]
    ordinary = [line for line in lines if "§" not in line]
    missed = [text for text, value in cases if not scan(text)[1](value)]
    damaged = [line for line in ordinary if scan(line)[0]]
    started = time.process_time()
    hit = [text for text in texts if scan(text)[0]]
    speed = sum(map(len, texts)) / 1e6 / (time.process_time() - started)
    print(
        f"| {name} | {len(missed)} of {len(cases)} | {len(damaged)} of {len(ordinary)} "
        f"| {len(hit)} of {len(texts):,} | {speed:.2f} |"
    )
    if show:
        print(*map(repr, [*missed, *damaged]), sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=datasets.DATA)
    parser.add_argument("--peers", action="store_true")
    parser.add_argument("--show", action="store_true", help="print the misses and false hits")
    options = parser.parse_args()
    scanners = {"Ours": ours}
    if options.peers:
        scanners["detect-secrets, less entropy"] = detect_secrets()
        scanners["CredSweeper's rules"] = credsweeper(model=False)
        scanners["CredSweeper with its model"] = credsweeper(model=True)
    texts = log_texts(options.data)
    print("| Rules | Missed | False hits | Texts of the logs with a hit | MB/s |")
    print("|---|---|---|---|---|")
    for name, scan in scanners.items():
        report(name, scan, texts, options.show)


if __name__ == "__main__":
    main()
