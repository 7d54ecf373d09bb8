from tests.messages.formats.histories import IMAGE, Exchange, written
from tests.messages.formats.rules import CHECKS
from tests.support import user

SCREENSHOT = [
    {"type": "reasoning", "id": "rs_1", "summary": []},
    {
        "type": "computer_call",
        "id": "led_1",
        "call_id": "c1",
        "action": {"type": "screenshot"},
        "pending_safety_checks": [],
        "status": "completed",
    },
    {
        "type": "computer_call_output",
        "call_id": "c1",
        "output": {"type": "computer_screenshot", "image_url": IMAGE},
    },
]


def test_items_go_back_as_they_came(chat):
    said = Exchange("Hi.", "Ho.", [[("c1", "tides", "Noon.")]], True, True, True)
    stored = chat.extend([*written("responses", said), user("Look."), *SCREENSHOT])
    assert chat.context(10_000, format="responses").messages == [each.raw for each in stored]


def test_reasoning_is_left_out_with_the_unanswered_call_that_it_led_to(chat):
    said = Exchange("Hi.", "Ho.", [[("c1", "tides", "Noon.")]], thinks=True, interrupted=True)
    chat.extend(written("responses", said))
    assert chat.context(10_000, format="responses").messages[-2:] == [
        user([{"type": "input_text", "text": "Hi."}]),
        {"role": "assistant", "content": "Ho."},
    ]


def test_a_built_in_tools_exchange_fits_a_small_budget_and_other_formats(chat):
    chat.extend([user("Look."), *SCREENSHOT])
    for budget in (10_000, 300):
        for format, check in CHECKS.items():
            check(chat.context(budget, format=format).messages)


def test_a_time_and_the_agents_sdks_stand_in_id_are_not_sent(chat):
    call = {"type": "function_call", "call_id": "c1", "name": "f", "arguments": "{}"}
    output = {"type": "function_call_output", "call_id": "c1", "output": "Done."}
    noted = {"id": "__fake_id__", "at": "2024-05-01"}
    stored = chat.extend([user("Go."), call | noted, output | noted])
    assert chat.context(1_000, format="responses").messages == [user("Go."), call, output]
    assert [(each.speaker, each.at.year) for each in stored[1:]] == [
        ("assistant", 2024),
        ("tool", 2024),
    ]
