"""Every entity of a scope, folded from its records the first time that one is asked for."""

from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import attrs

from lossless_memory.entities.rule_extraction import (
    Evidence,
    Found,
    key_of,
    lower_case_words,
    names_of,
)
from lossless_memory.journal.view import View
from lossless_memory.records.base import Record
from lossless_memory.records.conversation import Message
from lossless_memory.records.notes import Extraction, Note, Relation
from lossless_memory.records.synthesis import Source

# Summaries and syntheses only repeat what these say, and would count it twice.
READ = (Message.type, Note.type, Source.type)


class ModelEntities:
    """What models said of entities, by key. It is small, so recall can afford to fold it."""

    types = (Extraction.type,)

    def __init__(self) -> None:
        self.read: set[str] = set()
        self.names: dict[str, str] = {}
        self.kinds: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.aliases: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.mentions: defaultdict[str, list[str]] = defaultdict(list)
        self.relations: defaultdict[str, list[Relation]] = defaultdict(list)
        self._owners: defaultdict[str, set[str]] = defaultdict(set)

    def apply(self, seq: int, record: Record) -> None:
        if not isinstance(record, Extraction):
            return
        self.read.update(record.sources)
        for named in record.entities:
            key = key_of(named.name)
            self.names.setdefault(key, named.name)
            self.kinds[key][named.type] += 1
            self.mentions[key] += named.mentions
            for alias in named.aliases:
                self.aliases[key].setdefault(key_of(alias), alias)
                self._owners[key_of(alias)].add(key)
        for relation in record.relations:
            for end in (relation.subject, relation.object):
                self.relations[key_of(end)].append(relation)

    def resolve(self, key: str) -> str:
        """Follow aliases to an entity's own key. An alias that two entities claim stays apart."""
        path = [key]
        while len(owners := self._owners.get(path[-1], set())) == 1:
            (owner,) = owners
            if owner in path:  # Each was given as the other's alias: the longest name wins.
                return max(path[path.index(owner) :], key=lambda each: (len(each), each))
            path.append(owner)
        return path[-1]

    def spellings(self, key: str) -> list[str]:
        """Return the keys that resolve to this one, itself first."""
        found = [key]
        for each in found:
            aliases = self.aliases.get(each, ())
            found += [a for a in aliases if a not in found and self.resolve(a) == key]
        return found

    def relations_of(self, key: str) -> Iterator[tuple[str, str, Relation]]:
        """Return an entity's relations, each after the keys of its subject and its object."""
        for relation in (r for each in self.spellings(key) for r in self.relations.get(each, ())):
            subject, object = (self.resolve(key_of(x)) for x in (relation.subject, relation.object))
            if subject != object:
                yield subject, object, relation


@attrs.define
class _Spotted:
    """One key's surest spelling, the records that hold it, and those that are sure of it."""

    key: str
    best: Found
    seqs: "array[int]" = attrs.field(factory=lambda: array("q"))
    sure: "array[int]" = attrs.field(factory=lambda: array("q"))
    as_name: int = 0


class _Spottings:
    """What rules found in the records, by key."""

    types = READ

    def __init__(self) -> None:
        self.by_key: dict[str, _Spotted] = {}
        self.by_seq: dict[int, tuple[tuple[_Spotted, Evidence], ...]] = {}
        self._lower_case: Counter[str] = Counter()

    def apply(self, seq: int, record: Record) -> None:
        self._lower_case.update(lower_case_words(record))
        here = []
        for key, found in names_of(record).items():
            spotted = self.by_key.get(key) or self.by_key.setdefault(key, _Spotted(key, found))
            if found.type == "speaker" or found.evidence > spotted.best.evidence:
                spotted.best = found
            spotted.seqs.append(seq)
            spotted.as_name += found.evidence > Evidence.NONE
            if found.evidence is Evidence.SURE:
                spotted.sure.append(seq)
            here.append((spotted, found.evidence))
        if len(here) > 1:
            self.by_seq[seq] = tuple(here)

    def mentions(self, key: str) -> Sequence[int]:
        spotted = self.by_key.get(key)
        if spotted is None:
            return ()
        return spotted.sure if self.doubts(spotted) else spotted.seqs

    def doubts(self, spotted: _Spotted) -> bool:
        """Tell whether the scope writes this first word more often in lower case than as a name.

        Then its capital proves nothing where any word would have one: "Review the draft".
        """
        first = spotted.best.name.partition(" ")[0].lower()
        return not spotted.as_name or self._lower_case[first] > spotted.as_name


class EntityIndex:
    """What rules found and what models said, as one. Use it only while the view is held."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._spottings = view.project(_Spottings)
        self.described = view.project(ModelEntities)

    def __iter__(self) -> Iterator[str]:
        spotted = filter(self._spottings.mentions, self._spottings.by_key)
        return iter(dict.fromkeys(map(self.described.resolve, (*spotted, *self.described.names))))

    def name(self, key: str) -> str:
        return self.described.names.get(key) or self._spottings.by_key[key].best.name

    def type(self, key: str) -> str:
        """Return an entity's type, or "" if there is no such entity."""
        if kinds := self.described.kinds.get(key):
            return kinds.most_common(1)[0][0]
        return self._spottings.by_key[key].best.type if self._spottings.mentions(key) else ""

    def speaks(self, key: str) -> bool:
        spotted = filter(None, map(self._spottings.by_key.get, self.described.spellings(key)))
        return any(each.best.type == "speaker" for each in spotted)

    def aliases(self, key: str) -> dict[str, str]:
        """Return an entity's other names, by their keys."""
        given = (self.described.aliases.get(each, {}) for each in self.described.spellings(key))
        return {alias: name for each in given for alias, name in each.items() if alias != key}

    def mentions(self, key: str) -> set[int]:
        seqs: set[int] = set()
        for each in self.described.spellings(key):
            seqs.update(map(self._view.seq, self.described.mentions.get(each, ())))
            seqs.update(self._spottings.mentions(each))
        return seqs

    def beside(self, seqs: Iterable[int]) -> Iterator[tuple[str, int]]:
        """Return the entities that rules found in these records, where there are several."""
        for seq in seqs:
            for spotted, evidence in self._spottings.by_seq.get(seq, ()):
                key = self.described.resolve(spotted.key)
                known = evidence is Evidence.SURE or key in self.described.names
                if known or not self._spottings.doubts(spotted):
                    yield key, seq
