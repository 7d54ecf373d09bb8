import json

import pytest
from huggingface_hub import hf_hub_download
from hypothesis import given
from hypothesis import strategies as st
from tokenizers import Tokenizer

from lossless_memory.messages.tokens.estimate import clip, estimate_tokens

texts = st.text(st.characters() | st.sampled_from("ab  \n.09\ud83d"), max_size=300)
PROSE = (
    "I moved to Lisbon in May, and the first thing I did was look for a place to swim. My sister "
    "thinks that I should have stayed, but the work is better here and the winters are short."
)
SAMPLES = {
    "prose": PROSE,
    "code": "def area(shape):\n    if shape.kind == 'disc':\n        return math.pi * shape.r**2\n",
    "json": json.dumps([{"flightNumber": f"HAT{n:03}", "price": n * 37.5} for n in range(9)]),
    "german": "Ich habe morgen einen Termin beim Arzt und kann deshalb nicht zur Arbeit kommen.",
    "chinese": "明天升级redis集群，请提前通知所有用户并备份数据。",
    "japanese": "明日の会議は午後三時からです。資料を用意してください。",
    "korean": "내일 회의는 오후 세 시에 시작합니다.",
    "emoji": "🎉🚀👨‍👩‍👧‍👦🇵🇹❤️",
}


@pytest.fixture(scope="module")
def real_count():
    loaded = Tokenizer.from_file(hf_hub_download("openai-community/gpt2", "tokenizer.json"))
    tokenizer = loaded.compile() if hasattr(loaded, "compile") else loaded
    return lambda text: len(tokenizer.encode(text).ids)


@pytest.mark.parametrize("kind", SAMPLES)
def test_the_estimate_errs_high(kind, real_count):
    assert 1 <= estimate_tokens(SAMPLES[kind]) / real_count(SAMPLES[kind]) < 2


def test_the_estimate_is_close_on_prose(real_count):
    assert estimate_tokens(PROSE) <= 1.3 * real_count(PROSE)


@given(texts, texts, st.sampled_from("0123456789"))
def test_more_text_never_costs_less_and_digits_cost_alike(text, more, digit):
    assert estimate_tokens(text + more) >= estimate_tokens(text) >= bool(text)
    assert estimate_tokens(text + digit + more) == estimate_tokens(text + "0" + more)


@given(texts, st.integers(0, 80), st.sampled_from([estimate_tokens, len]))
def test_a_clip_is_a_prefix_that_fits(text, tokens, count):
    kept = clip(text, tokens, count)
    assert text.startswith(kept)
    assert count(kept) <= tokens
    assert (kept == text) == (count(text) <= tokens)


def test_a_clip_ends_with_a_whole_word_where_it_can():
    assert clip("alpha beta gamma", 13, len) == "alpha beta"
    assert clip("明天升级集群", 4, len) == "明天升级"


def test_clipping_a_huge_text_reads_only_its_start():
    read = []
    clip("word " * 1_000_000, 50, lambda text: read.append(len(text)) or len(text))
    assert sum(read) < 2_000
