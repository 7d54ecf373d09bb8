"""The English word lists of recall, of the rules for names, and of extractive summaries."""

import re


def _words(listed: str) -> frozenset[str]:
    return frozenset(listed.split())


MONTHS = (
    *("january", "february", "march", "april", "may", "june"),
    *("july", "august", "september", "october", "november", "december"),
)
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_UNITS = "one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
TENS = {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
NUMBERS = {word: n for n, word in enumerate(f"{_UNITS} {_TEENS}".split(), 1)} | TENS
_ODD_ORDINALS = {1: "first", 2: "second", 3: "third", 5: "fifth", 8: "eighth", 9: "ninth"}
_ODD_ORDINALS |= {12: "twelfth"} | {n: f"{word[:-1]}ieth" for word, n in TENS.items()}
ORDINALS = {_ODD_ORDINALS.get(n, f"{word}th"): n for word, n in NUMBERS.items()}

_GRAMMAR = _words(
    """a about again all also am an and any are as at be because been being but by can could did do
    does for from had has have he her here his how i if in into is it its just me more much must my
    no not of on or our out please she should so some such that the their them then there these they
    this those to too up very was we were what when where which who why will with would you your"""
)
"""What `STOP_WORDS`, `COMMON` and `FILLER` share. Saved indexes depend on these lists."""

_BEFORE_NOT = "ai are ca could did do does had has have is must need sha should was were wo would"
NEGATIONS = _words("no not never nor cannot without").union(
    verb + ending for verb in _BEFORE_NOT.split() for ending in ("n't", "nt")
)

# Recall

STOP_WORDS = _GRAMMAR | _words(
    """above after aren't before below between both can't couldn't didn't doesn't doing don't done
    during each ever hadn't hasn't haven't having hers herself him himself i'd i'll i'm i've isn't
    itself might most myself nor once only other ours ourselves over shall than theirs themselves
    they're through until us wasn't we'd we'll we're we've weren't whether while whom whose won't
    wouldn't you'd you'll you're you've yours yourself"""
)

# Words that any question may use. They can be rare in one scope, and still say nothing.
VAGUE = _words(
    """according anyone anything ask come conversation currently describe discuss get give go happen
    help keep kind know let like likely lot make many mention need one put recently regarding
    remember remind say someone something sort take talk tell thing think time try type use usually
    want way"""
)

TALKING = _words(
    """ask asked asking chat chats chatted chatting conversation conversations cover covered discuss
    discussed discussing discussion discussions happen happened happening left mention mentioned
    overview recap said say saying speak spoke spoken summarise summarize summary talk talked
    talking told topic topics work worked working"""
)
"""With a time and no other subject, these ask what was said then."""

AROUND_TALKING = _words(
    """afternoon ago anything back brief briefly bring brought came come earlier evening everything
    exactly give go going hey hi key kind kinds know let's list main messages morning night off ok
    okay point points quick recall remember remind short show since sort sorts stuff subject
    subjects tell thing things time well went what's"""
)
"""These add no subject to such a question."""

TASTE = re.compile(
    r"\b(?:i|we)(?:['’](?:m|ve|d|re))?(?: (?:\w+ly|am|have|been|just|also|do|not|don['’]t|can['’]t"
    r"|always|never|much|quite|so|a big|a huge)){0,4} (?:like[sd]?|love[sd]?|enjoy\w*|prefer\w*"
    r"|hated?|disliked?|avoid|adore|into|fan|stand|drawn|allergic|interested|refuse)\b"
    r"|\bmy favou?rite"
)
"""Finds, in lower-case text, a speaker saying what they like or dislike."""

FIRST_PERSON = frozenset({"i", "i'd", "i'll", "i'm", "i've", "me", "my", "mine", "we", "our"})

# A question says "buy" where its answer says "bought", and no stemmer joins the two.
IRREGULAR = {
    form: forms.split("/")[0]
    for forms in """become/became begin/began/begun break/broke/broken bring/brought build/built
    buy/bought catch/caught child/children choose/chose/chosen come/came draw/drew/drawn
    drink/drank/drunk drive/drove/driven eat/ate/eaten fall/fell/fallen feed/fed feel/felt
    fight/fought find/found fly/flew/flown foot/feet forget/forgot/forgotten freeze/froze/frozen
    get/got/gotten give/gave/given go/went/gone/goes grow/grew/grown hear/heard hide/hid/hidden
    hold/held keep/kept know/knew/known lead/led learn/learnt leave/left lend/lent lose/lost
    make/made man/men mean/meant meet/met mouse/mice pay/paid ride/rode/ridden run/ran say/said
    see/saw/seen seek/sought sell/sold send/sent shoot/shot sing/sang/sung sit/sat sleep/slept
    speak/spoke/spoken spend/spent stand/stood steal/stole/stolen swim/swam take/took/taken
    teach/taught tell/told think/thought throw/threw/thrown tooth/teeth understand/understood
    wake/woke wear/wore/worn win/won woman/women write/wrote/written""".split()  # noqa: SIM905
    for form in forms.split("/")[1:]
}

# Names

COMMON = _GRAMMAR | _words(
    """absolutely actually add additionally after against agreed ah although always amazing another
    anyone anything anytime anyway anyways appreciate asap aug aw awesome aww before besides best
    between both btw bye certainly check cheers congrats congratulations cool create currently dear
    dec definitely don done dr during each either enjoy error even every everyone everything exactly
    example false feb few finally first fri furthermore fyi get give given glad go good got great
    guess haha happy hello hey hi hmm hope however id imo instead keep last lately let life like lol
    look looks lots love luckily make many maybe meanwhile might mon moreover most mr mrs ms need
    neither never new next nice nobody none nope note nothing nov now null oct off oh ok okay omg
    once one only oops other otherwise over overall people perhaps plus pm ps really recently
    remember right same second see sep sept several since someone something sometimes sorry sounds
    start step still super sure take tell thank thanks therefore things think though three through
    thu thurs time today tomorrow tonight totally true try tue tues tv two ultimately unfortunately
    unless until use user usually wait want wed well whatever whether while whoa whom whose without
    woah woohoo wow yay yeah yep yes yesterday yet yo yup"""
).union(MONTHS, WEEKDAYS, (f"{day}s" for day in WEEKDAYS))
"""Too ordinary to be a name, whatever their case."""

OPENERS = frozenset(("New", "Great", "Super", "First", "Will", "May", "April", "June"))
"""Common words that may yet begin a longer name."""

AFTER_SUBJECT = _words(
    """also always became began bought brought came can could did does drove flew found gave got had
    has just is kept knew left lost made met must never now paid ran said sent should sold spoke
    still taught took told was went will won would wrote"""
)
"""Words that follow a sentence's subject, besides the verbs that end in -s or -ed."""

LEADING_VERBS = _words(
    """adding ask asked avoids book booked bought buy call called cancel contact deploy dislikes
    drinks drives eats email emailed enjoys finished fix fixed getting hates install invite joined
    knows learning left likes lives loved loves meet meeting message met moved needs open owns ping
    plays prefers read reading reads remind review run runs seeing send sent set speaks started
    studies told update upgrade uses using visit visited visiting wants watched watching works
    write"""
)
"""What requests and notes often begin with: "Ask Marta", "Likes olives"."""

# Summaries

PADDING = _words("a an the really just very actually basically totally please oh wow hey hi well")
"""A quotation loses nothing without these."""

FILLER = _GRAMMAR | _words(
    """absolutely actually always amazing anything appreciate awesome basically beautiful bye
    certainly congrats cool d definitely doing don feel feels get glad go going good got great happy
    hear hello help hey hi him hope keep know let like ll look looks lot m make makes need nice now
    oh ok okay one re really s see something sorry sounds super sure t than thank thanks thing
    things think totally us ve way welcome well wonderful wow yeah yep yes"""
)
"""These say nothing of a sentence's subject."""

TIME_WORDS = _words(
    """yesterday today tomorrow tonight ago last next since weekend week weeks month months year
    years"""
).union(WEEKDAYS, set(MONTHS) - {"may"}, (word for word, n in NUMBERS.items() if 1 < n <= 10))

# Contexts

SMALL_TALK = _words(
    """ah aha alright amazing appreciate appreciated awesome brilliant bye cheers cool excellent
    fantastic fine glad good goodbye goodnight gotcha great ha haha hahaha hello hey hi hm hmm k kk
    lol lovely neat nice no nope np oh ok okay perfect right sorry sounds sure thank thanks thx ty
    understood welcome wonderful wow yay yeah yep yes yo yup"""
)
"""Greetings, thanks and assent."""

BESIDE_SMALL_TALK = _words(
    """afternoon ahead anyway care catch continue day enjoy evening everyone everything fun helped
    helpful helps later lots many morning night problem sense soon take talk time today tomorrow
    weather weekend work worked works worries"""
)
"""These name no subject next to small talk: "good morning", "thanks, that works"."""
