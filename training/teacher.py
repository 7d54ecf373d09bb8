"""Fit all of MiniLM to a job, and have it label much more text for the small network to learn."""

import json
import random
import re

import numpy as np
import torch

from lossless_memory.text.classifier import sentences
from lossless_memory.text.classifier.vectors import word_vectors
from training.labelled import labels_of
from training.network import loss

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
SETS = ("longmemeval", "memora")  # MIT and Apache-2.0.
EPOCHS = 4
REWORDINGS = 6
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
        given = self.tokenizer(texts, padding=True, return_offsets_mapping=True, return_tensors="pt")
        ends = given.pop("offset_mapping")[:, :, 1]
        with torch.autocast("cpu", torch.bfloat16):
            tokens = self.encoder(**given).last_hidden_state.float()
        rows = torch.tensor([n for n, (_, spans) in enumerate(messages) for _ in spans])
        spans = torch.tensor([span[:2] for _, spans in messages for span in spans])
        inside = ((ends[rows] > spans[:, :1]) & (ends[rows] <= spans[:, 1:]))[:, :, None]
        return self.label((tokens[rows] * inside).sum(1) / inside.sum(1).clamp(min=1))


def lessons(job, examples, aside, data):
    """Return the pieces and the teacher's labels of the data sets, and of reworded examples."""
    torch.manual_seed(0)
    random.seed(0)
    labels = labels_of(examples)
    teacher = fit(job, examples, labels)
    report(job, teacher, aside, labels)
    texts = {*user_messages(data), *reworded(examples)}
    messages = [(text, list(sentences.split(text))) for text in sorted(texts)]
    return [
        ([word_vectors().ids(text[start:end]) for start, end in spans], chances)
        for (text, spans), chances in label(teacher, messages)
    ]


def fit(job, examples, labels):
    teacher = Teacher(labels).train()
    wanted = torch.tensor([label in job.wanted.split() for label in labels])
    messages = [(each.text, each.by_sentence()) for each in examples]
    steps = [batch for _ in range(EPOCHS) for batch in batches(messages, 32)]
    groups = [{"params": part.parameters()} for part in (teacher.encoder, teacher.label)]
    optimizer = torch.optim.AdamW(groups, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimizer, [1.5e-4, 3e-3], total_steps=len(steps), pct_start=0.1
    )
    for batch in steps:
        targets = [job.target(names, labels) for _, spans in batch for *_, names in spans]
        optimizer.zero_grad()
        loss(teacher(batch), torch.tensor(targets), wanted).backward()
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
        chances = teacher(batch).softmax(1).split([len(spans) for _, spans in batch])
        yield from zip(batch, (each.numpy() for each in chances), strict=True)


def report(job, teacher, examples, labels):
    wanted = np.isin(labels, job.wanted.split())
    found = list(label(teacher, [(each.text, each.by_sentence()) for each in examples]))
    guess = np.concatenate([chances[:, wanted].sum(1) >= 0.5 for _, chances in found])
    targets = [job.target(names, labels) for (_, spans), _ in found for *_, names in spans]
    truth = np.array(targets)[:, wanted].any(1)
    print(f"teacher: recall {guess[truth].mean():.3f}, precision {truth[guess].mean():.3f}")


def user_messages(data):
    for name in SETS:
        for file in sorted((data / "recall" / name).glob("*.messages.jsonl")):
            for message in map(json.loads, file.read_bytes().splitlines()):
                if message["role"] == "user" and len(message["content"]) <= LONGEST:
                    yield message["content"]


def reworded(examples):
    """Yield the examples with some rare words swapped for their like, and some joined in pairs."""
    table = word_vectors()
    # The vocabulary begins with its commonest words, which carry the grammar.
    ids = [id for id, piece in enumerate(table.pieces) if piece.isalpha() and id > 450]
    words, vectors = [table.pieces[id] for id in ids], table.of(np.array(ids))
    rows, alike = {word: row for row, word in enumerate(words)}, {}

    def swap(found):
        word = found[0].lower()
        if word not in rows or len(word) < 4 or random.random() > 0.45:
            return found[0]
        if word not in alike:
            alike[word] = np.argpartition(-vectors @ vectors[rows[word]], 25)[:25]
        return words[random.choice(alike[word])]

    for each in examples:
        for _ in range(REWORDINGS):
            yield re.sub(r"[A-Za-z']+", swap, each.text)
        joint = random.choice([", ", " ", ". ", ". "])
        yield each.text.rstrip(".") + joint + random.choice(examples).text
