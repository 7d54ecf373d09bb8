"""Looking up the entities of one scope, and walking from one to the next."""

import difflib
from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import islice
from typing import Literal

import attrs

from lossless_memory.entities import llm_extraction
from lossless_memory.entities.by_mentions import EntitiesByMentions
from lossless_memory.entities.index import EntityIndex
from lossless_memory.entities.results import Entity, Graph
from lossless_memory.entities.rule_extraction import key_of
from lossless_memory.errors import NotFound
from lossless_memory.facts.notes import selection
from lossless_memory.facts.status import Facts
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.notes import Extraction, Relation
from lossless_memory.journal.view import View
from lossless_memory.models.llm.chain import ModelChain
from lossless_memory.text import times, validation

_MAX_DEPTH = 3
_EVIDENCE = 10
_TOGETHER = "mentioned with"
_MATCHES: dict[str, Callable[[str, str], bool]] = {
    "part": str.__contains__,
    "prefix": str.startswith,
    "exact": str.__eq__,
}


class Entities:
    """The entities of one scope. Superseded and expired records don't count as mentions."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def entities(
        self,
        query: str | None = None,
        *,
        match: Literal["part", "prefix", "exact"] = "part",
        type: str | None = None,
        limit: int | None = None,
        offset: int = 0,
    ) -> list[Entity]:
        """Return the entities with a name or an alias that matches, the most mentioned first."""
        matches = _MATCHES[validation.choice(match, "match", _MATCHES)]
        page = selection.page(limit, offset)
        wanted = None if query is None else key_of(validation.text(query, "query", blank=True))
        kind = None if type is None else key_of(validation.text(type, "type"))
        with self._journal.read() as view:
            current = self._current(view)
            index = current.index
            keys = (
                key
                for key in current.by_mentions
                if kind in (None, index.type(key))
                and (not wanted or any(matches(x, wanted) for x in (key, *index.aliases(key))))
            )
            return current.entities(islice(keys, page.start, page.stop))

    def entity(self, name: str, *, limit: int | None = None, offset: int = 0) -> Entity:
        """Return one entity, with its relations and a page of its mentions, oldest first."""
        page = selection.page(limit, offset)
        with self._journal.read() as view:
            current = self._current(view)
            key = current.find(name)
            seqs = sorted(current.mentions(key), key=lambda seq: (view.at[seq], seq))
            return attrs.evolve(
                current.entities([key])[0],
                mentions=tuple(map(current.as_of.present, view.records(seqs[page]))),
                relations=tuple(relation for _, relation in current.stated(key)),
            )

    def topics(
        self, *, since: times.When | None = None, until: times.When | None = None, limit: int = 20
    ) -> list[Entity]:
        """Return what is mentioned most in a period, other than those who speak."""
        page, period = selection.page(limit, 0), selection.period(since, until)
        with self._journal.read() as view:
            current = self._current(view)
            speaks = current.index.speaks
            keys = (key for key in current.by_mentions.during(period) if not speaks(key))
            return current.entities(islice(keys, page.stop), period)

    def graph(self, name: str, *, depth: int = 1, limit: int = 50) -> Graph:
        """Return up to `limit` entities within `depth` links of one, and the links between them."""
        depth = validation.integer(depth, "depth", most=_MAX_DEPTH)
        limit = validation.integer(limit, "limit")
        with self._journal.read() as view:
            return self._current(view).walk(name, depth, limit)

    def extract(
        self, chain: ModelChain, *, progress: Callable[[int, int], None] | None = None
    ) -> list[Extraction]:
        """Have a model find types, aliases and relations in the records that none has read."""
        return llm_extraction.extract(self._journal, chain, progress)

    def _current(self, view: View) -> "_CurrentEntities":
        return _CurrentEntities(view, Facts(view, self._journal.now()))


class _CurrentEntities:
    """The entity index, without superseded and expired records."""

    def __init__(self, view: View, as_of: Facts) -> None:
        self.index = EntityIndex(view)
        self.as_of = as_of
        self._view = view
        self._retired = as_of.retired
        self.by_mentions = view.project(EntitiesByMentions)
        self.by_mentions.update(view, self.index, self._retired)

    def mentions(self, key: str) -> set[int]:
        return self.index.mentions(key) - self._retired

    def find(self, name: str) -> str:
        key = self.index.by_models.resolve(key_of(validation.text(name, "name")))
        if self.index.type(key) and self.mentions(key):
            return key
        others = list(self.by_mentions)
        nearest = [each for each in others if key in each] or difflib.get_close_matches(key, others)
        hint = f"Did you mean {self.index.name(nearest[0])!r}? " if nearest else ""
        raise NotFound(
            f"No entity is named {validation.brief(name)} in the scope {self._view.scope!r}. "
            f"{hint}Search the entities for a part of the name."
        )

    def entities(self, keys: Iterable[str], period: range = selection.ALWAYS) -> list[Entity]:
        return list(filter(None, (self.by_mentions.entity(self.index, k, period) for k in keys)))

    def stated(self, key: str) -> list[tuple[str, Relation]]:
        """Return what models said of an entity, each relation once, after its other end's key."""
        shown: defaultdict[tuple[str, str, str], list[int]] = defaultdict(list)
        for subject, object, relation in self.index.by_models.relations_of(key):
            shown[subject, relation.predicate, object] += map(self._view.seq, relation.sources)
        return [
            (
                object if subject == key else subject,
                self._relation(subject, predicate, object, live),
            )
            for (subject, predicate, object), seqs in shown.items()
            if (live := set(seqs) - self._retired)
        ]

    def walk(self, name: str, depth: int, limit: int) -> Graph:
        queue, truncated = [self.find(name)], False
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
        entities = self.entities(queue)
        return Graph(entities=tuple(entities), relations=tuple(relations), truncated=truncated)

    def _links(self, key: str) -> list[tuple[str, Relation]]:
        """Return stated relations first, then the entities most often named beside this one."""
        stated = self.stated(key)
        together = defaultdict(set)
        for other, seq in self.index.found_in(sorted(self.mentions(key))):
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
