import pytest

from tests.messages.formats.rules import CHECKS, check_anthropic
from tests.support import assistant, system, user


def use(id, **fields):
    return {"type": "tool_use", "id": id, "name": "sales", "input": {}, **fields}


def answer(id, text, **fields):
    return user([{"type": "tool_result", "tool_use_id": id, "content": text, **fields}])


def programmatic(n):
    """A server tool whose code calls one of ours, so that its result comes a reply later."""
    run = {"type": "server_tool_use", "id": f"srv_{n}", "name": "code_execution", "input": {}}
    caller = {"type": "code_execution_20250825", "tool_id": f"srv_{n}"}
    printed = {"type": "code_execution_result", "stdout": "6", "stderr": "", "return_code": 0}
    ran = {"type": "code_execution_tool_result", "tool_use_id": f"srv_{n}"}
    return [
        user(f"Sum the sales of region {n}."),
        assistant([run, use(f"t{n}", caller=caller)]),
        answer(f"t{n}", "[1, 2, 3]"),
        assistant([ran | {"content": printed | {"content": []}}, {"type": "text", "text": "6."}]),
    ]


def sent(chat, budget=10_000):
    return chat.context(budget, format="anthropic").messages


def test_the_fields_of_blocks_go_back_but_for_cache_marks(chat):
    fields = {"toolset_name": "computer", "new_next_year": 1}
    said = [user("Go."), assistant([use("t1", **fields)]), answer("t1", "No.", status="failed")]
    marked = assistant([use("t1", **fields, cache_control={"type": "ephemeral"}, caller=None)])
    chat.extend([said[0], marked, said[2]])
    assert sent(chat) == said
    assert chat.context(1_000, format="langchain").messages[-1].status == "error"


def test_a_server_tools_use_and_result_are_never_parted(chat):
    chat.extend(message for n in range(8) for message in programmatic(n))
    assert sent(chat) == [message.raw for message in chat.messages()]
    for budget in range(1_500, 200, -90):
        messages = sent(chat, budget)
        check_anthropic(messages)
        assert str(messages).count("server_tool_use") == str(messages).count("'stdout'")


def test_a_server_tool_that_is_running_stays_and_one_that_was_abandoned_becomes_text(chat):
    chat.extend(programmatic(0)[:3])
    assert sent(chat) == programmatic(0)[:3]
    chat.extend([assistant("I gave up."), user("Try again.")])
    check_anthropic(sent(chat))
    assert "srv_0" not in str(sent(chat))


@pytest.mark.parametrize("between", [[], [user("Any news?"), assistant("Not yet.")]])
def test_a_result_that_comes_late_is_sent(chat, between):
    started = [user("Go."), assistant([use("t1")]), answer("t1", "Started.", status="running")]
    said = [*started, assistant("Waiting."), *between, answer("t1", "It is 6.", status="completed")]
    chat.extend(said)
    assert sent(chat) == said
    for format in CHECKS.keys() - {"anthropic"}:
        messages = chat.context(1_000, format=format).messages
        CHECKS[format](messages)
        assert "It is 6." in str(messages[-1])


def test_a_late_result_whose_call_is_gone_becomes_text(chat):
    chat.extend([user("Go."), assistant("Waiting."), answer("t1", "It is 6.", status="completed")])
    assert sent(chat)[-1] == user([{"type": "text", "text": "It is 6."}])


def test_a_later_system_message_goes_where_the_api_takes_it(chat):
    chat.extend([user("Hi."), assistant("Hello."), system("Never refund.")])
    assert [block["text"] for block in sent(chat)[-1]["content"]] == [
        "[system message]",
        "Never refund.",
    ]
    chat.append(user("Refund me."))
    assert sent(chat)[2:] == [user("Refund me."), system("Never refund.")]


def test_a_reply_that_is_to_be_continued_ends_in_no_space(chat):
    chat.extend([user("Hi."), assistant("Sure ")])
    assert sent(chat)[-1] == assistant("Sure")


def test_cited_text_stays_one_text_with_its_spaces(memory, chat):
    source = {"type": "web_search_result_location", "url": "https://example.com", "title": "Sky"}
    cited = {"type": "text", "citations": [source | {"cited_text": "x", "encrypted_index": "x"}]}
    blocks = [cited | {"text": "Grass is green"}, {"type": "text", "text": " "}]
    blocks += [cited | {"text": "and wet"}, {"type": "text", "text": "."}]
    chat.extend([{"role": "user", "content": "Grass?"}, {"role": "assistant", "content": blocks}])
    assert len(memory.grep("Grass is green and wet.")) == 1
    assert chat.context(1_000).messages[-1]["content"] == "Grass is green and wet."
    sent = chat.context(1_000, format="anthropic").messages[-1]["content"]
    assert sent == [blocks[0], cited | {"text": " and wet"}, blocks[3]]


@pytest.mark.parametrize("blank", ["", " \n", [{"type": "text", "text": ""}]])
def test_a_blank_request_does_not_leave_the_assistant_with_the_last_word(chat, blank):
    chat.extend([user("Hi"), assistant("Hello."), user(blank)])
    sent = chat.context(2_000, query=True, profile=True, format="anthropic").messages
    assert sent[-1]["role"] == "user"
    assert "[empty message]" in str(sent[-1]["content"])
