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


def said(chat, **options):
    return [(message.author, message.text) for message in chat.messages(**options)]


def chain(*messages, start=1, **fields):
    """Claude Code's events with the ids e1, e2..., each the child of the one before."""
    return [
        event(f"e{n}", message, parentUuid=f"e{n - 1}" if n > 1 else None, **fields)
        for n, message in enumerate(messages, start)
    ]


def use(id, name="Bash", **arguments):
    return {"type": "tool_use", "id": id, "name": name, "input": arguments}


def output(id, text):
    return user([{"type": "tool_result", "tool_use_id": id, "content": text}])


def queue(operation, text=None, second=0):
    stamp = {"sessionId": "s", "timestamp": f"2026-02-11T20:37:{second:02}Z"}
    content = {"content": text} if text else {}
    return {"type": "queue-operation", "operation": operation, **stamp, **content}


def codex_log(*turns, cwd="/work/shop"):
    """A Codex rollout of (role, text) pairs and Responses items."""
    meta = {"id": "0199-feedbead", "timestamp": "2026-03-01T09:00:00Z", "cwd": cwd}
    lines = [{"type": "session_meta", "payload": {**meta, "git": {"branch": "main"}}}]
    for n, turn in enumerate(turns):
        item = turn
        if isinstance(turn, tuple):
            kind = "output_text" if turn[0] == "assistant" else "input_text"
            item = {
                "type": "message",
                "role": turn[0],
                "content": [{"type": kind, "text": turn[1]}],
            }
        at = f"2026-03-01T09:{n // 60:02}:{n % 60:02}Z"
        lines.append({"timestamp": at, "type": "response_item", "payload": item})
        lines.append({"timestamp": at, "type": "event_msg", "payload": {"type": "token_count"}})
    return lines


def gemini_log(*turns):
    """A Gemini CLI session of (role, text) pairs, with the ids g0, g1..."""
    lines = [
        {"sessionId": "5e55-10decade", "projectHash": "ab", "startTime": "2026-03-02T09:00:00Z"}
    ]
    for n, (role, text) in enumerate(turns):
        kind, content = ("user", [{"text": text}]) if role == "user" else ("gemini", text)
        at = f"2026-03-02T09:{n // 60:02}:{n % 60:02}Z"
        lines.append({"id": f"g{n}", "timestamp": at, "type": kind, "content": content})
        lines.append({"$set": {"lastUpdated": at}})
    return lines
