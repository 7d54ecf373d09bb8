"""Small transcripts in each format."""

import json

from tests.support import assistant, user

CHAT = [
    user("I moved to Lisbon.", id="1", name="Zoë", at="2024-01-19T14:30:00Z"),
    assistant("Welcome\u2028to 葡萄牙 🎉", id="2", at="2024-01-19T14:31:00Z"),
    user("a\x00b\ud83d", id="3", at="2024-01-20T09:00:00Z", mood={"Role": "Calm"}),
]


def jsonl(values):
    """One value a line, with only what UTF-8 cannot hold escaped."""
    text = "".join(json.dumps(value, ensure_ascii=False) + "\n" for value in values)
    return text.encode("utf-8", "backslashreplace").decode()


def write(path, values):
    path.parent.mkdir(exist_ok=True)
    path.write_text(jsonl(values), encoding="utf-8")
    return path


def event(uuid, message, **fields):
    stamp = {"sessionId": "s", "uuid": uuid, "timestamp": "2026-02-11T20:36:45.618Z"}
    return {"type": message["role"], "message": message, **stamp, **fields}


def node(parent, role, text, **fields):
    content = {"content_type": "text", "parts": [text]}
    return {"parent": parent, "message": {"author": {"role": role}, "content": content, **fields}}


def chatgpt(current="b2", **more):
    """A chat whose first answer was regenerated."""
    mapping = {
        "root": {"parent": None, "message": None},
        "hidden": node("root", "system", ""),
        "q": node("hidden", "user", "Name a city.", create_time=1705674660.5),
        "a1": node("q", "assistant", "Lisbon."),
        "a2": node("q", "assistant", "Porto."),
        "b2": node("a2", "user", "Thanks."),
        **more,
    }
    head = {"id": "65aa8788-0000-8000-b000-0000c0ffee42", "title": "Cities"}
    return {**head, "create_time": 1705674600.0, "mapping": mapping, "current_node": current}
