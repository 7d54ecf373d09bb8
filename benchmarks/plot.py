"""Draw the README's figure from what `benchmarks.quality` and `benchmarks.speed` printed.

python -m benchmarks.plot quality.jsonl speed.jsonl docs/figures.png
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd

NAMES = {"ours": "lossless_memory", "lancedb": "LanceDB hybrid", "mem0": "mem0"}
COLOURS = ["#1f6feb", "#d9822b", "#8b949e"]


def main(quality: str, speed: str, target: str) -> None:
    recall = pd.read_json(quality, lines=True).pivot(index="set", columns="trial", values="@10")
    recall = recall.loc[["locomo", "beam"], list(NAMES)].set_axis(["LoCoMo", "BEAM"])
    timed = pd.read_json(speed, lines=True).dropna(subset="system")
    latency = timed.pivot(index="size", columns="system", values="p50_ms")[list(NAMES)]

    figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.4), layout="constrained")
    recall.rename(columns=NAMES).plot.bar(ax=left, rot=0, color=COLOURS, ylim=(0, 1), width=0.75)
    for bars in left.containers:
        left.bar_label(bars, fmt="%.2f")
    left.set_title("Evidence recall@10")
    left.legend(frameon=False)
    latency.plot(ax=right, loglog=True, marker="o", color=COLOURS, legend=False, xlabel="messages")
    right.set_title("Median recall in ms, embedding aside")
    for axis in (right.xaxis, right.yaxis):
        axis.set_major_formatter("{x:,.0f}")
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(target, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
