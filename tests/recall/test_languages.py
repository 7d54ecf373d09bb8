import pytest

from lossless_memory import Memory
from lossless_memory.text.languages import LANGUAGES, SAMPLE
from tests.recall.helpers import Hashing, say, texts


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


GERMAN = ["Ich bin gegen Nüsse allergisch.", "Wir wohnen in der Stadt.", "Mein Hund ist krank."]


def test_the_doctor_names_the_setting_when_the_embedder_lacks_a_scopes_language():
    with Memory.open("memory://") as memory:
        say(memory, *(f"The order {n} is on its way to you." for n in range(4)))
        assert memory.doctor().ok
        say(memory, *GERMAN)
        [problem] = memory.doctor().problems
    assert all(words in problem for words in ("German", "embedder.model", "multilingual"))


def test_words_count_less_only_where_the_embedder_understands_the_question():
    class Bilingual(Hashing):
        def embed(self, texts):
            return super().embed([SAMPLE if t == LANGUAGES["german"].sample else t for t in texts])

    def word_signal(embedder, mode):
        with Memory.open("memory://", embedder=embedder) as memory:
            say(memory, *GERMAN)
            hits = memory.recall("Wo ist mein Hund?", mode=mode)
            return next(hit.signals["fts"] for hit in hits if "Hund" in hit.text)

    plain, bilingual = Hashing(dimension=256), Bilingual(dimension=256)
    assert word_signal(bilingual, "hybrid") < word_signal(plain, "hybrid")
    assert word_signal(bilingual, "full_text") == word_signal(plain, "full_text")
