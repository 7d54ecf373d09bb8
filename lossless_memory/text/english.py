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

# Recall

STOP_WORDS = _words(
    """a about above after again all also am an and any are aren't as at be because been before
    being below between both but by can can't could couldn't did didn't do does doesn't doing don't
    done during each ever for from had hadn't has hasn't have haven't having he her here hers
    herself him himself his how i i'd i'll i'm i've if in into is isn't it its itself just me might
    more most much must my myself no nor not of on once only or other our ours ourselves out over
    please shall she should so some such than that the their theirs them themselves then there these
    they they're this those through to too until up us very was wasn't we we'd we'll we're we've
    were weren't what when where whether which while who whom whose why will with won't would
    wouldn't you you'd you'll you're you've your yours yourself"""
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

COMMON = _words(
    """a about absolutely actually add additionally after again against agreed ah all also although
    always am amazing an and another any anyone anything anytime anyway anyways appreciate are as
    asap at aw awesome aww be because been before being besides best between both btw but by bye can
    certainly check cheers congrats congratulations cool could create currently dear definitely did
    do does don done dr during each either enjoy error even every everyone everything exactly
    example false few finally first for from furthermore fyi get give given glad go good got great
    guess had haha happy has have he hello her here hey hi his hmm hope how however i id if imo in
    instead into is it its just keep last lately let life like lol look looks lots love luckily make
    many may maybe me meanwhile might more moreover most mr mrs ms much must my need neither never
    new next nice no nobody none nope not note nothing now null of off oh ok okay omg on once one
    only oops or other otherwise our out over overall people perhaps please plus pm ps really
    recently remember right same second see several she should since so some someone something
    sometimes sorry sounds start step still such super sure take tell thank thanks that the their
    them then there therefore these they things think this those though three through time to today
    tomorrow tonight too totally true try tv two ultimately unfortunately unless until up use user
    usually very wait want was we well were what whatever when where whether which while who whoa
    whom whose why will with without woah woohoo would wow yay yeah yep yes yesterday yet yo you
    your yup mon tue tues wed thu thurs fri feb aug sep sept oct nov dec"""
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

FILLER = PADDING | _words(
    """about absolutely again all also always am amazing an and any anything appreciate are as at
    awesome be beautiful because been being but by bye can certainly congrats cool could d
    definitely did do does doing don feel feels for from get glad go going good got great had happy
    has have he hear hello help her here him his hope how i if in into is it its keep know let like
    ll look looks lot m make makes me more much must my need nice no not now of ok okay on one or
    our out re s see she should so some something sorry sounds such super sure t than thank thanks
    that their them then there these they thing things think this those to too up us ve was way we
    welcome were what when where which who why will with wonderful would yeah yep yes you your"""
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
