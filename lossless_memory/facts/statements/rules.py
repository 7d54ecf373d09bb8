"""English rules for a sentence that still holds later: a trait, a preference or an instruction.

They would rather miss one than take a one-off request, or a trait of someone else.
"""

import re
from typing import NamedTuple

from lossless_memory.text import english, words
from lossless_memory.text.patterns import lazy_re


class Meaning(NamedTuple):
    """What rules can tell of a sentence, which is enough to find the one that it replaces."""

    slots: frozenset[str]
    """What it gives a value for, of which a person has one at a time, such as "home"."""
    topic: tuple[int, ...]
    """The terms of its content words, in order."""
    negative: bool
    corrects: bool
    """It says that something has changed, with a word such as "now" or "instead"."""
    medical: bool


def _compile(pattern: str) -> re.Pattern[str]:
    """Read a verbose pattern in which `~` stands for a space."""
    return lazy_re(pattern.replace("~", r"\ "), re.VERBOSE | re.IGNORECASE)


_ADVERBS = r"""(?:(?:really|also|actually|just|still|now|usually|generally|typically|mostly|much
    |strongly|absolutely|definitely|personally|simply|totally|strictly|completely|severely|very
    |deathly|highly|extremely|mildly|quite|do|currently|recently|normally|truly|particularly)~)*"""
_I = rf"i~{_ADVERBS}"
_I_AM = rf"(?:i'?m|{_I}am)~{_ADVERBS}(?:(?:not|no~longer)~{_ADVERBS})?"
_I_HAVE = rf"(?:i've~got|{_I}(?:don't~|do~not~|no~longer~)?have)~"
_I_DO_NOT = rf"{_I}(?:don'?t|do~not|no~longer)~{_ADVERBS}"
_DIETS = "vegan|vegetarian|pesc[ae]tarian|omnivore|carnivore"
_JOBS = r"""nurse|doctor|teacher|student|professor|lawyer|engineer|developer|programmer|designer
    |manager|writer|artist|chef|analyst|architect|accountant|consultant|researcher|pilot|dentist
    |scientist|journalist|pharmacist|therapist|musician|electrician|photographer|freelancer"""
_HABITS = r"""eat|drink|use|wear|buy|take|drive|fly|travel|book|order|cook|watch|listen|read|write
    |work|play|shop|stay|sleep|smoke|run|pay|choose|pick|opt|go~for|sit|code|speak|consume|ride"""
_TO_THE_ASSISTANT = r"""answer|reply|respond|write|use|give|show|include|add|ask|call|address|keep
    |speak|talk|explain|suggest|recommend|mention|cite|format|put|send|run|check|tell|provide|make
    |be|start|end|list|convert|commit|push|book|schedule|remind|offer|assume|refer|sign|say|avoid
    |prefer|translate|quote|spell|round|confirm|delete|edit|change|modify|touch|share|apologi[sz]e
    |highlight|report|summari[sz]e|test|link|describe|sort|save|store|log|warn|double[~-]check|pick"""
_LASTING = r"(?:from~now~on|going~forward|in~(?:the~)?future|from~here~on)"
_YOU = r"""(?:please~)?(?:(?:can|could|would)~you~(?:please~)?|you~(?:should|must)~|remember~to~
    |i(?:~want|~need|'d~like|~would~like)~you~to~|make~sure~(?:you|to)~)?"""
_REPLIES = r"(?:answers|replies|responses|explanations)"

# When not all fit a budget, the earlier topics here are kept.
TOPICS = {
    "health": rf"""
        {_I_AM}(?:allergic(?=~to)|(?:\w+[~-])?intolerant|diabetic|asthmatic|co?eliac|epileptic|dyslexic
            |colou?r[~-]?blind|blind\b(?!~to)|deaf|hard~of~hearing|autistic|a~wheelchair~user)
        | {_I_HAVE}(?:an?~)?(?:[\w-]+~){{0,3}}?(?:allerg(?:y|ies)|intolerances?|diabetes|asthma
            |co?eliac|epilepsy|adhd|dyslexia|arthritis|hypertension|high~blood~pressure)
        | {_I}(?:can'?t|cannot)~(?:eat|drink|consume|digest|tolerate)(?!~(?:until|before|yet|now))
        | {_I}(?:can'?t|cannot)~have~(?:gluten|dairy|lactose|\w*nuts) | i~use~a~wheelchair""",
    "instruction": rf"""
        {_YOU}(?:always|never(?:~ever)?|(?:don'?t|do~not)~ever)~(?:{_TO_THE_ASSISTANT})(?!~(?:never|up|in)\b[!.]|~(?:up|out)\b)
        | (?:always|never)(?=~.*\bwhen(?:ever)?~(?:i~ask|you)\b)
        | {_LASTING},?~{_YOU}(?:always~|never~|only~|don'?t~|do~not~)?(?:{_TO_THE_ASSISTANT})
        | {_YOU}(?:don'?t~|do~not~)?(?:{_TO_THE_ASSISTANT})(?=~.*\b(?:from~now~on|going~forward))
        | (?:whenever|every~time|when)~(?:i~ask|you)\b[^,]*,~(?:please~)?(?:always|never)
        | {_YOU}(?:keep~(?:your~|all~)+{_REPLIES}|stop~(?:using|calling|apologi[sz]ing))
        | {_YOU}(?:don'?t~|do~not~)?(?:{_TO_THE_ASSISTANT})(?=~.*(?:,~always\W*$|your~{_REPLIES}))
        | {_YOU}(?:answer|reply|respond)(?:~to~me)?(?:~only)?~in~(?:metric|imperial)
        | {_YOU}(?:don'?t~)?call~me~(?-i:[A-Z][a-z])\w*
        | {_I}(?:want|like)~(?:my~|your~|all~)+{_REPLIES}""",
    "identity": rf"""
        my~(?:(?:first|last|full)~)?name(?:~is|'s)(?!~(?:on|in|not|spel+\w+|wrong|missing)\b)
        | my~pronouns~are | i~go~by~(?-i:[A-Z])\w*
        | my~(?:time~?zone|birthday|native~language|mother~tongue|home~town)~is
        | {_I}(?:live|no~longer~live|don't~live)~(?:in(?!~(?:fear|hope))|near|alone|with)
        | {_I_AM}(?:based|living)~in
        | i(?:'ve|~have)?~{_ADVERBS}(?:moved|relocated)(?:~from~[\w~]+?)?~to~(?-i:[A-Z])\w*
        | {_I_AM}(?:originally~)?from~(?-i:[A-Z])\w* | {_I_AM}\d\d~years~old
        | {_I}(?:no~longer~|don't~)?work~(?:as|(?:at|for)(?=~(?-i:[A-Z]|an?~))|remotely|from~home)
        | {_I_AM}an?~(?:[\w-]+~){{0,3}}?(?:{_JOBS})(?!')
        | {_I_AM}(?:an?~)?(?:strict~)?(?:{_DIETS}|teetotal\w*|muslim|jewish|hindu|buddhist
            |christian|retired|married|left-handed|(?:gluten|dairy)[~-]free)
        | (?:{_I}(?:follow|keep|eat|adhere~to|stick~to)|{_I_AM}on)~an?~(?:[\w-]+~){{1,5}}?diet
        | i~(?:keep|eat)~(?:kosher|halal) | {_I}(?:only~)?speak~(?-i:[A-Z])\w*""",
    "preference": rf"""
        {_I}(?:prefer|dislike|hate|detest|despise|loathe|avoid|refuse~to|prioriti[sz]e|favou?r
            |steer~clear|stay~away|insist~on|tend~to~(?:prefer|avoid)|try~to~avoid|learn~best)
        | (?:i'd|i~would)~prefer(?=~(?:metric|imperial|celsius|fahrenheit|(?:\w+~)?{_REPLIES}))
        | {_I}(?:can'?t|cannot)~stand | {_I}(?:will~not|won't)~(?:eat|drink|wear|buy)
        | {_I}(?:always|never|only|exclusively)~(?:ever~)?(?:{_HABITS}|prefer|avoid)
        | {_I_DO_NOT}(?:like|enjoy|care~for|eat|drink|smoke|drive|wear|believe~in)
        | {_I_HAVE}(?:an?~)?(?:\w+~){{0,2}}(?:aversion|dislike|preference|distaste|phobia|fear~of
            |objection~to|bias~against)
        | i~have~(?:absolutely~)?(?:no|zero)~interest | {_I_AM}(?:afraid|terrified)~of(?!~\w+ing~)
        | (?:i'?m|i~am)~{_ADVERBS}(?:opposed|averse|not~a~(?:\w+~)?fan~of)
        | my~(?:all-time~)?favou?rite~(?:\w+~){{1,3}}?(?:is|are)""",
    "taste": rf"{_I}(?:love|like|enjoy|adore) | {_I_AM}a~(?:\w+~)?fan~of",
}
_OPENERS = r"""(?:(?:hi|hello|hey|ok(?:ay)?|oh|well|yes|yeah|no|so|and|but|also|actually|btw|fyi|now
    |by~the~way|just~so~you~know|for~the~record|for~future~reference|personally|honestly|anyway|ps
    |in~general|as~a~rule|these~days|nowadays|update|correction|note|important|thanks|sorry|again
    |heads~up|(?:one|another)~(?:more~)?thing(?:~to~know)?(?:~about~me)?
    |(?:please~)?(?:remember|note|keep~in~mind|bear~in~mind)(?:~that)?
    |(?:speaking~of|due~to|because~of|as~an?|when~i)~[^,]{1,50}(?=,))\b[,:!.~-]+)*"""
_STATEMENT = _compile(
    _OPENERS + "(?:" + "|".join(f"(?P<{name}>{rule})" for name, rule in TOPICS.items()) + r")\b"
)

_PASSING = _compile(
    r"""\b(?:today|tonight|tomorrow|right~now|for~now|at~the~moment|just~(?:this~)?once|if~i|kidding
    |(?:this|next)~(?:time|one|week|weekend|morning|afternoon|evening|trip|case)|hypothetically
    |for~this|in~this|on~this|used~to|option~\w|the~(?:first|second|third|last|other)~(?:one|option))\b
    | \b(?:he|she|they|my~\w+)~(?:said|says|wrote|told~me)\b"""
)
# "I love it" and "I prefer the blue one" are about something in that conversation alone.
_POINTS_BACK = _compile(
    r"""(?:~to)?\W*$ | ~the~(?:idea|sound|\w+(?=[,.!]|$))\b | ~(?:enough|\w+day)\b
    | ~to~(?:ask|bother|say)\b
    | ~(?:(?:to|of|for|in|with)~)?(?:\w+ing~)?(?:it|that|this|these|those|them|you|your|him
    |her|his|their|how|what|where|when|both|all|either
    |so|such|one|its|something)\b"""
)
_NEEDS_NO_OBJECT = _compile(r"(?:n'?t|not|never|longer)~(?:drink|smoke|drive|fly)\W*$")
_ABOUT_THE_TALK = _compile(
    r"~the\b | .*\b(?:ideas?|suggestions?|tips?|this|that|these|those|your?)\b"
)
_OF_USER = rf"(?:^|\b(?:i|user|and)(?:'m|'ve|~am|~is|~have|~has)?~){_ADVERBS}"
_TO_USE = r"\b(?=answer|reply|use|prefer|give|show|want|convert|provide).{0,60}\b"
_SLOTS = {
    "name": r"\b(?:my|user's)~name\b | \bi~go~by\b | (?<!n't~)(?<!never~)\bcall~me\b",
    "home": rf"{_OF_USER}(?:(?:lives?|living|based)~(?:in|near)|(?:moved|relocated)\b.*\bto)~"
    r"(?-i:[A-Z])",
    "employer": rf"{_OF_USER}works?~(?:as~[\w~]+~)?(?:at|for)\b",
    "job": rf"{_OF_USER}works?~as\b | \b(?:i'?m|am|user~is)~{_ADVERBS}an?~"
    rf"(?:[\w-]+~){{0,3}}?(?:{_JOBS})\b",
    "age": r"\b(?:i'?m|am|user~is)~(?:now~)?\d\d~years~old",
    "diet": rf"\b(?:i'?m|am|user~is)~{_ADVERBS}(?:an?~)?(?:strict~)?(?:{_DIETS})\b",
    "units": rf"{_TO_USE}(?:metric|imperial|(?:in|use|prefers?)~(?:kilomet(?:er|re)s|miles))\b",
    "temperature": rf"{_TO_USE}(?:celsius|fahrenheit)\b",
    "language": r"\b(?:answer|reply|respond|(?:speak|write|talk)~to~me)\b[\w~]{0,20}?~in~"
    r"(?-i:[A-Z])(?:\w+(?:ish|ese|an|ch)|rabic|indi|reek|ebrew|hai)\b",
    "length": rf"^(?=.*\b{_REPLIES}).*\b(?:short|brief|concise|terse|long|detailed|thorough)\b",
    "indentation": r"\b(?:use|prefers?)~(?:tabs|(?:\w+~)?spaces(?=$|\W*$|~(?:over|for|to|in|now)))",
    "theme": r"\b(?:dark|light)~(?:mode|theme)",
    "seat": r"\b(?:window|aisle)~seat",
}
_SLOT_RULES = {name: _compile(rule) for name, rule in _SLOTS.items()}
_NAMED_SLOT = _compile(
    r"\b(?:my|user's)~(pronouns|time~?zone|birthday|favou?rite~(?:\w+~){0,2}?\w+)~(?:is|are)\b"
)
_NEGATIVE = _compile(
    r"n'?t\b(?<!\w\wnt)(?<![aeiu]nt) | \b(?:not|no|never|cannot|stop|dislike|hate|detest|despise"
    r"|loathe|avoid|refuse|aversion)\b"
)
_CORRECTS = _compile(
    r"^(?!.*\b(?:also|too|as~well)\b).*\b(?:now|actually|instead|these~days|any~?more|no~longer)\b"
)
_MEDICAL = _compile(rf"allerg|intoleran|{TOPICS['health']}")
_SLOT_WORDS = "live based moved relocated work name call answer reply respond give show units"
_FILLER = english.STOP_WORDS | frozenset(
    """always never ever longer anymore now actually really strongly instead days going forward
    future user like love enjoy adore prefer hate dislike detest despise loathe avoid refuse stand
    fan stop use eat drink cannot way remember""".split()  # noqa: SIM905
)


def may_open(sentence: str, start: int) -> bool:
    """Tell whether the words from `start` on begin as a statement does."""
    return bool(_STATEMENT.match(sentence.replace("’", "'"), start))


def topic_of(sentence: str) -> str | None:
    """Return which of the `TOPICS` a sentence belongs to, or None if it need not hold later."""
    sentence = sentence.replace("’", "'")
    found = _STATEMENT.match(sentence)
    if not found or _PASSING.search(sentence):
        return None
    topic, rest = found.lastgroup, sentence[found.end() :]
    if sentence.endswith("?") and topic != "instruction":
        return None
    complete = bool(_NEEDS_NO_OBJECT.search(sentence))
    if topic in ("preference", "taste") and not complete and _POINTS_BACK.match(rest):
        return None
    return None if topic == "taste" and _ABOUT_THE_TALK.match(rest) else topic


def meaning_of(sentence: str) -> Meaning:
    sentence = sentence.replace("’", "'")
    # "I don't live in Porto" gives no home: it only takes back one that names Porto.
    negative = bool(_NEGATIVE.search(sentence.partition(",")[0]))
    slots = {name for name, rule in _SLOT_RULES.items() if not negative and rule.search(sentence)}
    slots.update(name.lower().replace("favou", "favo") for name in _NAMED_SLOT.findall(sentence))
    analyzer = words.analyzer("english")
    topic = (analyzer.term(word) for word in analyzer.words(sentence) if word not in _FILLER)
    corrects, medical = bool(_CORRECTS.match(sentence)), bool(_MEDICAL.search(sentence))
    return Meaning(frozenset(slots), tuple(dict.fromkeys(topic)), negative, corrects, medical)


def contradicts(new: Meaning, old: Meaning) -> bool:
    """Tell whether a later statement replaces an earlier one by more than a change of wording."""
    wording = set(words.analyzer("english").terms(_SLOT_WORDS))
    repeats = new.negative == old.negative and set(old.topic) - wording <= set(new.topic)
    return replaces(new, old) and not repeats


def replaces(new: Meaning, old: Meaning) -> bool:
    """Tell whether a later statement repeats an earlier one, takes it back or changes its value."""
    ours, theirs = set(new.topic), set(old.topic)
    if old.medical:  # To lose one of these may do harm, so it has to be named in full.
        return new.medical and (ours == theirs or (new.negative != old.negative and theirs < ours))
    if old.slots and old.slots <= new.slots:
        return True
    if not ours & theirs:
        return False
    if new.negative != old.negative:
        return ours == theirs or (new.corrects and (theirs < ours or ours < theirs))
    return ours == theirs or (new.corrects and len(theirs - ours) == 1 and len(theirs & ours) > 1)
