"""Fit all of MiniLM to a job, and have it label much more text for the small network to learn."""

import json
import random
from typing import NamedTuple

import numpy as np
import torch

from lossless_memory.text.classifier import sentences
from lossless_memory.text.classifier.vectors import word_vectors
from training.labelled import labels_of
from training.network import loss
from training.rewording import invent

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TRAITS = 32
LONGEST = 450  # Characters.


class Teacher(torch.nn.Module):
    """Reads a whole message, and labels each sentence by the mean of its tokens."""

    def __init__(self, labels):
        from transformers import AutoModel, AutoTokenizer

        super().__init__()
        self.tokenizer = AutoTokenizer.from_pretrained(MODEL)
        self.encoder = AutoModel.from_pretrained(MODEL, attention_probs_dropout_prob=0.0)
        self.encoder.embeddings.requires_grad_(False)
        self.label = torch.nn.Linear(self.encoder.config.hidden_size, len(labels))

    def forward(self, messages):
        texts = [text for text, _ in messages]
        given = self.tokenizer(
            texts, padding=True, return_offsets_mapping=True, return_tensors="pt"
        )
        ends = given.pop("offset_mapping")[:, :, 1]
        with torch.autocast("cpu", torch.bfloat16):
            tokens = self.encoder(**given).last_hidden_state.float()
        rows = torch.tensor([n for n, (_, spans) in enumerate(messages) for _ in spans])
        spans = torch.tensor([span[:2] for _, spans in messages for span in spans])
        inside = ((ends[rows] > spans[:, :1]) & (ends[rows] <= spans[:, 1:]))[:, :, None]
        return (tokens[rows] * inside).sum(1) / inside.sum(1).clamp(min=1)


class Lessons(NamedTuple):
    """What a teacher hands on. Traits are the main axes of its own picture of a sentence."""

    messages: list
    """Each one's sentences as piece ids, with their labels' probabilities and their traits."""
    piece_traits: np.ndarray


def lessons(job, examples, aside, data):
    """Fit a teacher, and have it read the data sets and many rewordings of the examples."""
    torch.manual_seed(0)
    random.seed(0)
    labels = labels_of(examples)
    teacher = fit(job, examples, labels)
    report(job, teacher, aside, labels)
    written = [each.text for each in examples]
    texts = sorted({*written, *user_messages(job, data), *invent(written, job.invented)})
    found = list(label(teacher, [(text, list(sentences.split(text))) for text in texts]))
    reduce = reducer(np.concatenate([states for *_, states in found[::10]]))
    messages = [
        ([word_vectors().ids(text[start:end]) for start, end in spans], chances, reduce(states))
        for (text, spans), chances, states in found
    ]
    return Lessons(messages, piece_traits(teacher))


def piece_traits(teacher):
    words = [piece.removeprefix("##") for piece in word_vectors().pieces]
    found = label(teacher, [(word, [(0, len(word))]) for word in set(words)])
    states = {word: each[0] for (word, _), _, each in found}
    table = np.array([states[word] for word in words])
    return reducer(table)(table)


def reducer(states):
    """Return a function that gives the main components of such states, half whitened."""
    mean = states.mean(0)
    variances, axes = np.linalg.eigh(np.cov(states.T))
    variances, axes = variances[-TRAITS:], axes[:, -TRAITS:]
    axes = axes / variances**0.25 / np.sqrt(np.mean(variances**0.5))
    return lambda rows: np.float32((rows - mean) @ axes)


def fit(job, examples, labels):
    teacher = Teacher(labels).train()
    wanted = torch.tensor([label in job.wanted.split() for label in labels])
    messages = [(each.text, each.by_sentence()) for each in examples]
    steps = [batch for _ in range(job.epochs) for batch in batches(messages, 32)]
    groups = [{"params": part.parameters()} for part in (teacher.encoder, teacher.label)]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, [1.5e-4, 3e-3], total_steps=len(steps), pct_start=0.1
    )
    for batch in steps:
        targets = [job.target(names, labels) for _, spans in batch for *_, names in spans]
        optimizer.zero_grad()
        loss(teacher.label(teacher(batch)), torch.tensor(targets), wanted).backward()
        optimizer.step()
        schedule.step()
    return teacher.eval()


def batches(messages, size):
    """Return batches of messages of about one length, in random order."""
    said = [message for message in messages if message[1]]
    said.sort(key=lambda message: len(message[0]) * random.uniform(0.85, 1.15))
    found = [said[start : start + size] for start in range(0, len(said), size)]
    return random.sample(found, len(found))


@torch.inference_mode()
def label(teacher, messages):
    for batch in batches(messages, 96):
        states, cuts = teacher(batch), np.cumsum([len(spans) for _, spans in batch])[:-1]
        chances = teacher.label(states).softmax(1)
        parts = (np.split(each.numpy(), cuts) for each in (chances, states))
        yield from zip(batch, *parts, strict=True)


def report(job, teacher, examples, labels):
    wanted = np.isin(labels, job.wanted.split())
    found = list(label(teacher, [(each.text, each.by_sentence()) for each in examples]))
    guess = np.concatenate([chances[:, wanted].sum(1) >= 0.5 for _, chances, _ in found])
    targets = [job.target(names, labels) for (_, spans), *_ in found for *_, names in spans]
    truth = np.array(targets)[:, wanted].any(1)
    print(f"teacher: recall {guess[truth].mean():.3f}, precision {truth[guess].mean():.3f}")


def user_messages(job, data):
    for name in job.sets:
        for file in sorted((data / "recall" / name).glob("*.messages.jsonl")):
            for message in map(json.loads, file.read_bytes().splitlines()):
                if message["role"] == "user" and len(message["content"]) <= LONGEST:
                    yield message["content"]
