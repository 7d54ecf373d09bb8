"""Commands that list conversations, and fit them to a budget."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import attrs
import click

from lossless_memory import Compaction, Context, Conversation, Summary
from lossless_memory.adapter import formats, readable
from lossless_memory.interfaces.cli import options, terminal
from lossless_memory.interfaces.cli.app import command
from lossless_memory.interfaces.cli.lookup import pick_conversation
from lossless_memory.interfaces.cli.session import Session
from lossless_memory.interfaces.cli.terminal import count, hint, say, when

_budget = click.option("-b", "--budget", default=8_000, show_default=True, help="In tokens.")


@attrs.frozen
class _Overview:
    id: str
    messages: int
    first_at: datetime | None
    last_at: datetime | None
    opening: str


@command("Conversations")
def conversations(session: Session) -> None:
    """List the conversations, oldest first."""
    memories = session.open_each()
    chats = [memory.conversation(name) for memory in memories for name in memory.conversations()]
    session.answer(list(map(_overview, chats)), _show_overviews)
    if not chats:
        hint("No conversations in this scope. `import` adds some, and `scopes` lists any others.")


def _overview(chat: Conversation) -> _Overview:
    messages = chat.messages()
    moments = [message.at for message in messages]
    in_users_place = [message for message in messages if message.role == "user"]
    prompts = (each for each in in_users_place if each.metadata.get("origin") != "meta")
    opening = next((prompt.text for prompt in prompts), "")
    span = min(moments, default=None), max(moments, default=None)
    return _Overview(chat.id, len(messages), *span, terminal.one_line(opening, 100))


def _show_overviews(chats: Sequence[_Overview]) -> None:
    rows = [((chat.id, "cyan"), chat.messages, when(chat.last_at), chat.opening) for chat in chats]
    terminal.table(("conversation", "messages", "last", "opening"), rows, clip=True)


@command("Conversations")
@options.which_conversation
@_budget
@click.option("-q", "--query", help="Bring back the originals and notes that match this.")
@click.option("--format", type=click.Choice(formats.JSON_FORMATS), default="openai")
@click.option("--compact/--no-compact", default=True, help="Whether to wait for a model.")
def context(
    session: Session, name: str | None, conversation: str | None, budget: int, **how: Any
) -> None:
    """Show what a model would be sent, within a budget.

    Older turns are summarized if they must be. With --json, `messages` is ready to send.
    """
    chat = _named(session, name, conversation)
    with terminal.progress("Fitting the context"):
        fitted = chat.context(budget, **how)
    session.answer(fitted, lambda _: _show_context(fitted, budget))
    terminal.warn_of(fitted.errors)


def _named(session: Session, argument: str | None, option: str | None) -> Conversation:
    if argument and option and argument != option:
        raise click.UsageError("Two conversations are named. Drop the argument or --conversation.")
    return pick_conversation(session.open_each(), option or argument)


def _show_context(fitted: Context, budget: int) -> None:
    system = [{"role": "system", "content": fitted.system}] if fitted.system else []
    for message in [*system, *fitted.messages]:
        name = f" {terminal.one_line(message['name'], 60)}" if message.get("name") else ""
        say((formats.role(message), "bold"), name)
        say(readable(message), indent=2)
        say()
    summaries = [item for item in fitted.items if isinstance(item, Summary)]
    parts = [f"{count(len(fitted.items) - len(summaries), 'message')} as said"]
    if summaries:
        covered = sum(summary.messages for summary in summaries)
        parts.append(f"{covered:,} in {count(len(summaries), 'summary')}")
    extras = {"recalled": fitted.recalled, "with parts left out": fitted.omitted}
    parts += [f"{len(items):,} {label}" for label, items in extras.items() if items]
    hint(f"{fitted.tokens:,} of {budget:,} tokens: {', '.join(parts)}.")


@command("Conversations")
@options.which_conversation
@_budget
@click.option("--focus", metavar="TOPIC", help="A topic for the summaries to favour.")
def compact(
    session: Session, name: str | None, conversation: str | None, budget: int, focus: str | None
) -> None:
    """Summarize older turns now, so that contexts need not wait."""
    chat = _named(session, name, conversation)
    with terminal.progress("Summarizing"):
        done = chat.compact(budget, focus=focus)
    session.answer(done, _show_compaction)
    terminal.warn_of(done.errors)


def _show_compaction(done: Compaction) -> None:
    if not done.summaries:
        say(f"Nothing to summarize: the history takes {count(done.tokens_after, 'token')}.")
        return
    models = ", ".join(dict.fromkeys(summary.model for summary in done.summaries))
    say(
        f"Wrote {count(len(done.summaries), 'summary')} ({models}). The history went from "
        f"{done.tokens_before:,} to {done.tokens_after:,} tokens, and every original is kept."
    )
