import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory.context.summarizers.extractive import ExtractiveSummarizer
from lossless_memory.messages.tokens.estimate import estimate_tokens
from lossless_memory.protocols import SummaryRequest

FACTS = [
    "My flight is BA117 on 3 May.",
    "We decided to use Postgres instead of Mongo.",
    "I still need to renew the certificate.",
    "Priya Raman signs the contract.",
]


def extract(request, count):
    return ExtractiveSummarizer(count).summarize(request)


def summary(text, tokens, **fields):
    return extract(SummaryRequest(text=text, max_tokens=tokens, **fields), estimate_tokens)


def chatter(start, stop):
    return [
        f"Bo: Thanks, that is great! Message {n} is about the weather." for n in range(start, stop)
    ]


def transcript(facts=FACTS):
    runs = ([*chatter(n * 50, n * 50 + 50), f"Ana: Oh, nice. {x}"] for n, x in enumerate(facts))
    return "[2024-03-01 09:00] " + "\n".join(line for run in runs for line in run)


@settings(max_examples=200)
@given(
    st.lists(st.text() | st.sampled_from(["\n", "\n  ", "Ana: ", ". ", '":', "\ud83d", *FACTS])),
    st.integers(1, 200),
    st.integers(0, 2),
    st.sampled_from([estimate_tokens, len]),
)
def test_any_text_gives_the_same_summary_that_fits(pieces, tokens, depth, count):
    request = SummaryRequest(text="".join(pieces), max_tokens=tokens, depth=depth)
    text = extract(request, count)
    assert 0 < count(text) <= tokens
    assert text == extract(request, count)


def test_facts_are_kept_from_all_over_with_who_said_them_and_when():
    text = summary(transcript(), 120)
    assert text.startswith("[2024-03-01] ")
    for fact in FACTS:
        assert next(line for line in text.split("\n") if fact in line).count("Ana: ") == 1


def test_facts_survive_condensing():
    text = summary(transcript(), 200)
    for depth in (1, 2, 3):
        filler = summary("\n".join(chatter(0, 50)), 100)
        text = summary(f"{filler}\n\n{text}\n\n{filler}", 120, depth=depth)
    assert all(fact in text for fact in FACTS)
    assert "Ana: " in text


@pytest.mark.parametrize("tokens", [15, 20, 30])
def test_a_tiny_summary_keeps_the_main_fact(tokens):
    assert "BA117" in summary(transcript(FACTS[:1]), tokens)


def test_a_focus_decides_what_stays():
    assert "certificate" in summary(transcript(), 16, focus="the certificate")


def test_tool_output_gives_its_error_and_leaves_room_for_people():
    rows = [{"id": n, "state": "ok"} for n in range(2_000)]
    rows[1_500] = {"error": "Disk full on node Kilo"}
    text = summary(f"tool: {json.dumps(rows)}\nuser: {FACTS[1]}", 150)
    assert "Disk full on node Kilo" in text
    assert FACTS[1] in text


def test_a_result_outranks_the_data_of_a_named_tool():
    profile = {"street": "975 Sunset Drive", "city": "Austin", "zip": 78750, "born": "1990-04-05"}
    result = "Your flight has been successfully booked."
    text = summary(f"get_user: {json.dumps(profile)}\nassistant: {result}\nuser: {FACTS[0]}", 65)
    assert result in text
    assert "Austin" not in text


def test_a_persons_identifiers_and_opening_request_survive_condensing():
    lines = ["user: Please move my Denver trip.", "user: It's mia_li_3668, booking ZFA04Y."]
    lines += (f"assistant: We decided on gate {n} at Hall{n * 'x'} in May." for n in range(40))
    text = summary("\n".join(lines), 120)
    for depth in (1, 2):
        text = summary(f"{text}\n\n{summary(transcript(), 120)}", 90, depth=depth)
    assert all(kept in text for kept in ("Denver trip", "mia_li_3668", "ZFA04Y"))


def test_an_agents_findings_are_kept_and_its_code_and_announcements_are_not():
    edit = {"file_path": "/home/me/app/lib/store.py", "new_string": "def save(x):\n    return 1"}
    lines = [
        "assistant: Now let me read the Store module.",
        "tool:   12→def save(rows: Rows) -> Result:\n  rows = {k: v[0] for k, v in rows}",
        "assistant: The cause was a missing commit.\n  ```\n  Session.commit now\n  ```",
        f"assistant: Edit({json.dumps(edit)})",
    ]
    text = summary("\n".join(lines), 200)
    assert text == "assistant: The cause was a missing commit. Edit(lib/store.py)"


def test_a_quote_never_seems_to_finish_another_sentence():
    lines = ["These 2 orders were cancelled:", "it", "Order 77 for Priya Raman is still due."]
    assert "cancelled: … Order" in summary("Bo: " + "\n  ".join(lines), 60)


def test_sentences_end_in_chinese_too():
    assert summary("李: 好的。好的。我们决定明天升级redis集群。", 40).endswith("升级redis集群。")


def test_the_counting_grows_in_step_with_the_source():
    def counted(lines):
        read = []
        text = "\n".join(f"Ana: I saw item {n} in {n * 7919:x}." for n in range(lines))
        extract(SummaryRequest(text=text, max_tokens=300), lambda x: read.append(x) or len(x))
        return sum(map(len, read))

    assert counted(4_000) < 5 * counted(1_000)


def test_a_long_reply_is_summed_up_by_its_ends_and_a_persons_text_is_read_whole():
    filler = [f"  Step {n} is much like the others." for n in range(60)]
    lines = "\n".join([FACTS[1], *filler, f"  {FACTS[0]}", *filler, f"  {FACTS[2]}"])
    reply = summary(f"assistant: {lines}", 100)
    assert [fact in reply for fact in FACTS[:3]] == [False, True, True]
    assert FACTS[0] in summary(f"user: {lines}", 100)
