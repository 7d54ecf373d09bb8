import io

import pandas as pd
import pytest

from lossless_memory import InvalidInput, Memory, evaluate
from tests.support import assistant, user

SAID = [
    user("The ferry to Lewis leaves from Ullapool.", id="a"),
    assistant("Noted."),
    user("The tram stops at Haymarket.", id=7),
]
FERRY = {"question": "Where does the ferry leave from?", "evidence": "a", "answer": "Ullapool"}


def test_it_counts_the_evidence_among_the_hits(memory, chat):
    chat.extend(SAID)
    questions = [
        {"question": "ferry", "evidence": ["a", 7], "kind": "<both>"},
        {"question": "tram", "evidence": 7},
    ]
    scored = evaluate(memory, questions, k=1)
    assert (scored.recall, scored.by_kind) == (0.75, {"<both>": 0.5, "all": 1.0})
    assert scored.to_pandas()["missed"].tolist() == [("7",), ()]
    assert "&lt;both&gt;" in scored._repr_html_()


def test_with_a_budget_it_scores_the_context_and_stores_nothing(memory, chat):
    chat.extend(SAID)
    before = memory.status()
    roomy, tight = (evaluate(memory, [FERRY], budget=budget) for budget in (2_000, 15))
    assert (roomy.recall, tight.recall) == (1, 0)
    assert tight.tokens <= 15 < roomy.tokens <= 2_000
    assert roomy.accuracy is None
    assert memory.status() == before


@pytest.mark.parametrize(
    "question",
    [{"question": "ferry"}, FERRY | {"evidence": ["a", "b"]}, FERRY | {"question": " "}, "ferry"],
)
def test_a_bad_question_or_unknown_evidence_is_an_error(memory, chat, question):
    chat.extend(SAID)
    with pytest.raises(InvalidInput, match=r"questions\[1\]"):
        evaluate(memory, [FERRY, question])


@pytest.mark.parametrize("cell", ["7", '"a, 7"', "a;7", "\"['a', '7']\""])
def test_questions_may_come_from_a_csv_file(memory, chat, cell):
    chat.extend(SAID)
    text = f"question,evidence,kind,asked_at\nferry or tram?,{cell},,\ntram,7,short,2100-01-01\n"
    scored = evaluate(memory, pd.read_csv(io.StringIO(text), parse_dates=["asked_at"]))
    assert scored.by_kind == {"all": 1, "short": 1}


@pytest.mark.parametrize("cell", ["a, old 1", "['a', 'old 1']", "a 7; old 1"])
def test_an_id_in_a_cell_may_hold_a_space(memory, chat, cell):
    chat.extend([*SAID, user("The ferry is late.", id="old 1")])
    assert evaluate(memory, [{"question": "ferry or tram?", "evidence": cell}]).recall == 1


@pytest.mark.parametrize("budget", [None, 2_000])
def test_a_score_without_the_embedder_says_that_it_failed(budget):
    with Memory.open("memory://", embedder=lambda texts: 1 / 0) as memory:
        memory.conversation("chat").extend(SAID)
        scored = evaluate(memory, [FERRY], budget=budget)
    assert "ZeroDivisionError" in scored.trials[0].memory_errors[0]
    assert "memory_errors on 1" in repr(scored)


def test_a_model_answers_from_the_context_and_is_judged():
    thought = "<think>Is it correct?</think>\n"
    verdicts = iter(
        ["**Correct**", thought + "INCORRECT.", "Correct answer: Ullapool, so INCORRECT"]
    )
    prompts = []

    def model(prompt):
        prompts.append(prompt)
        return next(verdicts) if prompt.purpose == "judge" else thought + "From the mainland."

    with Memory.open("memory://", embedder=None, llm=model) as memory:
        memory.conversation("chat").extend(SAID)
        scored = evaluate(memory, [FERRY, FERRY, FERRY, FERRY | {"answer": None}], budget=2_000)
    assert [trial.correct for trial in scored.trials] == [True, False, None, None]
    assert (scored.accuracy, scored.trials[0].answer) == (0.5, "From the mainland.")
    assert "no verdict" in scored.trials[2].error
    assert "1 of 2 answers correct, the model failed on 1" in repr(scored)
    answering, judging = prompts[:2]
    assert SAID[0]["content"] in answering.text
    assert all(part in judging.text for part in ("Ullapool", "From the mainland."))
