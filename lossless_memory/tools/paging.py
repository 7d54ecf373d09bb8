"""Keeping a result within its tokens, and saying how to get the rest."""

import json
from collections.abc import Callable, Mapping, Sequence
from itertools import islice
from typing import Any, Generic, TypeVar

import attrs

from lossless_memory.adapter import CountTokens, Json, clip, markup, record_fields, to_json
from lossless_memory.api import Hit, Record

LEAST_TOKENS = 500
SNIPPET_CHARS = 300
PASSAGE_CHARS = 2_000

_SHORTER_LENGTHS = (2_000, 600, 200, 80, 24)  # The last still holds an id or a time.
_EXCERPT_HINT = "`excerpt` marks part of a longer text: lcm_describe(id, offset) reads on."

_T = TypeVar("_T")


@attrs.frozen
class Snippet:
    """A record to show: its text from `start`, up to `chars` characters, and `extra` fields.

    If that does not fit, the text shown is moved so that it still includes the offset `focus`.
    """

    record: Record
    start: int = 0
    chars: int | None = None
    extra: Json = attrs.field(factory=dict)
    focus: int = 0

    @classmethod
    def of_hit(cls, hit: Hit, *, brief: bool = False) -> "Snippet":
        optional = {"flags": hit.flags, "title": hit.title, "headings": hit.headings}
        extra: Json = {"score": round(hit.score, 3), "scope": hit.scope}
        extra |= {name: value for name, value in optional.items() if value}
        focus = hit.start + next((start for start, _ in hit.highlights), 0)
        if brief:
            return cls.around(hit.record, focus, SNIPPET_CHARS, extra)
        return cls(hit.record, hit.start, len(hit.text), extra, focus)

    @classmethod
    def around(cls, record: Record, focus: int, chars: int, extra: Json) -> "Snippet":
        """Show the text at `focus`, with a little of what leads up to it."""
        start = 0 if len(record.text) <= chars else max(0, focus - SNIPPET_CHARS // 4)
        return cls(record, start, chars, extra, focus)


@attrs.frozen
class Scoped(Generic[_T]):
    """An item of a listing, and the scope that it is from."""

    scope: str
    item: _T


def with_scope(show: Callable[[_T], Snippet | Json]) -> Callable[[Scoped[_T]], Snippet | Json]:
    """Have a listing's `show` take `Scoped` items, and name their scope."""

    def named(each: Scoped[_T]) -> Snippet | Json:
        made, scope = show(each.item), {"scope": each.scope}
        if isinstance(made, Snippet):
            return attrs.evolve(made, extra=made.extra | scope)
        return made | scope

    return named


@attrs.frozen
class Pager:
    """Builds results of at most `max_tokens`, counted on their JSON."""

    count: CountTokens
    max_tokens: int
    offers_describe: bool
    names_scopes: bool = False

    def cost(self, value: object) -> int:
        return self.count(json.dumps(to_json(value, for_model=True), ensure_ascii=False))

    def listing(
        self,
        key: str,
        items: Sequence[_T],
        show: Callable[[_T], Snippet | Json],
        offset: int,
        limit: int,
        /,
        **head: object,
    ) -> Json:
        """Return `head`, and under `key` as many items from `offset` as fit: at least one.

        An item leaves out its conversation if `head` names it.
        """
        head = self.shorten(head, self.max_tokens // 2)

        def page(shown: list[Json], *, worst_case: bool = False) -> Json:
            stop = offset + len(shown)
            more = worst_case or stop < len(items)
            hints = [f"For more, call again with offset={stop}."] if more else []
            if self.offers_describe and (worst_case or any("excerpt" in each for each in shown)):
                hints.append(_EXCERPT_HINT)
            rest = {"truncated": True, "next_offset": stop} if more else {}
            return {**head, key: shown, **rest, **({"hint": " ".join(hints)} if hints else {})}

        # The margin is for a longer offset, and for counters that are not additive.
        space = left = self.max_tokens - self.cost(page([], worst_case=True)) - 10
        shown: list[Json] = []
        for item in items[offset : offset + limit]:
            made = show(item)
            entry = (
                self.render(made, space) if isinstance(made, Snippet) else self.shorten(made, space)
            )
            if "conversation" in head and entry.get("conversation") == head["conversation"]:
                del entry["conversation"]
            if not self.names_scopes:
                entry.pop("scope", None)
            left -= self.cost(entry) + 1
            if shown and left < 0:
                break
            shown.append(entry)
        while len(shown) > 1 and self.cost(page(shown)) > self.max_tokens:
            shown.pop()
        return page(shown)

    def sample(self, key: str, snippets: Sequence[Snippet], /, **head: object) -> Json:
        """Return `head` and the first snippets that fit, for a tool that has no further pages."""
        page = self.listing(key, snippets, lambda snippet: snippet, 0, len(snippets), **head)
        return {name: value for name, value in page.items() if name not in ("next_offset", "hint")}

    def text(self, snippet: Snippet) -> Json:
        """Return one record as a whole result, with as much of its text as fits."""
        hint = "The text goes on: call lcm_describe with this id, and `next_offset` as offset."
        more = {"truncated": True} | ({"hint": hint} if self.offers_describe else {})
        shown = self.render(snippet, self.max_tokens - self.cost(more))
        excerpt: Json = shown.pop("excerpt", {})
        return shown | excerpt | (more if "next_offset" in excerpt else {})

    def render(self, snippet: Snippet, tokens: int) -> Json:
        """Return a record cut to `tokens`. `excerpt` says which part a cut text is."""
        text, start = snippet.record.text, snippet.start
        fields = self.shorten(record_fields(snippet.record) | snippet.extra, tokens * 2 // 3)
        excerpt = dict.fromkeys(("offset", "next_offset", "characters"), len(text))
        spare = max(tokens - self.cost({**fields, "content": "", "excerpt": excerpt}), 1)
        stop = len(text) if snippet.chars is None else min(start + snippet.chars, len(text))
        shown = clip(text[start:stop], spare, self.cost)
        if start + len(shown) < stop and snippet.focus > start + len(shown) // 2:
            start = snippet.focus - len(shown) // 8
            shown = clip(text[start:stop], spare, self.cost)
        shown = shown or text[start : start + 1]
        if len(shown) == len(text):
            return {**fields, "content": text}
        excerpt |= {"offset": start, "next_offset": start + len(shown)}
        if excerpt["next_offset"] == len(text):
            del excerpt["next_offset"]
        return {**fields, "content": shown, "excerpt": excerpt}

    def shorten(self, fields: Json, tokens: int) -> Json:
        """Shorten what cannot be paged, such as a huge tag, and mark each cut with an ellipsis."""
        whole: Json = to_json(fields, for_model=True)
        shortened = whole
        for chars in _SHORTER_LENGTHS:
            if self.cost(shortened) <= tokens:
                break
            shortened = {key: _cut(value, chars) for key, value in whole.items()}
        return {**shortened, "shortened": True} if shortened != whole else fields


def failures(errors: Mapping[str, str]) -> Json:
    """Return what failed in a call that still has an answer."""
    return {"errors": errors} if errors else {}


def _cut(value: Any, chars: int, depth: int = 0) -> Any:
    most = chars // 20 // 4**depth  # How many items a list or a mapping keeps.
    if isinstance(value, str) and len(value) > chars:
        # An error ends with its remedy, so the middle goes.
        return value[: chars // 2] + markup.ELLIPSIS + value[-chars // 2 :]
    if isinstance(value, list):
        rest = [f"{markup.ELLIPSIS} {len(value) - most} more"] if len(value) > most else []
        return [_cut(item, chars, depth + 1) for item in value[:most]] + rest
    if isinstance(value, dict):
        kept = {_cut(k, chars): _cut(v, chars, depth + 1) for k, v in islice(value.items(), most)}
        return kept | ({markup.ELLIPSIS: f"{len(value) - most} more"} if len(value) > most else {})
    return markup.ELLIPSIS if isinstance(value, int) and value.bit_length() > 64 else value
