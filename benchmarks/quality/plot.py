"""Draw the manual's figure from what the benchmarks of recall's quality and speed printed.

python -m benchmarks.quality.plot quality.jsonl speed.jsonl docs/figures.png
"""

import sys

import matplotlib.pyplot as plt
import pandas as pd

NAMES = {"ours": "lossless_memory", "lancedb": "LanceDB", "mem0": "mem0"}
SETS = {"longmemeval": "LongMemEval", "memora": "Memora", "madial": "MADial", "locomo": "LoCoMo"}
SETS |= {"prefeval": "PrefEval", "temporal": "Time", "beam": "BEAM"}
COLOURS = ["#1f6feb", "#d9822b", "#8b949e"]


def best_recall(path: str) -> pd.DataFrame:
    """Return each system's recall@10 on each set, in its best form. MADial is its English half."""
    trials = pd.read_json(path, lines=True).query("trial != 'lancedb-indexes'")  # That is ours.
    trials["system"] = trials["trial"].str.partition("-")[0]
    trials["recall"] = trials["proactive-en@10"].fillna(trials["@10"])
    best = trials.pivot_table("recall", index="set", columns="system", aggfunc="max")
    return best.loc[list(SETS), list(NAMES)].rename(index=SETS, columns=NAMES)


def main(quality: str, speed: str, target: str) -> None:
    timed = pd.read_json(speed, lines=True).dropna(subset="system")
    latency = timed.pivot(index="size", columns="system", values="p50_ms")[list(NAMES)]

    figure, (left, right) = plt.subplots(
        1, 2, figsize=(11, 3.4), width_ratios=(2, 1), layout="constrained"
    )
    best_recall(quality).plot.bar(ax=left, rot=0, color=COLOURS, ylim=(0, 1.15), xlabel="")
    left.set(title="Evidence recall@10", yticks=[0, 0.25, 0.5, 0.75, 1])
    left.legend(frameon=False, ncols=3, loc="upper left")
    latency.plot(ax=right, loglog=True, marker="o", color=COLOURS, legend=False, xlabel="messages")
    right.set_title("Median recall in ms, embedding aside")
    for axis in (right.xaxis, right.yaxis):
        axis.set_major_formatter("{x:,.0f}")
    for axes in (left, right):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(target, dpi=100)


if __name__ == "__main__":
    main(*sys.argv[1:])
