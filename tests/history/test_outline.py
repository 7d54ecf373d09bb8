from datetime import date

from tests.support import assistant, chatter, user


def test_an_outline_names_the_messages_the_branch_and_the_summaries(memory, chat):
    chat.sync([user("Hello"), assistant("Regenerated later")])
    chat.sync([user("Hello"), *chatter(60, 1)])
    memory.forget(chat.messages()[-1].id)
    summaries = [item.id for item in chat.context(400).items if item.type == "summary"]
    outline = chat.outline()
    assert list(outline.messages) == [message.id for message in chat.messages()]
    assert list(outline.active) == [message.id for message in chat.messages(active=True)]
    assert list(outline.summaries) == summaries != []


def test_activity_is_counted_by_day_without_what_was_forgotten(memory, chat):
    days = ["2024-03-05T00:00", "2024-03-04T23:59", "2024-03-05T09:00", "2024-03-09T09:00"]
    stored = chat.extend(user("Hello", at=day) for day in days)
    memory.remember("A note", at="2024-03-05")
    memory.forget(stored[-1].id)
    assert list(memory.activity_by_day().items()) == [(date(2024, 3, 4), 1), (date(2024, 3, 5), 3)]


def test_conversations_say_what_they_continue_and_sort_by_their_last_message(memory):
    for name, day in [("a", "2024-03-01"), ("b", "2024-01-01"), ("c", "2024-02-01")]:
        memory.conversation(name).append({"role": "user", "content": name, "at": day})
    assert memory.conversation("d", continues="b").outline().continues == "b"
    assert memory.conversations(by_activity=True) == ["a", "c", "d", "b"]
