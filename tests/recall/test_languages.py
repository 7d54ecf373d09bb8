import pytest

from lossless_memory import Memory
from tests.recall.helpers import say, texts


@pytest.mark.parametrize(
    ("written", "typed"),
    [
        ("كَتَبَ الولد", "كتب"),
        ("كـــتب الولد", "كتب"),
        ("שָׁלוֹם לכם", "שלום"),
        ("Die Ver\u00adsicherung zahlt", "Versicherung"),
        ("sun\u200dflower", "sunflower"),
        ("sun\u2060flower", "sunflower"),
    ],
)
def test_marks_and_invisible_characters_do_not_hide_a_word(written, typed):
    for stored, asked in ((written, typed), (typed, written)):
        with Memory.open("memory://", embedder=None) as memory:
            say(memory, stored)
            assert texts(memory.recall(asked)) == [stored]


def test_a_long_run_of_marks_is_stored_and_indexed():
    text = "Zalgo" + "\u0316\u0301" * 100_000
    with Memory.open("memory://", embedder=None) as memory:
        assert memory.remember(text).text == text
        assert memory.remember(text + "\u0301").text != text
        assert memory.recall("Zalgo")


@pytest.mark.parametrize(
    ("question", "answer", "other"),
    [
        ("Wo ist der Schlüssel?", "Schlüssel: unterm Topf.", "Wo ist der Zug, wo ist der Bus?"),
        ("¿Dónde está la llave?", "Llave: bajo una maceta.", "¿Dónde está la estación?"),
        ("我的钥匙在哪里？", "钥匙：花盆下面。", "我的书在哪里？"),
    ],
)
def test_another_languages_function_words_are_no_match(question, answer, other):
    with Memory.open("memory://", embedder=None) as memory:
        for n, text in enumerate((other, answer)):
            memory.conversation(f"c{n}").append({"role": "user", "content": text})
        assert texts(memory.recall(question)) == [answer]
