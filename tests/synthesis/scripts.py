"""A scripted model for the jobs of synthesis."""

import json
import re

from lossless_memory import Reply

RECORD = re.compile(r"^\[(\w+)\] (?:\S+ \d\S+ )?([^:]+): (.*)$", re.MULTILINE)


def records(prompt):
    """Return the id, label and text of each record that a prompt shows."""
    return RECORD.findall(prompt.text)


def new_messages(prompt):
    return RECORD.findall(prompt.text.partition('kind="new messages"')[2])


def notes_from_i(prompt):
    shown = [(id, who, text) for id, who, text in new_messages(prompt) if text.startswith("I ")]
    notes = [
        {"text": f"{who} {text[2:]}", "kind": "event", "sources": [id]} for id, who, text in shown
    ]
    return {"notes": notes}


def cite_all(prompt):
    return f"An account [{', '.join(re.findall(r'[a-z]{3,4}_[0-9]{14}', prompt.text)[:3])}]."


def append_entries(prompt):
    old = re.findall(r"^- .*$", prompt.text, re.MULTILINE)
    return "\n".join(["## Profile", *old, *(f"- {text} [{id}]" for id, _, text in records(prompt))])


class Model:
    """Replies by the last word of a prompt's purpose: with text, JSON or a function's result."""

    name = "scripted"

    def __init__(self):
        self.prompts = []
        self.extract, self.review, self.entities = notes_from_i, {}, {"entities": []}
        self.synthesis, self.export, self.summary = cite_all, append_entries, "They talked."

    def __call__(self, prompt):
        self.prompts.append(prompt)
        step = getattr(self, prompt.purpose.split()[-1])
        said = step(prompt) if callable(step) else step
        return Reply(said if isinstance(said, str) else json.dumps(said), "scripted-1")


def contents(folder):
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_text("utf-8") for path in files}
