"""A LangGraph store whose items are notes: a new value supersedes the old, which is kept."""

import heapq
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any

from lossless_memory import AsyncMemory, Memory, MemoryThreads, Note
from lossless_memory.adapter import validation
from lossless_memory.errors import InvalidInput, require

require("langgraph.store.base", extra="langgraph")

from langgraph.store.base import (  # noqa: E402
    BaseStore,
    GetOp,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    get_text_at_path,
    validate_op_namespace,
)

__all__ = ["LosslessStore"]

_KIND = "item"
_FIRST_HITS = 100
_EQUALITIES = {"$eq": operator.eq, "$ne": operator.ne}
_ORDERS = {"$gt": operator.gt, "$gte": operator.ge, "$lt": operator.lt, "$lte": operator.le}


class LosslessStore(BaseStore):
    """Long-term memory for a graph: `builder.compile(store=LosslessStore(memory))`.

    A search's `query` is ranked by `memory.recall`, so there is no index to configure.
    With `scope_from=("users", "*")`, what is under `("users", "ann")` goes to the scope "ann".
    """

    def __init__(self, memory: Memory | AsyncMemory, *, scope_from: Sequence[str] = ()) -> None:
        self._threads = MemoryThreads(memory)
        self._memory = self._threads.memory
        self._pattern = tuple(scope_from)
        if self._pattern and (self._pattern[-1] != "*" or self._pattern.count("*") > 1):
            raise InvalidInput(
                'scope_from must be the start of a namespace with one "*", at its end, for the '
                f'name of the scope, such as ("users", "*"). It is {validation.brief(scope_from)}.'
            )

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """Answer the reads from before the batch, then write the last value given for each key."""
        checked = [_checked(op) for op in ops]
        results = [self._read(op) for op in checked]
        puts = {(op.namespace, op.key): op for op in checked if isinstance(op, PutOp)}
        for put in puts.values():
            self._write(put)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await self._threads.run(self.batch, ops)

    def _read(self, op: Op) -> Result:
        if isinstance(op, GetOp):
            held = self._current(op)
            return Item(**_fields(held[-1])) if held else None
        if isinstance(op, SearchOp):
            return self._search(op)[op.offset : op.offset + op.limit]
        if isinstance(op, ListNamespacesOp):
            used = {_namespace(note) for note in self._under(())}
            found = (
                n for n in used if all(_namespace_matches(n, c) for c in op.match_conditions or ())
            )
            return sorted({n[: op.max_depth] for n in found})[op.offset : op.offset + op.limit]
        return None

    def _scope_of(self, namespace: Sequence[str]) -> str | None:
        """Return the name of a user's scope, or None for the memory's own."""
        depth = len(self._pattern)
        if not depth or len(namespace) < depth:
            return None
        return namespace[depth - 1] if tuple(namespace[: depth - 1]) == self._pattern[:-1] else None

    def _memory_of(self, namespace: Sequence[str]) -> Memory:
        scope = self._scope_of(namespace)
        return self._memory if scope is None else self._memory.scope(scope)

    def _memories_under(self, prefix: Sequence[str]) -> list[tuple[str | None, Memory]]:
        """Return the scopes that can hold items under a prefix. A short one spans all users."""
        spans = len(prefix) < len(self._pattern) and tuple(prefix) == self._pattern[: len(prefix)]
        memories = [(self._scope_of(prefix), self._memory_of(prefix))]
        if spans:
            memories += [(name, self._memory.scope(name)) for name in self._memory.scopes()]
        return memories

    def _current(self, op: GetOp | PutOp) -> Sequence[Note]:
        """Return a key's notes. `Memory.restore` can make them several, and the last one counts."""
        return _items(self._memory_of(op.namespace), key=_key(op))

    def _under(self, prefix: Sequence[str]) -> Iterable[Note]:
        return {
            note.key: note
            for scope, memory in self._memories_under(prefix)
            for note in _items(memory, key_prefix=_path(prefix))
            if self._scope_of(_namespace(note)) == scope
        }.values()

    def _write(self, op: PutOp) -> None:
        held, memory = self._current(op), self._memory_of(op.namespace)
        if op.value is None:
            for note in held:
                memory.supersede(note.id)
            return
        text = _text(op)
        memory.remember(
            text or "/".join([*op.namespace, op.key]) + ":",
            kind=_KIND,
            key=_key(op),
            # Recall filters by tag before it cuts to k, so each prefix of the namespace is one.
            tags=[_path(op.namespace[:n]) for n in range(len(op.namespace) + 1)],
            metadata={
                "namespace": op.namespace,
                "key": op.key,
                "value": op.value,
                "indexed": bool(text),
                "created_at": _created(held[-1]).isoformat() if held else None,
            },
        )

    def _search(self, op: SearchOp) -> list[SearchItem]:
        """Return the items through the requested page: recall's hits, then the rest, unscored."""
        wanted = op.offset + op.limit
        found: dict[str | None, SearchItem] = {}
        if not wanted:
            return []
        for note, score in self._candidates(op):
            if note.key not in found and _fields_match(note.metadata["value"], op.filter or {}):
                found[note.key] = SearchItem(**_fields(note), score=score)
                if len(found) == wanted:
                    break
        return list(found.values())

    def _candidates(self, op: SearchOp) -> Iterator[tuple[Note, float | None]]:
        if op.query and op.query.strip():
            path, memories = _path(op.namespace_prefix), self._memories_under(op.namespace_prefix)
            rankings = [self._ranked(op.query, path, *each) for each in memories]
            yield from heapq.merge(*rankings, key=lambda found: -found[1])
        grouped: dict[tuple[str, ...], list[Note]] = {}
        for note in sorted(self._under(op.namespace_prefix), key=_created):
            grouped.setdefault(_namespace(note), []).append(note)
        yield from ((note, None) for group in grouped.values() for note in group)

    def _ranked(
        self, query: str, path: str, scope: str | None, memory: Memory
    ) -> Iterator[tuple[Note, float]]:
        # Scores can depend on k, so it never follows the page: all pages come from one ranking.
        for k in (_FIRST_HITS, validation.MAX_K):
            hits = memory.recall(query, k=k, kinds=_KIND, tags=path)
            for hit in hits:
                note = hit.record
                if not isinstance(note, Note) or not note.metadata.get("indexed"):
                    continue
                if self._scope_of(_namespace(note)) == scope:
                    yield note, hit.score
            if len(hits) < k:
                return


def _checked(op: Op) -> Op:
    """Refuse a bad operation before any of its batch is written."""
    if not isinstance(op, GetOp | SearchOp | PutOp | ListNamespacesOp):
        raise InvalidInput(f"{validation.brief(op)} is no store operation. Pass LangGraph's own.")
    validate_op_namespace(op)
    if isinstance(op, SearchOp | ListNamespacesOp):
        validation.integer(op.limit, "limit", least=0)
        validation.integer(op.offset, "offset", least=0)
    if not isinstance(op, PutOp) or op.value is None:
        return op
    if not isinstance(op.value, Mapping):
        raise InvalidInput(f"An item's value must be a dict, not {validation.brief(op.value)}.")
    return op._replace(value=validation.json_value(op.value, "value"))


def _items(memory: Memory, **filters: Any) -> list[Note]:
    """Return the notes that hold a value. A model may have saved another under an item's key."""
    return [note for note in memory.notes(kinds=_KIND, **filters) if "namespace" in note.metadata]


def _path(namespace: Sequence[str]) -> str:
    # LangGraph allows no empty label and no dot in one, so this is never ambiguous.
    return "".join(f"{label}." for label in ("langgraph", *namespace))


def _key(op: GetOp | PutOp) -> str:
    return f"{_path(op.namespace)}.{op.key}"


def _namespace(note: Note) -> tuple[str, ...]:
    return tuple(note.metadata["namespace"])


def _created(note: Note) -> datetime:
    first = note.metadata["created_at"]
    return datetime.fromisoformat(first) if first else note.at


def _fields(note: Note) -> dict[str, Any]:
    return {
        "namespace": _namespace(note),
        "key": note.metadata["key"],
        "value": note.metadata["value"],
        "created_at": _created(note),
        "updated_at": note.at,
    }


def _text(op: PutOp) -> str:
    """Return the words by which an item is found."""
    if op.index is None:
        return "\n".join(_lines(op.value, "")).strip()
    texts = (text for path in op.index or () for text in get_text_at_path(op.value, path))
    return "\n".join(texts).strip()


def _lines(value: object, label: str) -> Iterator[str]:
    if isinstance(value, Mapping):
        for key, inner in value.items():
            yield from _lines(inner, f"{label}{key}: ")
    elif isinstance(value, list):
        for inner in value:
            yield from _lines(inner, label)
    elif value is not None:
        yield f"{label}{value}"


def _namespace_matches(namespace: tuple[str, ...], condition: MatchCondition) -> bool:
    side = validation.choice(condition.match_type, "match type", ("prefix", "suffix"))
    step = 1 if side == "prefix" else -1
    pairs = zip(condition.path[::step], namespace[::step], strict=False)
    return len(namespace) >= len(condition.path) and all(a in ("*", b) for a, b in pairs)


def _fields_match(value: Mapping[str, Any], fields: Mapping[str, Any]) -> bool:
    return all(_matches(_field(value, name), wanted) for name, wanted in fields.items())


def _field(value: Mapping[str, Any], name: str) -> Any:
    """Return the field of this name, or else the nested one that a name such as "a.b" leads to."""
    if name in value or "." not in name:
        return value.get(name)
    inner: Any = value
    for key in name.split("."):
        inner = inner.get(key) if isinstance(inner, dict) else None
    return inner


def _matches(value: Any, wanted: Any) -> bool:
    if isinstance(wanted, Mapping):
        if any(key.startswith("$") for key in wanted):
            return all(_compares(value, name, bound) for name, bound in wanted.items())
        return isinstance(value, dict) and _fields_match(value, wanted)
    if isinstance(wanted, list | tuple):
        alike = isinstance(value, list) and len(value) == len(wanted)
        return alike and all(map(_matches, value, wanted))
    return bool(value == wanted)


def _compares(value: Any, name: str, bound: Any) -> bool:
    if validation.choice(name, "filter operator", [*_EQUALITIES, *_ORDERS]) in _EQUALITIES:
        return bool(_EQUALITIES[name](value, bound))
    try:
        return bool(_ORDERS[name](float(value), float(bound)))
    except (TypeError, ValueError):  # Texts, such as ISO dates, have an order. The rest has none.
        return isinstance(value, str) and isinstance(bound, str) and _ORDERS[name](value, bound)
