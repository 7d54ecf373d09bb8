"""What recall knows about English, beyond the stemmer."""

STOP_WORDS = frozenset(
    """a about above after again all also am an and any are aren't as at be because been before
    being below between both but by can can't could couldn't did didn't do does doesn't
    doing don't done during each ever for from had hadn't has hasn't have haven't having he
    her here hers herself him himself his how i i'd i'll i'm i've if in into is isn't it its
    itself just me might more most much must my myself no nor not of on once only or other
    our ours ourselves out over please shall she should so some such than that the their
    theirs them themselves then there these they they're this those through to too until up
    us very was wasn't we we'd we'll we're we've were weren't what when where whether which
    while who whom whose why will with won't would wouldn't you you'd you'll you're you've
    your yours yourself
    """.split()  # noqa: SIM905 - A list would take 170 lines.
)

# Words that any question may use. They can be rare in one scope, and still say nothing.
VAGUE = frozenset(
    """according anyone anything ask come conversation currently describe discuss get give go
    happen help keep kind know let like likely lot make many mention need one put recently
    regarding remember remind say someone something sort take talk tell thing think time try
    type use usually want way
    """.split()  # noqa: SIM905
)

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
