"""Looking up the entities of one scope, and walking from one to the next."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice

import attrs

from lossless_memory.entities.by_mentions import EntitiesByMentions
from lossless_memory.entities.index import EntityIndex
from lossless_memory.entities.results import Entity, Graph
from lossless_memory.entities.rule_extraction import key_of
from lossless_memory.errors import NotFound
from lossless_memory.facts.notes import selection
from lossless_memory.facts.status import Facts
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.notes import Relation
from lossless_memory.journal.view import View
from lossless_memory.text import validation

_MAX_DEPTH = 3
_EVIDENCE = 10
_TOGETHER = "mentioned with"
_MATCHES: dict[str, Callable[[str, str], bool]] = {
    "part": str.__contains__,
    "prefix": str.startswith,
    "exact": str.__eq__,
}


@contextmanager
def current_entities(journal: Journal) -> Iterator["Entities"]:
    """Yield a scope's entities while its view is held, and then save what had to be read."""
    with journal.read() as view:
        entities = Entities(view, Facts(view, journal.now()))
        yield entities
        unsaved = entities.index.take_unsaved()
    for segment in unsaved:
        if not journal.save_segment(segment):
            break


class Entities:
    """The look-ups of `Memory`. Superseded and expired records don't count as mentions."""

    def __init__(self, view: View, facts: Facts) -> None:
        self.index = EntityIndex(view)
        self._facts = facts
        self._view = view
        self._retired = facts.retired
        self._by_mentions = view.project(EntitiesByMentions)
        self._by_mentions.update(view, self.index, self._retired)

    def matching(
        self, query: str | None, match: str, type: str | None, page: slice
    ) -> list[Entity]:
        matches = _MATCHES[validation.choice(match, "match", _MATCHES)]
        keys: Iterable[str] = self._by_mentions
        if type is not None:
            kind = key_of(validation.text(type, "type"))
            keys = (key for key in keys if self.index.type(key) == kind)
        wanted = "" if query is None else key_of(validation.text(query, "query", blank=True))
        if wanted:
            aliases = self.index.aliases
            keys = (key for key in keys if any(matches(x, wanted) for x in (key, *aliases(key))))
        return self._entities(islice(keys, page.start, page.stop))

    def named(self, name: str, page: slice) -> Entity:
        key = self._find(name)
        seqs = sorted(self._mentions(key), key=lambda seq: (self._view.at[seq], seq))
        return attrs.evolve(
            self._entities([key])[0],
            mentions=tuple(map(self._facts.present, self._view.records(seqs[page]))),
            relations=tuple(relation for _, relation in self._stated(key)),
        )

    def topics(self, period: range, page: slice) -> list[Entity]:
        keys = (key for key in self._by_mentions.during(period) if not self.index.speaks(key))
        return self._entities(islice(keys, page.stop), period)

    def _mentions(self, key: str) -> set[int]:
        return self.index.mentions(key) - self._retired

    def _find(self, name: str) -> str:
        key = self.index.by_models.resolve(key_of(validation.text(name, "name")))
        if self.index.type(key) and self._mentions(key):
            return key
        others = list(self._by_mentions)
        nearest = [each for each in others if key in each] or difflib.get_close_matches(key, others)
        hint = f"Did you mean {self.index.name(nearest[0])!r}? " if nearest else ""
        raise NotFound(
            f"No entity is named {validation.brief(name)} in the scope {self._view.scope!r}. "
            f"{hint}Search the entities for a part of the name."
        )

    def _entities(self, keys: Iterable[str], period: range = selection.ALWAYS) -> list[Entity]:
        found = (self._by_mentions.entity(self.index, key, period) for key in keys)
        return list(filter(None, found))

    def _stated(self, key: str) -> list[tuple[str, Relation]]:
        """Return what models said of an entity, each relation once, after its other end's key."""
        shown: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
        for subject, object, relation in self.index.by_models.relations_of(key):
            shown[subject, relation.predicate, object] += map(self._view.seq, relation.sources)
        stated = []
        for (subject, predicate, object), seqs in shown.items():
            if live := set(seqs) - self._retired:
                other = object if subject == key else subject
                stated.append((other, self._relation(subject, predicate, object, live)))
        return stated

    def graph(self, name: str, depth: int, limit: int) -> Graph:
        depth = validation.integer(depth, "depth", most=_MAX_DEPTH)
        limit = validation.integer(limit, "limit")
        queue, truncated = [self._find(name)], False
        distances = {queue[0]: 0}
        relations: list[Relation] = []
        done = set()
        for key in queue:
            done.add(key)
            if distances[key] >= depth:
                continue
            for other, relation in self._links(key):
                if other not in distances and len(distances) < limit:
                    distances[other] = distances[key] + 1
                    queue.append(other)
                truncated |= other not in distances
                if other in distances and other not in done:
                    relations.append(relation)
        entities = self._entities(queue)
        return Graph(entities=tuple(entities), relations=tuple(relations), truncated=truncated)

    def _links(self, key: str) -> list[tuple[str, Relation]]:
        """Return stated relations first, then the entities most often named beside this one."""
        stated = self._stated(key)
        together = defaultdict(set)
        for other, seq in self.index.found_in(sorted(self._mentions(key))):
            together[other].add(seq)
        for other in (key, *(other for other, _ in stated)):
            together.pop(other, None)
        nearest = sorted(together.items(), key=lambda pair: -len(pair[1]))
        return stated + [(to, self._relation(key, _TOGETHER, to, seqs)) for to, seqs in nearest]

    def _relation(self, subject: str, predicate: str, object: str, seqs: set[int]) -> Relation:
        name = self.index.name
        ids = tuple(self._view.ids[seq] for seq in sorted(seqs)[-_EVIDENCE:])
        return Relation(
            subject=name(subject), predicate=predicate, object=name(object), sources=ids
        )
