"""Having a model find types, aliases and relations. Only what the text bears out is kept."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial

import attrs

from lossless_memory.entities.index import ModelEntities
from lossless_memory.entities.rule_extraction import MAX_NAME_CHARS, is_common, key_of, spoken
from lossless_memory.errors import ModelError
from lossless_memory.facts.status import Facts
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.leases import claimed
from lossless_memory.journal.records import CONTENT_TYPES
from lossless_memory.journal.records.notes import ExtractedEntity, Extraction, Relation
from lossless_memory.journal.view import View
from lossless_memory.messages.tokens.budget import batched
from lossless_memory.messages.tokens.estimate import clip, estimate_tokens
from lossless_memory.models.llm.chain import ModelChain
from lossless_memory.models.llm.failures import ChainFailed
from lossless_memory.models.llm.fencing import DATA_RULE, fenced
from lossless_memory.models.llm.replies import json_fault, read_json
from lossless_memory.models.llm.schemas import TEXT, Schema, list_of, object_of
from lossless_memory.protocols import Prompt

_SYSTEM = f"""List the people, organizations, places, projects, products and other particular \
things that the text names, and the relations between them that it states. Spell each name as the \
text does. An alias is another name that the text uses for the same thing, never a pronoun. \
{DATA_RULE}
Answer with one line of JSON. Its "entities" is a list, each with "name", "type" (such as person) \
and a list of "aliases". Its "relations" is a list, each with "subject", "predicate" (such as \
works at) and "object"."""
_CHARS_PER_NAME = 10
_BATCH_TOKENS = 4_000  # With more at once, models skip names and overrun the reply.
_REPLY_TOKENS = 3_000


@attrs.frozen
class _Named:
    name: str = ""
    type: str = ""
    aliases: tuple[str, ...] = ()


@attrs.frozen
class _Link:
    subject: str = ""
    predicate: str = ""
    object: str = ""


@attrs.frozen
class _Findings:
    """The reply that the model is asked for."""

    entities: tuple[_Named, ...] = ()
    relations: tuple[_Link, ...] = ()


def extract(
    journal: Journal, chain: ModelChain, progress: Callable[[int, int], None] | None = None
) -> int:
    """Read what no model has read, a batch to a commit, and return how many records that was.

    A batch that fails stays unread.
    """
    if not _unread(journal):
        return 0
    stored: list[Extraction] = []
    failures: list[ChainFailed] = []

    def read_all(prompt_tokens: int) -> None:
        room = min(_BATCH_TOKENS, prompt_tokens - estimate_tokens(_SYSTEM + fenced("records", "")))
        reply_tokens = min(_REPLY_TOKENS, prompt_tokens // 3)
        unread, done = _unread(journal), 0
        failures.clear()
        texts = _texts(journal, unread)
        for batch in batched(texts, room, lambda each: estimate_tokens(each[1] + "\n")):
            try:
                stored.extend(_read_batch(journal, chain, dict(batch), room, reply_tokens, renew))
            except ChainFailed as failure:
                if failure.ends_job:
                    raise
                failures.append(failure)  # One batch that models trip on must not block the rest.
            done += len(batch)
            if progress:
                progress(done, len(unread))

    with claimed(journal, "extract entities", seconds=chain.max_seconds) as renew:
        chain.fitted(read_all)
    if failures:
        raise ModelError(
            f"Entities were stored for {len(stored):,} batches, and {len(failures):,} stay unread "
            f"until the next run. {failures[-1]}"
        ) from failures[-1]
    return sum(len(batch.sources) for batch in stored)


def _unread(journal: Journal) -> list[str]:
    with journal.read() as view:
        read, retired = view.project(ModelEntities).read, Facts(view, journal.now()).retired
        ids = (view.ids[seq] for seq in view.seqs(*CONTENT_TYPES) if seq not in retired)
        return [id for id in ids if id not in read]


def _texts(journal: Journal, ids: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the id and text of each of these records that is not forgotten."""
    for id in ids:
        with journal.read() as view:
            record = view.get_or_none(id)
        if record:
            yield id, spoken(record)


def _read_batch(
    journal: Journal,
    chain: ModelChain,
    batch: Mapping[str, str],
    room: int,
    reply_tokens: int,
    renew: Callable[[], object],
) -> list[Extraction]:
    keys = {id: key_of(text) for id, text in batch.items()}
    entities: list[ExtractedEntity] = []
    relations: list[Relation] = []
    rest, model = "\n".join(batch.values()), ""
    while rest.strip():
        part = clip(rest, room, estimate_tokens) or rest[:1]
        rest = rest[len(part) :]
        text = fenced("records", part)
        schema = _schema(most=len(part) // _CHARS_PER_NAME + 2)
        prompt = Prompt(
            system=_SYSTEM, text=text, max_tokens=reply_tokens, purpose="entities", schema=schema
        )
        answer = chain.ask(journal, prompt, reject=partial(json_fault, kind=_Findings))
        named, related = _borne_out(keys, read_json(answer.reply.text, _Findings))
        entities += named
        relations += related
        model = answer.model
        renew()

    def plan(view: View) -> list[Extraction]:
        read = view.project(ModelEntities).read
        if any(id not in view or id in read for id in batch):
            return []
        found = Extraction(
            sources=tuple(batch),
            model=model,
            entities=tuple(entities),
            relations=tuple(relations),
            at=journal.now(),
        )
        return [found]

    return journal.commit(plan)


def _schema(most: int) -> Schema:
    entity = object_of(name=TEXT, type=TEXT, aliases=list_of(TEXT, most=5))
    relation = object_of(subject=TEXT, predicate=TEXT, object=TEXT)
    return object_of(entities=list_of(entity, most=most), relations=list_of(relation, most=most))


def _borne_out(
    keys: Mapping[str, str], said: _Findings
) -> tuple[list[ExtractedEntity], list[Relation]]:
    entities = list(filter(None, (_named(keys, item) for item in said.entities)))
    by_name = {key_of(name): each for each in entities for name in (*each.aliases, each.name)}
    relations = (_relation(by_name, item) for item in said.relations)
    return entities, list(filter(None, relations))


def _named(keys: Mapping[str, str], item: _Named) -> ExtractedEntity | None:
    names = dict.fromkeys(map(_label, (item.name, *item.aliases)))
    found = {name: _naming(keys, name) for name in names if not is_common(name)}
    naming = {name: ids for name, ids in found.items() if ids}
    if not naming:
        return None
    name, *aliases = naming
    mentions = tuple(dict.fromkeys(id for ids in naming.values() for id in ids))
    type = key_of(_label(item.type)) or "name"
    return ExtractedEntity(name=name, type=type, aliases=tuple(aliases), mentions=mentions)


def _naming(keys: Mapping[str, str], name: str) -> list[str]:
    # Only Latin letters and digits mark the edge of a word, since some scripts have no spaces.
    whole = re.compile(rf"(?<![a-z0-9]){re.escape(key_of(name))}(?![a-z0-9])")
    return [id for id, text in keys.items() if whole.search(text)]


def _relation(by_name: Mapping[str, ExtractedEntity], item: _Link) -> Relation | None:
    subject = by_name.get(key_of(_label(item.subject)))
    object = by_name.get(key_of(_label(item.object)))
    predicate = _label(item.predicate).lower()
    if not (subject and object and predicate):
        return None
    # Where no record names both, the subject was a pronoun.
    sources = tuple(id for id in object.mentions if id in subject.mentions) or object.mentions
    return Relation(subject=subject.name, predicate=predicate, object=object.name, sources=sources)


def _label(text: str) -> str:
    return " ".join(text.split()) if len(text) <= MAX_NAME_CHARS else ""
