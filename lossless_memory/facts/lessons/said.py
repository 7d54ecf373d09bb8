"""What the user and the agent themselves said in a session, and what a prompt is about."""

from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.conversation import Message
from lossless_memory.journal.records.display import keyed
from lossless_memory.journal.records.notes import Note
from lossless_memory.messages import content
from lossless_memory.messages.formats.neutral import Call, Result, Text, part_text
from lossless_memory.text import envelopes, languages
from lossless_memory.text.patterns import lazy_re

_LONGEST_PROMPT = 2_000  # Characters, half from each end.
_ROUTINE = 0.85
_REFUSAL = lazy_re(
    r"(?s)(?:The user doesn't want to proceed with this tool use|Permission for this tool use was"
    r" denied).{0,300}?(?:the user said|reason for the rejection):\s*(.+?)"
    r"\s*(?:\n\nNote: The user's next message.*|<system-reminder>.*)?"
)
_FILE_ARGUMENT = lazy_re(
    r'(?:"(?:file_?path|path|notebook_path)": ?"|\*\*\* (?:Add|Update) File: )'
    r'[^"\n]{0,300}?([\w.-]+\.\w+)(?="|\\n|\n)'
)


def words_of(record: Record) -> str:
    """Return what a person or the main agent said in a record, or a note's text. Else ""."""
    if isinstance(record, Note):
        return keyed(record)
    if not isinstance(record, Message) or record.metadata.get("subagent"):
        return ""
    if record.author == "tool":
        return _typed_in_refusal(record)
    if record.author == "assistant":
        return "\n\n".join(_texts(record)).strip()
    return _prompt(record) if record.author == "user" else ""


def request_by_program(record: Record) -> str:
    """Return the task that a script or another agent set in the user's place. Else "".

    It holds no lesson of the user's, but it says what the agent's next words are about.
    """
    if not isinstance(record, Message) or record.metadata.get("subagent"):
        return ""
    return _prompt(record) if record.metadata.get("origin") in ("script", "delegation") else ""


def files_named_by(message: Message) -> list[str]:
    """Return the names of the files that a message's tool calls read or change."""
    if message.author != "assistant":
        return []
    calls = [part for part in content.parts(message.raw) if isinstance(part, Call)]
    return [name for call in calls for name in _FILE_ARGUMENT.findall(call.arguments)]


def subject_of(prompt: str) -> str:
    """Return a prompt without the sentences that only steer the work, such as "is it pushed?"."""
    from lossless_memory.text.classifier import classifier  # It loads numpy.

    typed, half = envelopes.unwrap(prompt).text, _LONGEST_PROMPT // 2
    ends = typed if len(typed) <= _LONGEST_PROMPT else f"{typed[:half]}\n{typed[-half:]}"
    if languages.guess(ends) != languages.ENGLISH:
        return ends
    [sentences] = classifier("developers").classify([ends])
    return " ".join(each.text for each in sentences if each.chance("routine") < _ROUTINE)


def _texts(message: Message) -> list[str]:
    return [part_text(part) for part in content.parts(message.raw) if isinstance(part, Text)]


def _prompt(message: Message) -> str:
    return envelopes.unwrap("\n".join(_texts(message))).text.strip()


def _typed_in_refusal(message: Message) -> str:
    """Return what the user typed when refusing a call, which Claude Code sends as its result."""
    for part in content.parts(message.raw):
        if isinstance(part, Result) and part.failed:
            refusal = _REFUSAL.fullmatch(part_text(part))
            if refusal:
                return refusal[1]
    return ""
