"""A window that cannot hold anything says so, and how to ask for that day."""

import pytest

from lossless_memory import InvalidInput
from tests.support import user

DAY = "2026-03-31"
REMEDY = "since=2026-03-31 and {}=2026-04-01"


@pytest.fixture(autouse=True)
def _said(chat):
    chat.append(user("Ordered tiles.", at=f"{DAY}T15:00"))


@pytest.mark.parametrize(("tool", "more"), [("lcm_grep", {"pattern": "tiles"}), ("topics", {})])
def test_a_tool_refuses_it(memory, tool, more):
    (name,) = [name for name in memory.tools().names if tool in name]
    refused = memory.tools().call(name, {"since": DAY, "before": DAY, **more})
    assert REMEDY.format("before") in refused["error"]


def test_recall_suggests_the_day(memory):
    assert REMEDY.format("until") in memory.recall("tiles", since=DAY, until=DAY).suggestions[0]
    assert "as_of" in memory.recall("tiles", since=DAY, as_of="2026-01-01").suggestions[0]


@pytest.mark.parametrize("call", ["grep", "notes", "activity", "topics"])
def test_a_listing_logs_it(memory, caplog, call):
    arguments = ["tiles"] if call == "grep" else []
    assert getattr(memory, call)(*arguments, since=DAY, until=DAY) == []
    assert REMEDY.format("until") in caplog.text


def test_synthesis_refuses_it(memory):
    with pytest.raises(InvalidInput, match=REMEDY.format("until")):
        memory.synthesize(since=DAY, until=DAY)
