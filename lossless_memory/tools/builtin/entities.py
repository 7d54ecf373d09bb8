"""Tools for the people, places and things that records name."""

from typing import Annotated, Literal

from lossless_memory.entities.results import Entity
from lossless_memory.messages.content import Json
from lossless_memory.records.base import Record
from lossless_memory.records.notes import Relation
from lossless_memory.tools.arguments import Arg
from lossless_memory.tools.paging import SNIPPET_CHARS, Snippet
from lossless_memory.tools.tool import Before, Binding, Limit, Offset, Since, ToolGroup

_GRAPH_ENTITIES = 200
_EVIDENCE = 3
tools = ToolGroup()


@tools.add("reads")
def lcm_get_entity(
    bound: Binding,
    name: Annotated[str, Arg("The entity's name, or an alias.", ("entity",))],
    limit: Limit = 20,
    offset: Offset = 0,
) -> Json:
    """Look up one person, project, file or other named thing, with the records that mention it,
    oldest first. Use it for "what do we know about X?".
    """
    entity = bound.memory.entity(name, limit=offset + limit + 1)

    def show(record: Record) -> Snippet:
        return Snippet.around(record, record.text.find(entity.name), SNIPPET_CHARS, {})

    head = _entity(entity)
    if entity.relations:
        head["relations"] = [f"{r.subject} {r.predicate} {r.object}" for r in entity.relations]
    return bound.pager.listing("mentions", entity.mentions, show, offset, limit, **head)


@tools.add("reads")
def lcm_search_entities(
    bound: Binding,
    query: Annotated[str | None, Arg("A name or part of one. Default: all.", ("name",))] = None,
    mode: Annotated[
        Literal["like", "prefix", "exact"], Arg("like matches anywhere in a name.")
    ] = "like",
    entityType: Annotated[
        str | None, Arg("Only this type, such as speaker, name, identifier or path.", ("type",))
    ] = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> Json:
    """Find named things by part of their name, the most mentioned first."""
    found = bound.memory.entities(query, match="part" if mode == "like" else mode, type=entityType)
    return bound.pager.listing("entities", found, _entity, offset, limit, total=len(found))


@tools.add("reads")
def topics(
    bound: Binding,
    since: Since = None,
    before: Before = None,
    limit: Limit = 20,
    offset: Offset = 0,
) -> Json:
    """List the named things that come up most, overall or in a period. Use it to see what memory
    covers before you search it.
    """
    found = bound.memory.topics(since=since, until=before, limit=offset + limit + 1)
    return bound.pager.listing("topics", found, _entity, offset, limit)


@tools.add("reads")
def graph_query(
    bound: Binding,
    entity: Annotated[str, Arg("The name to start from.", ("name", "query"))],
    depth: Annotated[int, Arg("How many links to follow.", least=1, most=3)] = 1,
    limit: Limit = 30,
    offset: Offset = 0,
) -> Json:
    """List how a named thing is linked to others, the closest links first, each with the ids of
    the latest records that show it.
    """
    graph = bound.memory.graph(entity, depth=depth, limit=_GRAPH_ENTITIES)
    head = {"entity": _entity(graph.entities[0]), "total": len(graph.relations)}
    if graph.truncated:
        head["note"] = f"The walk stopped at {_GRAPH_ENTITIES} entities. Start from another one."
    return bound.pager.listing("relations", graph.relations, _relation, offset, limit, **head)


def _entity(entity: Entity) -> Json:
    aliases = {"aliases": entity.aliases} if entity.aliases else {}
    seen = {"count": entity.count, "first_at": entity.first_at, "last_at": entity.last_at}
    return {"name": entity.name, "type": entity.type, **aliases, **seen}


def _relation(relation: Relation) -> Json:
    link = {"subject": relation.subject, "predicate": relation.predicate, "object": relation.object}
    return {**link, "sources": relation.sources[-_EVIDENCE:]}
