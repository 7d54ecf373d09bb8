import threading
import time

import pytest

from lossless_memory import Memory, Reply
from tests.support import user
from tests.synthesis.scripts import notes_from_i


def opened(url, model, **dream):
    config = {"dream": {"background": True, "pause": 0.05} | dream}
    return Memory.open(url, embedder=None, llm=model, config=config)


def eventually(check):
    deadline = time.monotonic() + 60
    while not check():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def test_each_scope_learns_once_it_has_paused_and_status_shows_the_cost():
    def model(prompt):
        return Reply(str(notes_from_i(prompt)), input_tokens=300, output_tokens=20)

    with opened("memory://", model) as memory:
        scopes = [memory.scope(name) for name in ("ana", "bo")]
        for scope, line in zip(scopes, ("I row.", "I ski."), strict=True):
            scope.conversation("c").append(user(line))
        eventually(lambda: all(scope.status().unread == 0 for scope in scopes))
        assert [scope.notes()[0].text for scope in scopes] == ["user row.", "user ski."]
        cost = scopes[0].status().jobs["dream"]
        assert (cost.calls, cost.input_tokens) == (1, 300)


def test_with_no_pause_it_waits_until_enough_is_unread_and_no_turn_waits_for_it(model):
    asked, answer = threading.Event(), threading.Event()
    model.extract = lambda prompt: asked.set() or (answer.wait(60) and notes_from_i(prompt))
    with opened("memory://", model, pause=3_600, messages=3) as memory:
        chat = memory.conversation("c")
        chat.extend([user("I row."), user("I ski.")])
        assert not asked.wait(0.5)
        chat.append(user("I run."))
        assert asked.wait(60)
        chat.append(user("I swim."))
        assert chat.context(2_000, query=True).messages
        assert memory.status().unread == 4
        answer.set()
        eventually(lambda: memory.status().unread == 1)
        assert (len(memory.notes()), len(model.prompts)) == (3, 1)


def test_what_close_cuts_short_is_taken_up_by_the_next_open(tmp_path, model, caplog):
    url = tmp_path / "a.duckdb"
    asked, never = threading.Event(), threading.Event()
    model.extract = lambda _: asked.set() or never.wait(60)
    with opened(url, model) as memory:
        memory.conversation("c").append(user("I row."))
        assert asked.wait(60)
    never.set()
    model.extract = notes_from_i
    with opened(url, model) as memory:
        eventually(memory.notes)
    assert "dream" not in caplog.text


def test_two_workers_never_read_the_same_message(tmp_path, model):
    model.extract = lambda prompt: time.sleep(0.2) or notes_from_i(prompt)
    with opened(tmp_path / "a.duckdb", model) as one, opened(tmp_path / "a.duckdb", model) as other:
        one.conversation("a").append(user("I row."))
        other.conversation("b").append(user("I ski."))
        eventually(lambda: len(one.notes()) == 2)
    sent = "".join(prompt.text for prompt in model.prompts)
    assert (sent.count("I row."), sent.count("I ski.")) == (1, 1)


def test_a_failure_is_reported_and_tried_again_later_not_at_each_write(model):
    model.extract = lambda _: 1 / 0
    with opened("memory://", model, messages=1) as memory:
        chat = memory.conversation("c")
        chat.append(user("I row."))
        eventually(lambda: "ZeroDivisionError" in str(memory.doctor().problems))
        model.extract = notes_from_i
        chat.append(user("I ski."))
        eventually(lambda: len(memory.notes()) == 2 and memory.doctor().ok)


@pytest.mark.parametrize("background", [False, True])
def test_without_a_model_no_thread_starts_and_doctor_says_why(background):
    with opened("memory://", None, background=background) as memory:
        memory.conversation("c").append(user("I row."))
        assert "dream" not in [thread.name for thread in threading.enumerate()]
        assert ("dream.background" in str(memory.doctor().problems)) == background
