import pytest

from lossless_memory import InvalidInput, Memory
from tests.support import chatter, user


def test_forget_before_erases_what_is_older_and_all_that_derives_from_it(url):
    with Memory.open(url, embedder=None) as memory:
        chat, neighbour = memory.conversation("chat"), memory.scope("other")
        old = chat.extend([message | {"at": "2023-06-01"} for message in chatter(30)])
        summary = chat.context(400).items[0]
        kept = chat.append(user("On the stroke of midnight.", at="2024-01-01"))
        derived = memory.remember("New, but from an old message.", sources=[old[0].id])
        stale, fresh = memory.remember("Old note.", at="2022-01-01"), memory.remember("New note.")
        memory.supersede(stale.id, fresh.id)
        neighbour.remember("Old, in another scope.", at="2022-01-01")

        plan = memory.forget(before="2024-01-01", dry_run=True)
        assert {summary.id, derived.id, stale.id, *(message.id for message in old)} <= set(plan.ids)
        assert len(chat.messages()) == 31
        assert memory.forget(before="2024-01-01").ids == plan.ids
        assert (chat.messages(), memory.notes(include_retired=True)) == ([kept], [fresh])
        assert "order" not in str(chat.context(400, query="order").messages)
        assert len(neighbour.notes()) == 1
        assert memory.forget(before="2024-01-01").ids == ()
        assert memory.doctor().ok


def test_a_bad_time_or_ids_beside_it_erase_nothing(memory):
    note = memory.remember("Kept.", at="2020-01-01")
    for ids, before in [((), "03/04/2024"), ((), ""), ((note.id,), "2024-01-01")]:
        with pytest.raises(InvalidInput):
            memory.forget(*ids, before=before)
    assert memory.notes() == [note]
