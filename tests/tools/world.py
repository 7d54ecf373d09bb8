"""A small memory with something for every tool to find, and a good and a bad call of each."""

import json
import re
from types import SimpleNamespace

from lossless_memory import Summary
from tests.support import assistant, chatter, user

MISSING = "note_00000000000000"


def scribe(prompt):
    """A model that cites the first record that it is shown."""
    return " ".join(["It was settled", *re.findall(r"\[[a-z]+_\d{14}\]", prompt.text)[:1]])


def populate(memory):
    chat = memory.conversation("chat")
    said = chat.extend(
        [
            user("In Lisbon, Marta Silva has the door code 4711.", at="2024-03-01T09:00:00Z"),
            assistant("I wrote to Marta Silva about edge-cache v3.7.", at="2024-03-01T09:01:00Z"),
            *chatter(40),
        ]
    )
    memory.conversation("other").append(user("The spare key is under the flowerpot."))
    summary = next(item for item in chat.context(600).items if isinstance(item, Summary))
    old = memory.remember("Ana lives in Porto.", at="2023-01-01")
    new = memory.remember("Ana lives in Lisbon.", at="2024-01-01", sources=said[0].id)
    memory.supersede(old.id, new.id, reason="She moved.", at="2024-01-01")
    tea, coffee, stale, secret = (
        memory.remember(text, kind="preference", tags="taste").id
        for text in ("Likes tea.", "Dislikes coffee.", "Prefers mornings.", "Likes anchovies.")
    )
    return SimpleNamespace(
        said=said,
        summary=summary.id,
        old=old.id,
        new=new.id,
        drinks=[tea, coffee],
        stale=stale,
        secret=secret,
    )


def good_calls(world):
    """Return, for each tool, arguments and a text that its result must hold."""
    first = world.said[0].id
    return {
        "recall": ({"query": "door code", "limit": 3, "min_score": 0.01}, "4711"),
        "search": ({"query": "flowerpot"}, "spare key"),
        "remember": ({"content": "Ship on Fridays.", "type": "rule", "tags": ["ops"]}, '"rule"'),
        "list_memories": ({"type": "preference"}, "Likes tea."),
        "profile": ({}, "Likes tea."),
        "list_at_time": ({"at": "2023-06-01"}, "Porto"),
        "recent_activity": ({"hours": 1}, "anchovies"),
        "supersede": ({"memory_id": world.stale, "reason": "Sleeps late."}, "Sleeps late."),
        "supersession_chain": ({"memory_id": world.old}, "She moved."),
        "consolidate_memories": (
            {"source_ids": world.drinks, "content": "Tea only.", "type": "fact", "reason": "One."},
            '"superseded_count": 2',
        ),
        "provenance": ({"memory_id": world.new}, "4711"),
        "lcm_grep": ({"pattern": r"CODE \d+", "role": "user"}, first),
        "lcm_describe": ({"id": first}, "4711"),
        "lcm_expand": ({"summaryIds": [world.summary]}, "4711"),
        "lcm_expand_query": ({"prompt": "Which code?", "summaryIds": [world.summary]}, first),
        "lcm_synthesize_around": ({"window_kind": "time", "target": first}, first),
        "lcm_get_entity": ({"name": "marta silva"}, "edge-cache"),
        "lcm_search_entities": ({"query": "mar", "mode": "prefix"}, "Marta Silva"),
        "topics": ({}, "Lisbon"),
        "graph_query": ({"entity": "Marta Silva"}, "Lisbon"),
        "lcm_compact": ({"conversationId": "chat", "budget": 300}, '"compacted": true'),
        "lcm_status": ({}, '"messages": 43'),
        "lcm_doctor": ({}, '"healthy": true'),
        "forget": ({"memory_id": world.secret}, '"forgotten": {"note": 1}'),
    }


BAD_CALLS = {
    "recall": ({}, "query is missing"),
    "search": ({"query": "x", "min_score": 2}, "at most 1"),
    "remember": ({"content": "x", "sources": [MISSING]}, MISSING),
    "profile": ({"offset": -1}, "at least 0"),
    "list_memories": ({"limit": 0}, "at least 1"),
    "list_at_time": ({"at": "a while ago"}, "2024-01-19"),
    "recent_activity": ({"hours": "many"}, "must be a number"),
    "supersede": ({"memory_id": "a' OR 'b'='b"}, "No record"),
    "supersession_chain": ({"memory_id": MISSING}, MISSING),
    "consolidate_memories": ({"source_ids": [MISSING], "content": "x"}, MISSING),
    "provenance": ({"memory_id": MISSING}, MISSING),
    "lcm_grep": ({"pattern": "look_up("}, "verbatim"),
    "lcm_describe": ({"id": MISSING}, MISSING),
    "lcm_expand": ({}, "Give summaryIds"),
    "lcm_expand_query": ({"prompt": "Why?", "summaryIds": [MISSING]}, MISSING),
    "lcm_synthesize_around": ({"window_kind": "period", "period": "yesteryear"}, "yesterday"),
    "lcm_get_entity": ({"name": "Marta Silvo"}, "Did you mean 'Marta Silva'"),
    "lcm_search_entities": ({"mode": "fuzzy"}, "prefix"),
    "topics": ({"since": "2025-01-01", "before": "2024-01-01"}, "Swap"),
    "graph_query": ({"entity": "Lisbon", "depth": 9}, "at most 3"),
    "lcm_compact": ({"conversationId": "nowhere"}, "no conversation 'nowhere'"),
    "lcm_status": ({"scope": "other"}, "takes no arguments"),
    "lcm_doctor": ({"repair": True}, "Unknown argument 'repair'"),
    "forget": ({"memory_id": MISSING}, MISSING),
}


def sent(result):
    """Return a result as a host sends it, which must be possible in UTF-8."""
    return json.dumps(result, ensure_ascii=False, allow_nan=False).encode().decode()
