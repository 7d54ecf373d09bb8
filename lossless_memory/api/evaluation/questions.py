"""Reading labelled questions, from mappings or from the rows of a table."""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Protocol, TypeAlias, runtime_checkable

import attrs

from lossless_memory.errors import InvalidInput
from lossless_memory.history.index import ConversationIndex
from lossless_memory.journal.journal import Journal
from lossless_memory.messages.content import well_formed
from lossless_memory.text import times, validation

_IN_A_CELL = re.compile(r"""[^,;|'"\[\]()]+""")  # As in `3, 4` or `['a', 'b']`.


@runtime_checkable
class Table(Protocol):
    """A pandas `DataFrame`."""

    def to_dict(self, orient: Any) -> Any: ...


Questions: TypeAlias = Iterable[Mapping[str, Any]] | Table


@attrs.frozen(kw_only=True)
class Question:
    text: str
    evidence: Mapping[str, frozenset[str]]
    """Each id as it was given, with the records that it names."""
    kind: str
    answer: str | None
    asked_at: datetime | None


class KnownIds:
    """The ids that may name evidence: a record's own, or the one that a message came with."""

    def __init__(self, journals: Iterable[Journal]) -> None:
        self._records: defaultdict[str, set[str]] = defaultdict(set)
        for journal in journals:
            with journal.read() as view:
                for id in filter(view.__contains__, view.ids):
                    self._records[id].add(id)
                conversations = view.project(ConversationIndex)
                for name in conversations:
                    for ref in conversations.history(name).refs:
                        if ref.external_id is not None and ref.id in view:
                            self._records[ref.external_id].add(ref.id)

    def resolve(self, evidence: object, what: str) -> dict[str, frozenset[str]]:
        """Map each id to its records. A text that is no id is read as a list of them."""
        if isinstance(evidence, str):
            ids = [evidence] if evidence in self._records else self._listed(evidence)
        elif isinstance(evidence, Iterable):
            ids = [_as_text(id) for id in evidence]
        else:
            ids = [] if evidence is None else [_as_text(evidence)]
        if not ids:
            raise InvalidInput(
                f"{what} has no evidence. Give the ids of the records that answer it."
            )
        for id in ids:
            if id not in self._records:
                raise InvalidInput(
                    f"{what} names the evidence {validation.brief(id)}, which this memory does "
                    "not hold. Give a record's id, or the id that a message was stored with."
                )
        return {id: frozenset(self._records[id]) for id in ids}

    def _listed(self, cell: str) -> list[str]:
        """Return the ids in a cell. Spaces separate them too, unless they are part of one."""
        ids = []
        for item in map(str.strip, _IN_A_CELL.findall(cell)):
            ids += [item] if item in self._records else item.split()
        return ids


def read(questions: Questions, known: KnownIds) -> list[Question]:
    """Check every question, so that a mistake shows before any of them is asked."""
    rows = questions.to_dict("records") if isinstance(questions, Table) else questions
    if isinstance(rows, str | Mapping) or not isinstance(rows, Iterable):
        raise InvalidInput(
            f"questions must be a list of dicts or a DataFrame, not {validation.brief(questions)}."
        )
    checked = [_question(row, known, f"questions[{n}]") for n, row in enumerate(rows)]
    if not checked:
        raise InvalidInput("There are no questions. Pass at least one.")
    return checked


def _question(row: object, known: KnownIds, what: str) -> Question:
    if not isinstance(row, Mapping):
        raise InvalidInput(f"{what} must be a mapping with a question and its evidence ids.")
    given = {name: value for name, value in row.items() if not _is_empty_cell(value)}
    return Question(
        text=well_formed(validation.text(given.get("question"), f"{what}.question")),
        evidence=known.resolve(given.get("evidence"), what),
        kind=well_formed(str(given.get("kind", "all"))),
        answer=_as_text(given["answer"]) if "answer" in given else None,
        asked_at=times.optional_utc(given.get("asked_at"), f"{what}.asked_at"),
    )


def _is_empty_cell(value: object) -> bool:
    if isinstance(value, float):
        return math.isnan(value)
    if isinstance(value, datetime):
        return value != value  # pandas' NaT is a datetime that equals nothing.
    return value is None or (isinstance(value, str) and not value.strip())


def _as_text(value: object) -> str:
    """pandas makes floats of the whole numbers in a column that has an empty cell."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return str(value)
