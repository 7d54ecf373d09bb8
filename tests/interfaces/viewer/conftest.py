from types import SimpleNamespace

import pytest

from tests.support import assistant, calling, chatter, result, user

HOSTILE = '<script>alert(1)</script><img src="http://127.0.0.1:9/x.png"> [a](javascript:alert(1))'


def populate(memory):
    """A conversation with a branch, a tool call and summaries, and a note that replaced another."""
    chat = memory.conversation("a/b & <c>")
    opening = [
        user("I'm allergic to peanuts. The door code is 7391.", at="2024-03-04T09:00:00Z"),
        calling("c1", arguments='{"page": "menu"}'),
        result("c1", HOSTILE),
    ]
    chat.sync([*opening, assistant("A reply that was regenerated")])
    chat.sync([*opening, assistant("I will mind the peanuts."), *chatter(120)])
    chat.context(600)
    first = chat.messages()[0]
    old = memory.remember("Lives in Porto", at="2024-01-01")
    new = memory.remember("Lives in Lisbon", at="2024-06-01", sources=first.id)
    memory.supersede(old.id, new.id, reason="Moved", at="2024-06-01")
    memory.scope("other").remember("Belongs to another scope")
    return SimpleNamespace(chat=chat, first=first, old=old, new=new)


@pytest.fixture
def world(memory):
    return populate(memory)
