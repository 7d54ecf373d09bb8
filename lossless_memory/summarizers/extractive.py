"""The summarizer that needs no model: it quotes the sentences that say the most."""

import heapq
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import attrs

from lossless_memory.protocols import CountTokens, SummaryRequest
from lossless_memory.summarizers import salience
from lossless_memory.tokens.estimate import clip

_STAMP = r"(?:\[(\d{4}-\d\d-\d\d)[ \d:]{0,9}\] )?"
_TURN = re.compile(_STAMP + r"(?:([^\s:][^:]{0,79}):(?: |$))?")
_QUOTED_TURN = re.compile(_STAMP + r"(?:((?:[\w.-]{1,40} ?){1,3}+): )?")  # Prose has colons too.
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b[DM][rs]\.)(?<!\bMrs\.) |(?<=[。！？])")
_CLAUSE_END = re.compile(r"(?<=[,;] )|(?<= - )|(?<=[，；、])")
_JSON_MARKS = re.compile(r'\\[nt"]|[{}\[\]"]')
_HEADING = re.compile(r"^ *#{1,6} (.*)")
_LOOSE_SPACE = re.compile(r" (?=[:,)])|(?<=\() ")
_MARKUP = re.compile(r"^(?:[-*#>]+|\d+\.) |\*\*|```\w*")
_LONGEST = 240  # Characters in one quotation.
_CHUNK = re.compile(rf"\S.{{0,{_LONGEST}}}(?: |$)|\S{{1,{_LONGEST}}}")
_DATED_FROM = 80  # Tokens. In a shorter summary, a date would crowd out what happened.
_TOKENS_PER_BAND = 60


class _Quote(NamedTuple):
    turn: int
    day: str
    speaker: str
    text: str


@attrs.frozen
class ExtractiveSummarizer:
    """Writes a summary in the form of a transcript, so that it can be summarized in turn."""

    count: CountTokens
    name = "extractive"

    def summarize(self, request: SummaryRequest) -> str:
        quotes, count = list(_quotes(request)), self.count
        chosen = _choose(quotes, request, count)
        while len(chosen) > 1 and count(_render(quotes, chosen)) > request.max_tokens:
            del chosen[-1 - len(chosen) // 20 :]
        text = _render(quotes, chosen)
        if count(text) > request.max_tokens:
            text = _squeeze(quotes[chosen[0]], request.max_tokens, count)
        return text or "-"


def _quotes(request: SummaryRequest) -> Iterator[_Quote]:
    longest = min(_LONGEST, 3 * request.max_tokens)
    turn, day, speaker = 0, "", ""
    for line in request.text.split("\n"):
        if not line and request.depth:
            day = ""
        elif line and not line.startswith("  "):
            head = (_QUOTED_TURN if request.depth else _TURN).match(line)
            assert head is not None
            turn, day, speaker, line = turn + 1, head[1] or day, head[2] or "", line[head.end() :]
        for text in _sentences(line, longest):
            yield _Quote(turn, day if request.max_tokens >= _DATED_FROM else "", speaker, text)


def _sentences(line: str, longest: int) -> Iterator[str]:
    """Split a line into sentences, and the long ones among them into runs of clauses."""
    line = _HEADING.sub(r"\1:", line)  # A heading says as little as any other lead-in.
    line = _JSON_MARKS.sub(" ", line) if '":' in line else _MARKUP.sub("", line.strip())
    line = _LOOSE_SPACE.sub("", " ".join(line.split()))
    for sentence in _SENTENCE_END.split(line):
        run = ""
        for clause in _CLAUSE_END.split(sentence) if len(sentence) > longest else [sentence]:
            if len(run) + len(clause) > longest:
                yield from map(str.strip, _CHUNK.findall(run))
                run = ""
            run += clause
        yield from map(str.strip, _CHUNK.findall(run))


def _choose(quotes: Sequence[_Quote], request: SummaryRequest, count: CountTokens) -> list[int]:
    """Return the quotes to keep, best first. Only a first one that stands alone may not fit.

    Each pick lowers the worth of its words, and of its band of the source, which keeps out
    repeats and spreads the picks. Worth only ever falls, so a stale heap entry is an upper bound.
    """
    terms = [salience.terms(quote.text) for quote in quotes]
    weights = salience.weights(terms, [quote.speaker for quote in quotes], request.focus)
    costs = [count(quote.text) + 1 for quote in quotes]
    boosts = [salience.boost(quote.text, quote.speaker) for quote in quotes]
    bands = 1 + request.max_tokens // _TOKENS_PER_BAND
    spent: Counter[int] = Counter()

    def band(n: int) -> int:
        return quotes[n].turn * bands // (quotes[-1].turn + 1)

    def worth(n: int) -> float:
        said = sum(weights[term] * emphasis for term, emphasis in terms[n].items())
        crowding = 1 + spent[band(n)] / _TOKENS_PER_BAND
        return said * boosts[n] / math.pow(costs[n] + 4, 0.8) / math.sqrt(crowding)

    firsts = {(quote.speaker, quote.text): n for n, quote in reversed(list(enumerate(quotes)))}
    heap = sorted((-worth(n), n) for n in firsts.values())
    best, room = [n for _, n in heap[:1]], request.max_tokens
    chosen: list[int] = []
    paid: set[object] = set()
    while heap and heap[0][0] < 0:
        _, n = heapq.heappop(heap)
        if chosen and costs[n] > room:
            continue
        if heap and -(now := worth(n)) > heap[0][0] * 0.95:
            heapq.heappush(heap, (-now, n))
        elif (cost := costs[n] + _label_cost(quotes[n], paid, count)) <= room:
            chosen.append(n)
            paid.update((quotes[n].turn, quotes[n].day))
            room -= cost
            spent[band(n)] += cost
            weights.update({term: weights[term] * 0.4 for term in terms[n]})
        elif not chosen:
            break
    return chosen or best


def _label_cost(quote: _Quote, paid: set[object], count: CountTokens) -> int:
    return count(_label(quote, day=quote.day not in paid, speaker=quote.turn not in paid))


def _label(quote: _Quote, *, day: bool, speaker: bool) -> str:
    stamp = f"[{quote.day}] " if day and quote.day else ""
    return stamp + (f"{quote.speaker}: " if speaker and quote.speaker else "")


def _render(quotes: Sequence[_Quote], chosen: Iterable[int]) -> str:
    lines: list[str] = []
    last = None
    for n in sorted(chosen):
        quote = quotes[n]
        if last and (last.day, last.speaker) == (quote.day, quote.speaker):
            lines[-1] += _joint(last.text, adjacent=last is quotes[n - 1]) + quote.text
        else:
            new_day = not last or last.day != quote.day
            lines.append(_label(quote, day=new_day, speaker=True) + quote.text)
        last = quote
    return "\n".join(lines)


def _joint(before: str, *, adjacent: bool) -> str:
    """Show a gap after an unfinished sentence, or the next quote would seem to finish it."""
    if before[-1] in ",;:，；：":
        return " " if adjacent else " … "
    return " " if before[-1] in ".!?。！？" else "; "


def _squeeze(quote: _Quote, tokens: int, count: CountTokens) -> str:
    """Fit one quote by giving up its padding, then its speaker, then its end."""
    terse = salience.without_padding(quote.text)
    labelled = _label(quote, day=False, speaker=True) + terse
    return labelled if count(labelled) <= tokens else clip(terse, tokens, count)
