import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Message
from lossless_memory.facts.statements.reading import JOB, lasting, read, read_texts
from lossless_memory.text.classifier import classifier, sentences
from training.jobs import JOBS

FRAGMENTS = ["I'm vegan", " and I ", ". ", "?", '"', "\n", "<a>", "</a>", "```", "> ", "[Ana] "]
texts = st.lists(st.sampled_from(FRAGMENTS) | st.text(max_size=5), max_size=15).map("".join)


@settings(max_examples=150, derandomize=True, deadline=None)
@given(texts)
def test_what_is_taken_from_a_message_is_in_order_and_never_blank(text):
    [reading] = read_texts([text])
    for found in (reading.statements, reading.quotes, reading.whole):
        edges = [edge for start, end, _ in found for edge in (start, end)]
        assert edges == sorted(edges)
        assert all(reading.text[start:end].strip() for start, end, _ in found)


@pytest.mark.parametrize(
    "expected",
    [
        ["I saw Dr. Lee about v1.2.", "ok?!"],
        ['He said "I am ill. Go away."', "Then he left."],
        ["我对花生过敏。", "好吗？"],
    ],
)
def test_sentences_end_where_a_reader_would_end_them(expected):
    text = " ".join(expected)
    assert [text[start:end] for start, end in sentences.split(text)] == expected


def test_a_text_is_labelled_the_same_alone_and_among_others():
    said = ["im on sertraline. any tips?", "", "thanks"]
    together = classifier(JOB).classify(said)
    for text, found in zip(said, together, strict=True):
        [alone] = classifier(JOB).classify([text])
        assert [each.labels for each in found] == [pytest.approx(e.labels, abs=1e-4) for e in alone]


def test_a_statement_after_an_attachment_is_found_at_its_place():
    source = {"type": "text", "media_type": "text/plain", "data": "I have gout."}
    parts = [{"type": "document", "source": source}, {"type": "text", "text": "I have asthma."}]
    [reading] = read([Message(conversation="c", raw={"role": "user", "content": parts})])
    assert [reading.text[start:end] for start, end, _ in reading.statements] == ["I have asthma."]


def test_the_shipped_classifier_finds_what_lasts_in_text_that_it_was_not_fitted_on():
    job = JOBS[JOB]
    aside = [each for each in job.examples() if each.part == "test"]
    found = classifier(JOB).classify(each.text for each in aside)
    guess = np.array([lasting(sentence) >= 0.5 for text in found for sentence in text])
    labels = [names for each in aside for *_, names in each.by_sentence()]
    truth = np.array([not names.isdisjoint(job.wanted.split()) for names in labels])
    assert guess[truth].mean() > 0.9
    assert truth[guess].mean() > 0.8
