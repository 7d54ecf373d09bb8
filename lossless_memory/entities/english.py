"""The English words that the rules for names rely on."""

COMMON = frozenset(
    """
    a about absolutely actually add additionally after again against agreed ah all also although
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
    your yup
    monday tuesday wednesday thursday friday saturday sunday january february march april june july
    august september october november december mon tue tues wed thu thurs fri feb aug sep sept oct
    nov dec
    mondays tuesdays wednesdays thursdays fridays saturdays sundays
    """.split()  # noqa: SIM905 - a list would take a line for each word
)
"""Too ordinary to be a name, whatever their case."""

OPENERS = frozenset(("New", "Great", "Super", "First", "Will", "May", "April", "June"))
"""Common words that may yet begin a longer name."""

AFTER_SUBJECT = frozenset(
    """
    also always became began bought brought came can could did does drove flew found gave got had
    has just is kept knew left lost made met must never now paid ran said sent should sold spoke
    still taught took told was went will won would wrote
    """.split()  # noqa: SIM905
)
"""Words that follow a sentence's subject, besides the verbs that end in -s or -ed."""

LEADING_VERBS = frozenset(
    """
    adding ask asked avoids book booked bought buy call called cancel contact deploy dislikes drinks
    drives eats email emailed enjoys finished fix fixed getting hates install invite joined knows
    learning left likes lives loved loves meet meeting message met moved needs open owns ping plays
    prefers read reading reads remind review run runs seeing send sent set speaks started studies
    told update upgrade uses using visit visited visiting wants watched watching works write
    """.split()  # noqa: SIM905
)
"""What requests and notes often begin with: "Ask Marta", "Likes olives"."""
