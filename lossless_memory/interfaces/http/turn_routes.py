"""The routes for an agent's whole turn: messages, sync, context, profile and forget."""

from datetime import datetime
from typing import Annotated, Any, Self

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field, StrictBool, StrictInt

from lossless_memory import Conflict, InvalidInput, Message
from lossless_memory.adapter import Json, formats, validation
from lossless_memory.interfaces.http import failures
from lossless_memory.interfaces.http.routes import ScopedMemory
from lossless_memory.interfaces.http.schemas import Found, StrictModel, Strings, respond

reading = APIRouter(prefix="/v1")
writing = APIRouter(prefix="/v1")

_CONVERSATION = "/conversations/{conversation:path}"  # An id may hold slashes.


class NewMessages(StrictModel):
    messages: list[Json] = Field(description="In a provider's shape, with `id` and `at` if known.")
    continues: str | None = Field(None, description="The conversation that this one carries on.")


class HostHistory(StrictModel):
    history: list[Json] = Field(description="All the messages that the host holds.")
    boundary: str | None = Field(None, description="rewind or compression, if it stops early.")


class ContextOptions(StrictModel):
    budget: StrictInt = Field(description="The most tokens that the request may take.")
    query: str | StrictBool | None = Field(None, description="What to recall; true reads the chat.")
    format: str = Field("openai", description=f"One of: {', '.join(formats.JSON_FORMATS)}.")
    system: str | None = Field(None, description="A prompt for this request alone.")
    profile: StrictBool | StrictInt = Field(False, description="true, or a number of tokens.")
    recall: Json | None = Field(None, description="Arguments for the recall, such as k.")
    compact: StrictBool = Field(True, description="Whether to wait for a model's summaries.")
    timezone: str | None = Field(None, description="The user's, such as America/Chicago.")
    dry_run: StrictBool = Field(False, description="Store nothing, and call no model.")


class ForgetTarget(StrictModel):
    """Give one of ids, conversation, before and all."""

    ids: Strings = Field([])
    conversation: str | None = None
    before: str | None = Field(None, description="Erase what is older than this time.")
    all: StrictBool = Field(False, description="Erase the whole scope.")
    echoes: StrictBool = Field(False, description="With ids: erase their likely echoes too.")
    dry_run: StrictBool = False


class _MessagePage(StrictModel):
    active: bool = Field(False, description="Leave out the turns that were edited away.")
    limit: int = Field(200, ge=1, le=10_000)
    offset: int = Field(0, ge=0)


class _ProfileLimits(StrictModel):
    budget: int | None = None


class StoredMessage(BaseModel):
    id: str
    at: datetime
    external_id: str | None
    raw: Json = Field(description="The message exactly as it was given.")


class StoredMessages(BaseModel):
    messages: list[StoredMessage]
    next_offset: int | None = Field(None, description="The offset of the next page, if any.")

    @classmethod
    def of(cls, messages: list[Message], **extra: Any) -> Self:
        stored = [StoredMessage.model_validate(each, from_attributes=True) for each in messages]
        return cls(messages=stored, **extra)


class AddedMessages(StoredMessages):
    forgotten: int = Field(description="How many were passed over, as replays of forgotten ones.")


class ConversationIds(BaseModel):
    conversations: list[str]


class ModelRequest(BaseModel):
    """Send `messages` to the model, and `system` too if it is not null."""

    messages: list[Json]
    system: str | None
    tokens: int
    recalled: list[Found]
    attempted: dict[str, str]
    errors: dict[str, str]


class ProfileLine(BaseModel):
    id: str
    text: str
    kind: str
    at: datetime
    sources: list[str]
    speaker: str | None
    scope: str


class ProfileLines(BaseModel):
    entries: list[ProfileLine]


class ForgetReceipt(BaseModel):
    ids: list[str]
    counts: dict[str, int]
    dry_run: bool
    out_of_reach: list[str]
    echoes: list[str]
    related: list[str]


@reading.get("/conversations", response_model=ConversationIds)
def list_conversations(memory: ScopedMemory) -> Response:
    """List the conversations' ids, oldest first."""
    return respond(ConversationIds(conversations=memory.conversations()))


@reading.get(f"{_CONVERSATION}/messages", response_model=StoredMessages)
def list_messages(
    memory: ScopedMemory, conversation: str, page: Annotated[_MessagePage, Query()]
) -> Response:
    """List a conversation's original messages, in order."""
    chat = memory.conversation(conversation)
    messages = chat.messages(active=page.active, limit=page.limit + 1, offset=page.offset)
    more = page.offset + page.limit if len(messages) > page.limit else None
    return respond(StoredMessages.of(messages[: page.limit], next_offset=more))


@writing.post(f"{_CONVERSATION}/messages", response_model=AddedMessages, status_code=201)
def add_messages(memory: ScopedMemory, conversation: str, new: NewMessages) -> Response:
    """Store messages, all or none. A message with an `id` is stored once, so a retry is safe."""
    chat = memory.conversation(conversation, continues=new.continues)
    stored = chat.extend(new.messages)
    if new.messages and not stored:
        raise Conflict(
            "These messages were forgotten, and stay so. To store them again, give them new ids."
        )
    return respond(AddedMessages.of(stored, forgotten=len(new.messages) - len(stored)), 201)


@writing.post(f"{_CONVERSATION}/sync", response_model=StoredMessages)
def sync(memory: ScopedMemory, conversation: str, host: HostHistory) -> Response:
    """Take the host's whole history, and return the messages in it that are new."""
    return respond(StoredMessages.of(memory.conversation(conversation).sync(**dict(host))))


@reading.post(f"{_CONVERSATION}/context", response_model=ModelRequest)
def context(
    request: Request, memory: ScopedMemory, conversation: str, options: ContextOptions
) -> Response:
    """Return a request that fits the budget. It may store summaries, unless it is a dry run."""
    if request.state.read_only and not options.dry_run:
        remedy = 'Ask for a dry run, with "dry_run": true.'
        return failures.failure(403, f"A context may write, and this access is read-only. {remedy}")
    validation.choice(options.format, "format", formats.JSON_FORMATS)
    fitted = memory.conversation(conversation).context(**dict(options))
    fields: dict[str, Any] = {name: getattr(fitted, name) for name in ModelRequest.model_fields}
    fields["recalled"] = list(map(Found.of_hit, fitted.recalled))
    fields["errors"] = failures.for_client(fitted.errors)
    return respond(ModelRequest(**fields))


@reading.get("/profile", response_model=ProfileLines)
def profile(memory: ScopedMemory, limits: Annotated[_ProfileLimits, Query()]) -> Response:
    """Return what holds about the user, within a budget of tokens if one is given."""
    entries = {"entries": memory.profile(budget=limits.budget)}
    return respond(ProfileLines.model_validate(entries, from_attributes=True))


@writing.post("/forget", response_model=ForgetReceipt)
def forget(memory: ScopedMemory, target: ForgetTarget) -> Response:
    """Erase records for good, with all that derives from them."""
    given = [bool(target.ids), target.conversation is not None, target.before is not None]
    if [*given, target.all].count(True) != 1:
        raise InvalidInput("Name what to forget: either ids, conversation, before or all.")
    if target.echoes and not target.ids:
        raise InvalidInput("echoes goes with ids. Name the records, or leave it out.")
    if target.conversation is not None:
        receipt = memory.conversation(target.conversation).forget(dry_run=target.dry_run)
    elif target.all:
        receipt = memory.forget_scope(dry_run=target.dry_run)
    else:
        receipt = memory.forget(
            *target.ids, before=target.before, echoes=target.echoes, dry_run=target.dry_run
        )
    return respond(ForgetReceipt.model_validate(receipt, from_attributes=True))
