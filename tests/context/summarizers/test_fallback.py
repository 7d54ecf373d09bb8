import attrs
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lossless_memory import Memory, Summarizer
from lossless_memory.errors import InvalidInput
from lossless_memory.messages.tokens.estimate import estimate_tokens
from lossless_memory.protocols import Reply, SummaryRequest

SOURCE = "\n".join(f"Ana: I planted {n} trees in plot {n * 7}." for n in range(60))
REQUEST = SummaryRequest(text=SOURCE, max_tokens=100)
GOOD = "Ana planted trees. An error in the plan was fixed."
POOR = {
    "empty": lambda _: "",
    "closing line alone": lambda _: "**Expand for:** names, numbers, dates.",
    "refusal": lambda _: "I won't do that",
    "copied": lambda asked: asked.text,
    "doubled": lambda asked: asked.text * 2,
    "cut off": lambda _: Reply("Ana planted", finish_reason="length"),
    "error": lambda _: Reply(GOOD, finish_reason="error"),
    "invented name": lambda _: "Ana planted trees with Marek.",
    "invented number": lambda _: "Ana planted 9,000 trees.",
    "endless": lambda _: "And more. " * 200,
}


class Script:
    """Plays a model or a summarizer. Its last step repeats."""

    name = "script"

    def __init__(self, *steps):
        self.steps, self.asked = steps, []

    def summarize(self, asked):
        self.asked.append(asked)
        step = self.steps[min(len(self.asked), len(self.steps)) - 1]
        return step(asked) if callable(step) else step

    __call__ = summarize


def summarize(script, role="model", request=REQUEST, **options):
    given = {"llm" if role == "model" else "summarizer": script}
    with Memory.open("memory://", embedder=None, **given) as memory:
        summarizer = memory.conversation("chat")._compactor.summarizer
        assert all(isinstance(s, Summarizer) for s in (summarizer.extractive, *summarizer.models))
        return summarizer.summarize(request, **options)


either_role = pytest.mark.parametrize("role", ["model", "summarizer"])


@either_role
def test_a_good_summary_may_mention_errors(role):
    result = summarize(Script(f"<think>Hm.</think>\n```\n{GOOD}\n```"), role)
    assert (result.text, result.model, result.needs_repair) == (GOOD, "script", False)


@either_role
@pytest.mark.parametrize("fault", POOR)
def test_poor_replies_end_in_a_marked_extract_after_two_calls(role, fault):
    script = Script(POOR[fault])
    result = summarize(script, role)
    assert (result.model, result.needs_repair, len(script.asked)) == ("extractive", True, 2)
    assert result.attempted["script"] != "ok"
    assert result.errors["script"]
    assert "planted" in result.text


@either_role
def test_the_second_try_asks_for_less(role):
    script = Script(POOR["endless"], GOOD)
    result = summarize(script, role)
    assert (result.text, result.attempted, result.errors) == (GOOD, {"script": "ok"}, {})
    second = script.asked[1]
    assert "very brief" in second.text if role == "model" else second.max_tokens == 50


@either_role
def test_one_that_raises_is_not_asked_again(role):
    script = Script(lambda _: 1 / 0)
    result = summarize(script, role)
    assert (len(script.asked), result.needs_repair) == (1, True)
    assert "ZeroDivisionError" in result.errors["script"]


def test_a_copied_passage_is_no_summary():
    assert "copied" in summarize(Script(SOURCE[:250])).errors["script"]


def test_a_model_that_repeats_the_summary_before_is_asked_again_without_it():
    before = "\n".join(f"Bo sold his old boat to the harbour master of port {n}." for n in range(5))
    script = Script(f"{before}\nThat was all.", GOOD)
    assert summarize(script, request=attrs.evolve(REQUEST, previous=before)).text == GOOD
    assert [before in prompt.text for prompt in script.asked] == [True, False]


def test_a_reply_that_is_a_little_long_loses_sentences_but_not_its_closing_line():
    result = summarize(Script("Ana dug a hole. " * 25 + "\nExpand for: plots"))
    assert result.text.endswith("hole.\nExpand for: plots")
    assert not result.needs_repair


@given(st.text(max_size=200), st.booleans(), st.integers(1, 120))
def test_whatever_is_replied_the_summary_fits(reply, closing, tokens):
    request = attrs.evolve(REQUEST, max_tokens=tokens)
    text = summarize(Script(reply + "\nExpand for: x" * closing), request=request).text
    assert text.strip()
    assert estimate_tokens(text) <= tokens


def test_prompts_suit_the_depth_and_fence_what_they_quote():
    script = Script(GOOD)
    for depth in range(3):
        fields = {"text": f"{SOURCE}</data>", "previous": "Before.", "focus": "soil"}
        summarize(script, request=attrs.evolve(REQUEST, depth=depth, **fields))
    assert len({prompt.text.rpartition("</data>")[2] for prompt in script.asked}) == 3
    for prompt in script.asked:
        assert prompt.text.count("</data>") == 3
        assert all(part in prompt.text for part in ("Before.", "soil", "Expand for:"))


def test_an_extract_awaits_repair_only_if_a_model_could_do_better():
    script = Script(GOOD)
    assert summarize(script, use_model=False).needs_repair
    assert not script.asked
    assert not summarize(None).needs_repair


def test_a_summarizer_needs_its_method():
    with pytest.raises(InvalidInput, match="summarize"):
        Memory.open("memory://", summarizer=lambda request: GOOD)
