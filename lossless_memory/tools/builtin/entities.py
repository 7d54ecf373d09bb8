"""Tools for the people, places and things that records name."""

from collections.abc import Callable
from typing import Annotated, Literal, TypeVar

from lossless_memory.adapter import Json, Scope
from lossless_memory.api import Entity, Record, Relation
from lossless_memory.errors import NotFound
from lossless_memory.tools.arguments import Arg
from lossless_memory.tools.paging import SNIPPET_CHARS, Scoped, Snippet, with_scope
from lossless_memory.tools.tool import Before, Binding, Limit, Offset, Since, ToolGroup

_GRAPH_ENTITIES = 200
_EVIDENCE = 3
_T = TypeVar("_T")
tools = ToolGroup()


@tools.add("reads")
def lcm_get_entity(
    bound: Binding,
    name: Annotated[str, Arg("A name or alias.", ("entity",))],
    limit: Limit = 20,
    offset: Offset = 0,
) -> Json:
    """Look up a person, project, file or other named thing, with its mentions."""
    known = _where_known(bound, lambda m: m.entity(name, limit=offset + limit + 1))
    entity = known[0].item
    mentions = [Scoped(each.scope, record) for each in known for record in each.item.mentions]
    mentions.sort(key=lambda each: each.item.at)

    def show(record: Record) -> Snippet:
        return Snippet.around(record, record.text.find(entity.name), SNIPPET_CHARS, {})

    head = _entity(entity) | {"count": sum(each.item.count for each in known)}
    if relations := [relation for each in known for relation in each.item.relations]:
        head["relations"] = [f"{r.subject} {r.predicate} {r.object}" for r in relations]
    return bound.pager.listing("mentions", mentions, with_scope(show), offset, limit, **head)


@tools.add("reads")
def lcm_search_entities(
    bound: Binding,
    query: Annotated[str | None, Arg("Default: all.", ("name",))] = None,
    mode: Annotated[Literal["like", "prefix", "exact"], Arg("How to match.")] = "like",
    entityType: Annotated[str | None, Arg("speaker, name, identifier, path...", ("type",))] = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> Json:
    """Find named things by part of their name."""
    match: Literal["part", "prefix", "exact"] = "part" if mode == "like" else mode
    found = bound.gather(lambda m: m.entities(query, match=match, type=entityType), _most_first)
    show = with_scope(_entity)
    return bound.pager.listing("entities", found, show, offset, limit, total=len(found))


@tools.add("reads")
def topics(
    bound: Binding,
    since: Since = None,
    before: Before = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> Json:
    """List the named things that come up most."""
    most = offset + limit + 1
    found = bound.gather(lambda m: m.topics(since=since, until=before, limit=most), _most_first)
    return bound.pager.listing("topics", found, with_scope(_entity), offset, limit)


@tools.add("reads")
def graph_query(
    bound: Binding,
    entity: Annotated[str, Arg("A name.", ("name", "query"))],
    depth: Annotated[int, Arg("Links to follow.", least=1, most=3)] = 1,
    limit: Limit = 30,
    offset: Offset = 0,
) -> Json:
    """List how a named thing is linked to others."""
    graphs = _where_known(bound, lambda m: m.graph(entity, depth=depth, limit=_GRAPH_ENTITIES))
    links = [Scoped(each.scope, relation) for each in graphs for relation in each.item.relations]
    head = {"entity": _entity(graphs[0].item.entities[0]), "total": len(links)}
    if any(each.item.truncated for each in graphs):
        head["note"] = f"The walk stopped at {_GRAPH_ENTITIES} entities. Start from another one."
    return bound.pager.listing("relations", links, with_scope(_relation), offset, limit, **head)


def _where_known(bound: Binding, look_up: Callable[[Scope], _T]) -> list[Scoped[_T]]:
    """Look a name up in each scope. If none knows it, raise what the first one said."""
    found, misses = [], []
    for scope, memory in bound.scopes.items():
        try:
            found.append(Scoped(scope, look_up(memory)))
        except NotFound as miss:
            misses.append(miss)
    if not found:
        raise misses[0]
    return found


def _most_first(entity: Entity) -> int:
    return -entity.count


def _entity(entity: Entity) -> Json:
    aliases = {"aliases": entity.aliases} if entity.aliases else {}
    seen = {"count": entity.count, "first_at": entity.first_at, "last_at": entity.last_at}
    return {"name": entity.name, "type": entity.type, **aliases, **seen}


def _relation(relation: Relation) -> Json:
    link = {"subject": relation.subject, "predicate": relation.predicate, "object": relation.object}
    return {**link, "sources": relation.sources[-_EVIDENCE:]}
