"""Fit a sentence classifier, and report on the part of its text that was set aside.

python -m training.classifiers JOB [--steps N] [--data FOLDER] [--again]
"""

import argparse
import random
import re
from collections import Counter
from pathlib import Path

import numpy as np
import torch

from lossless_memory.text.classifier.model import Batch, Classifier, file_of
from lossless_memory.text.classifier.vectors import word_vectors
from training import teacher
from training.jobs import JOBS
from training.labelled import framed, labels_of
from training.network import Network, loss

BATCH, TAUGHT_BATCH = 48, 104
FRAMED = 3000
COMMON_PIECES = 1000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=JOBS)
    parser.add_argument("--report", choices=["tuning", "test"], default="tuning")
    parser.add_argument("--errors", action="store_true", help="print the sentences it gets wrong")
    parser.add_argument("--steps", type=int, default=1500)
    parser.add_argument("--data", type=Path, help="the folder of data sets, for the teacher")
    parser.add_argument("--again", action="store_true", help="go on from the fitted model")
    given = parser.parse_args()
    job = JOBS[given.job]
    examples = job.examples()
    # The test part is never fitted on. The tuning part is, once the tuning is over.
    fitted = [each for each in examples if each.part not in ("test", given.report)]
    aside = [each for each in examples if each.part == given.report]
    torch.set_num_threads(1)
    random.seed(0)
    if job.frames:
        fitted += list(framed(job.frames, fitted, job.wanted.split(), FRAMED))
    is_taught = job.taught and (given.data or not job.sets)
    lessons = teacher.lessons(job, fitted, aside, given.data) if is_taught else None
    if given.again and not lessons:
        parser.error("--again is for a taught job, with --data if it reads data sets.")
    network = untrained(job, fitted, lessons)
    earlier = network.load(file_of(given.job)) if given.again else None
    fit(network, job, fitted, lessons, given.steps)
    if earlier:  # The mean of two rounds is steadier than either.
        latest = network.state_dict()
        network.load_state_dict({name: (latest[name] + earlier[name]) / 2 for name in latest})
    network.save(file_of(given.job))
    report(job, Classifier(file_of(given.job)), aside, given.errors)


def fit(network, job, examples, lessons, steps):
    random.seed(0)
    labels = labels_of(examples)
    wanted = torch.tensor([label in job.wanted.split() for label in labels])
    guess_traits = torch.nn.Linear(job.width, teacher.TRAITS)
    parameters = [*network.parameters(), *guess_traits.parameters()]
    optimizer = torch.optim.AdamW(parameters, weight_decay=0.02 if lessons else 0.1, fused=True)
    rate = 3e-3 if lessons else 5e-3
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, rate, total_steps=steps)
    rows = [row for each in examples for row in variants(job, each, labels)]
    for _ in range(steps):
        taught = random.sample(lessons.messages, TAUGHT_BATCH) if lessons else []
        batch = random.sample(rows, BATCH // 2 if lessons else BATCH) + taught
        scores, states = network(Batch.of([row[0] for row in batch]), 0.25 if lessons else 1.0)
        total = loss(scores, stacked(batch, 1), wanted)
        if taught:
            traits = stacked(taught, 2)
            total += 2 * torch.nn.functional.mse_loss(guess_traits(states[-len(traits) :]), traits)
        optimizer.zero_grad()
        total.backward()
        optimizer.step()
        schedule.step()


def untrained(job, examples, lessons):
    torch.manual_seed(0)
    if lessons:
        every = list(range(len(lessons.piece_traits)))
        return Network(labels_of(examples), every, job.width, lessons.piece_traits)
    counts = Counter(id for each in examples for id in word_vectors().ids(each.text))
    common = [id for id, count in counts.most_common(COMMON_PIECES) if count >= 5]
    return Network(labels_of(examples), common, job.width)


def stacked(rows, column):
    return torch.from_numpy(np.concatenate([row[column] for row in rows]))


def variants(job, example, labels):
    """Yield a message's pieces and targets: as written, cut by clause, and typed carelessly."""
    by_sentence = example.by_sentence()
    for spans, retype in [
        (by_sentence, str),
        (example.by_clause(), str),
        (by_sentence, unpunctuated),
        (by_sentence, mistyped),
    ]:
        if spans:
            pieces = [word_vectors().ids(retype(example.text[a:b])) for a, b, _ in spans]
            yield pieces, np.float32([job.target(names, labels) for *_, names in spans])


def unpunctuated(text):
    """Drop the marks that a hurried typist does, or add the full stop that this one left out."""
    return re.sub(r"['’,]|[.?!]+$", "", text) if re.search(r"['’.?!]", text) else text + "."


def mistyped(text):
    n = random.randrange(len(text))
    swapped = text[:n] + text[n + 1 : n + 2] + text[n] + text[n + 2 :]
    return random.choice([swapped, text[:n] + text[n + 1 :]])


def report(job, classifier, examples, errors):
    wanted = job.wanted.split()
    found = [each for text in classifier.classify(e.text for e in examples) for each in text]
    truths = [names for each in examples for *_, names in each.by_sentence()]
    truth = np.array([not names.isdisjoint(wanted) for names in truths])
    guess = np.array([each.chance(*wanted) >= 0.5 for each in found])
    right = np.mean([each.label in names for each, names in zip(found, truths, strict=True)])
    print(f"{len(found)} sentences, {right:.3f} with the right label")
    print(f"wanted: recall {guess[truth].mean():.3f}, precision {truth[guess].mean():.3f}")
    chances = np.array([each.chance(*wanted) for each in found])
    print(f"area under the ROC curve: {(chances[truth, None] > chances[~truth]).mean():.3f}")
    for label in classifier.labels:
        has = np.array([label in names for names in truths])
        print(f"  {label}: {guess[has].sum()} of {has.sum()} taken as wanted")
    if errors:
        for n in np.flatnonzero(truth != guess):
            print(f"{found[n].chance(*wanted):.2f} {truths[n]} {found[n].label}: {found[n].text}")


if __name__ == "__main__":
    main()
