"""Making many unlabelled messages out of a few, for a teacher to label."""

import functools
import random
import re
from collections import defaultdict

import numpy as np

from lossless_memory.text.classifier.vectors import word_vectors

GRAMMAR = 200  # The vocabulary begins with its commonest words, which are left in place.
NEIGHBOURS = 40
OPENERS = ["ok", "btw", "oh and", "also", "so", "actually", "fyi", "ugh", "hey,", "well,", "sorry,"]
CLOSERS = ["btw", "lol", "tbh", "please", "now", "again", "though", "😊", "!!", "if that helps"]


def invent(texts, count):
    """Yield texts that are spliced, joined or padded, with some words swapped for their like."""
    places = defaultdict(list)
    for text in texts:
        for word in re.finditer(r"\S+", text):
            places[word[0].lower()].append((text, word.end()))

    def spliced(text):
        """Go on as another message does after one of this one's words."""
        word = random.choice(list(re.finditer(r"\S+", text)))
        other, end = random.choice(places[word[0].lower()])
        return text[: word.end()] + other[end:]

    def joined(text):
        joint = random.choice([", ", " ", " and ", ". ", ". "])
        return text.rstrip(".") + joint + random.choice(texts)

    def padded(text):
        return random.choice(
            [f"{random.choice(OPENERS)} {text}", f"{text.rstrip('.')} {random.choice(CLOSERS)}"]
        )

    def clipped(text):
        """Keep a few words, as of a terse follow-up."""
        words = text.split()
        start = random.choice([0, 1, random.randrange(len(words))])
        return " ".join(words[start : start + random.randint(1, 7)]) or text

    for _ in range(count):
        [change] = random.choices([str, spliced, joined, padded, clipped], [5, 9, 1, 2, 3])
        yield swapped(change(random.choice(texts)), 0.5 if change is str else 0.2)


def swapped(text, share):
    def swap(found):
        others = alike(found[0].lower()) if random.random() < share else None
        return random.choice(others) if others else found[0]

    return re.sub(r"[A-Za-z']{4,}", swap, text)


@functools.cache
def alike(word):
    words, vectors = vocabulary()
    ids = word_vectors().ids(word)
    if "'" in word or max(ids) < GRAMMAR:
        return []
    likeness = vectors @ word_vectors().of(np.array(ids)).sum(0)
    return [words[row] for row in np.argpartition(-likeness, NEIGHBOURS)[:NEIGHBOURS]]


@functools.cache
def vocabulary():
    pieces = word_vectors().pieces
    ids = [id for id, piece in enumerate(pieces) if piece.isalpha() and id >= GRAMMAR]
    return [pieces[id] for id in ids], word_vectors().of(np.array(ids))
