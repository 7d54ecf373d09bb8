"""Every entity of a scope, collected from its records the first time that one is asked for."""

import json
from array import array
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

import attrs

from lossless_memory.entities.rule_extraction import (
    Evidence,
    Mention,
    key_of,
    lower_case_words,
    names_of,
)
from lossless_memory.journal import saved_segments
from lossless_memory.journal.records import CONTENT_TYPES
from lossless_memory.journal.records.base import Record
from lossless_memory.journal.records.notes import Extraction, Relation
from lossless_memory.journal.view import View
from lossless_memory.protocols import Segment, Store

_PRODUCER = "entities/1"  # A change to the rules needs a new number.
_BLOCK_ROWS = 1_024


class ModelEntities:
    """What models said of entities, by key. It is small, so recall can afford to build it."""

    types = (Extraction.type,)

    def __init__(self) -> None:
        self.read: set[str] = set()
        self.names: dict[str, str] = {}
        self.kinds: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.aliases: defaultdict[str, dict[str, str]] = defaultdict(dict)
        self.mentions: defaultdict[str, list[str]] = defaultdict(list)
        self.relations: defaultdict[str, list[Relation]] = defaultdict(list)
        self._owners: defaultdict[str, set[str]] = defaultdict(set)
        self._by_record: defaultdict[str, list[str]] = defaultdict(list)

    def apply(self, seq: int, record: Record) -> None:
        if not isinstance(record, Extraction):
            return
        self.read.update(record.sources)
        for named in record.entities:
            key = key_of(named.name)
            self.names.setdefault(key, named.name)
            self.kinds[key][named.type] += 1
            self.mentions[key] += named.mentions
            for id in named.mentions:
                self._by_record[id].append(key)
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

    def named_in(self, id: str) -> Iterator[str]:
        return map(self.resolve, self._by_record.get(id, ()))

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
class _RuleEntity:
    """One name: its best spelling, the records with it, and those where it is surely a name."""

    key: str
    best: Mention
    seqs: "array[int]" = attrs.field(factory=lambda: array("q"))
    sure: "array[int]" = attrs.field(factory=lambda: array("q"))
    as_name: int = 0
    was_common_word: bool = False

    @property
    def first_word(self) -> str:
        return self.best.name.partition(" ")[0].lower()


class _RuleEntities:
    """What rules found in the records, by key. Full blocks of rows are saved for a reopen."""

    types = CONTENT_TYPES

    def __init__(self) -> None:
        self.by_key: dict[str, _RuleEntity] = {}
        self.by_seq: dict[int, tuple[tuple[_RuleEntity, Evidence], ...]] = {}
        self.unsaved: list[Segment] = []
        self._lower_case: Counter[str] = Counter()
        self._by_first_word: defaultdict[str, set[str]] = defaultdict(set)
        self._new_keys: set[str] = set()
        self._new_words: set[str] = set()

    def resume(self, store: Store, view: View) -> int:
        """Take in each full block, as it was saved or else from its records."""
        last = view.head - view.head % _BLOCK_ROWS
        saved = dict(saved_segments.load(store, view, _PRODUCER)) if last else {}
        for first in range(1, last, _BLOCK_ROWS):
            rows = saved_segments.block_of(first, _BLOCK_ROWS)
            data = bytes(saved[rows][0]) if rows in saved else _scan(view, rows)
            if rows not in saved:
                self.unsaved.append(saved_segments.seal(_PRODUCER, rows, view.head, [data]))
            words, records = json.loads(data)
            self._add_words(words)
            for seq, names in records:
                mentions = {key: Mention(name, type, Evidence(n)) for key, name, type, n in names}
                self._add_names(seq, mentions)
        return last

    def apply(self, seq: int, record: Record) -> None:
        self._add_words(lower_case_words(record))
        self._add_names(seq, names_of(record))

    def _add_words(self, words: set[str] | Mapping[str, int]) -> None:
        self._lower_case.update(words)
        self._new_words.update(words)

    def _add_names(self, seq: int, names: Mapping[str, Mention]) -> None:
        here = []
        for key, found in names.items():
            entity = self.by_key.get(key) or self.by_key.setdefault(key, _RuleEntity(key, found))
            if found.type == "speaker" or found.evidence > entity.best.evidence:
                entity.best = found
            entity.seqs.append(seq)
            self._new_keys.add(key)
            entity.as_name += found.evidence > Evidence.NONE
            if found.evidence is Evidence.SURE:
                entity.sure.append(seq)
            here.append((entity, found.evidence))
        if len(here) > 1:
            self.by_seq[seq] = tuple(here)

    def mentions(self, key: str) -> Sequence[int]:
        entity = self.by_key.get(key)
        if entity is None:
            return ()
        return entity.sure if self.is_common_word(entity) else entity.seqs

    def is_common_word(self, entity: _RuleEntity) -> bool:
        """Tell whether the scope writes this first word more often in lower case than as a name.

        Then its capital proves nothing where any word would have one: "Review the draft".
        """
        return not entity.as_name or self._lower_case[entity.first_word] > entity.as_name

    def take_changes(self) -> tuple[set[str], set[str]]:
        """Return the keys with new mentions, and those for which `is_common_word` has changed."""
        mentioned, words = self._new_keys, self._new_words
        self._new_keys, self._new_words = set(), set()
        for key in mentioned:
            self._by_first_word[self.by_key[key].first_word].add(key)
        reclassified = set()
        for key in mentioned.union(*(self._by_first_word.get(word, ()) for word in words)):
            entity = self.by_key[key]
            if entity.was_common_word != self.is_common_word(entity):
                entity.was_common_word = not entity.was_common_word
                reclassified.add(key)
        return mentioned, reclassified


def _scan(view: View, rows: range) -> bytes:
    """Return as JSON how many of these records have each word in lower case, and their names."""
    seqs = [seq for seq in rows if view.types[seq] in CONTENT_TYPES]
    words: Counter[str] = Counter()
    records = []
    for seq, record in zip(seqs, view.records(seqs), strict=True):
        words.update(lower_case_words(record))
        if names := names_of(record):
            records.append((seq, [(key, *mention) for key, mention in names.items()]))
    return json.dumps([words, records], separators=(",", ":")).encode()


class EntityIndex:
    """What rules found and what models said, as one. Use it only while the view is held."""

    def __init__(self, view: View) -> None:
        self._view = view
        self._by_rules = view.project(_RuleEntities)
        self.by_models = view.project(ModelEntities)

    def __iter__(self) -> Iterator[str]:
        entity = filter(self._by_rules.mentions, self._by_rules.by_key)
        return iter(dict.fromkeys(map(self.by_models.resolve, (*entity, *self.by_models.names))))

    def take_unsaved(self) -> list[Segment]:
        """Return, once, the blocks that were read from their records."""
        unsaved, self._by_rules.unsaved = self._by_rules.unsaved, []
        return unsaved

    def name(self, key: str) -> str:
        return self.by_models.names.get(key) or self._by_rules.by_key[key].best.name

    def type(self, key: str) -> str:
        """Return an entity's type, or "" if there is no such entity."""
        if kinds := self.by_models.kinds.get(key):
            return kinds.most_common(1)[0][0]
        return self._by_rules.by_key[key].best.type if self._by_rules.mentions(key) else ""

    def speaks(self, key: str) -> bool:
        entity = filter(None, map(self._by_rules.by_key.get, self.by_models.spellings(key)))
        return any(each.best.type == "speaker" for each in entity)

    def aliases(self, key: str) -> dict[str, str]:
        """Return an entity's other names, by their keys."""
        given = (self.by_models.aliases.get(each, {}) for each in self.by_models.spellings(key))
        return {alias: name for each in given for alias, name in each.items() if alias != key}

    def mentions(self, key: str, after: int = 0) -> set[int]:
        """Return the records that name an entity. With `after`, the later ones found by rules."""
        seqs: set[int] = set()
        for each in self.by_models.spellings(key):
            if not after:
                seqs.update(map(self._view.seq, self.by_models.mentions.get(each, ())))
            found = self._by_rules.mentions(each)
            seqs.update(found[bisect_right(found, after) :])
        return seqs

    def take_changes(self) -> tuple[set[str], set[str]]:
        """Return the entities with new mentions, and those whose old ones must be counted again."""
        mentioned, reclassified = self._by_rules.take_changes()
        resolve = self.by_models.resolve
        return set(map(resolve, mentioned)), set(map(resolve, reclassified))

    def found_in(self, seqs: Iterable[int]) -> Iterator[tuple[str, int]]:
        """Return the entities that rules found in these records, where there are several."""
        for seq in seqs:
            for entity, evidence in self._by_rules.by_seq.get(seq, ()):
                key = self.by_models.resolve(entity.key)
                known = evidence is Evidence.SURE or key in self.by_models.names
                if known or not self._by_rules.is_common_word(entity):
                    yield key, seq
