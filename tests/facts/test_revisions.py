import pytest

from lossless_memory.facts import revisions

# A note, the user's later words, and what a model would put in the note's place. Model-written.
CHANGED = """
The user lives in Porto. | I moved to Lisbon. | The user lives in Lisbon.
Ana lives in Leeds. | we moved to bristol last week | Ana lives in Bristol.
The user lives in Porto with a dog. | I moved to Lisbon. | The user lives in Lisbon with a dog.
The user works at Siemens. | I started a new job at Bosch. | The user works at Bosch.
The user works at Siemens. | I left Siemens last month. | The user left Siemens.
The user drives a Fiat. | I sold the Fiat. |
The user's rent is 800 euros. | My rent went up to 950 euros. | The user's rent is 950 euros.
My dentist is Dr Okafor. | My new dentist is Dr Lind. | My dentist is Dr Lind.
My phone is a Pixel. | I replaced my phone with an iPhone. | My phone is an iPhone.
The user is vegetarian. | I'm no longer vegetarian. | The user is not vegetarian.
The user takes warfarin. | i stopped taking warfarin | The user stopped taking warfarin.
The user smokes. | I quit smoking. |
The user booked a trip to Lisbon for November. | the lisbon trip is off | The trip is off.
The user has a dog named Rex. | Rex died last week | The user's dog Rex died.
The user works at Lidl. | I don't work at Lidl anymore |
The user takes sertraline. | the doctor took me off sertraline |
The user uses Vim. | I switched from Vim to Helix. | The user uses Helix.
The user's sister lives in Porto. | My sister moved to Rome. | The user's sister lives in Rome.
The user plays violin and piano. | I stopped playing piano. | The user plays violin.
The user works at Tesco. | got laid off from tesco on friday | The user was laid off from Tesco.
The user owns a kayak. | got rid of the kayak, never used it | The user no longer owns a kayak.
The user takes ramipril. | they switched me from ramipril to losartan | The user takes losartan.
The user is dating Marco. | marco and i broke up | The user broke up with Marco.
The user plays in a band. | the band split up last week | The user's band split up.
The user studies law. | dropped out of law, switching to history | The user studies history.
The user lives in Ghent. | We relocated to Antwerp in July. | The user relocated to Antwerp in July.
The user lives in Berlin. | just moved to Hamburg!! | The user lives in Hamburg.
The user's team uses Jira. | we dropped jira for linear | The user's team uses Linear.
"""
BOTH_HOLD = """
The user has a dog. | I have a cat. | The user has a cat.
The user has a dog. | My cat died. | The user's cat died.
The user has a dog. | I stopped buying dog food online. | The user has no dog.
Ana is allergic to penicillin. | Ana started a new job at Initech. | Ana works at Initech.
The user is allergic to milk. | I'm not allergic to oat milk. | The user is not allergic to milk.
Allergic to shellfish. | I'm no longer allergic to pollen. | Not allergic to pollen or shellfish.
The user is allergic to Penicillin. | I'm now allergic to Aspirin. | Allergic to Aspirin.
The user lives in Porto. | I moved to Linux. | The user lives in Linux.
The user lives in Porto. | I moved the meeting to Friday. | The user lives in Friday.
The user lives in Porto. | My sister moved to Rome. | The user lives in Rome.
The user's sister lives in Porto. | I moved to Lisbon. | The user's sister lives in Lisbon.
Ana lives in Porto. | I moved to Lisbon. | Bo lives in Lisbon.
The user lives in Porto. | I might move to Lisbon. | The user lives in Lisbon.
The user was born in Porto. | I left Porto. | The user left Porto.
The user lives in Porto and has asthma. | I moved to Lisbon. | The user lives in Lisbon.
The user plays the violin. | I stopped playing piano. | The user stopped playing.
The user speaks French. | I speak Korean now. | The user speaks Korean.
The user works at Siemens. | I also started a new job at Bosch. | The user works at Bosch.
The user takes warfarin. | I haven't stopped taking warfarin. | The user stopped warfarin.
The user takes warfarin. | should i have stopped taking warfarin? |
The user's daughter is Mia. | My new daughter is Zoe. | The user's daughter is Zoe.
The user booked a trip to Lisbon. | the trip to rome is off | The trip is off.
The user has a dog. | my dog is not eating now |
The user has a dog. | the dog is off his food |
The user has a cat. | The cat stopped eating |
The user takes warfarin. | I'm not taking warfarin today, ran out |
The user takes warfarin. | I left my warfarin at home |
The user takes warfarin. | My dad stopped taking warfarin. |
The user lives in Porto. | Tom moved to Lisbon | Tom lives in Lisbon.
The user's car is a Fiat. | my car is making a new noise | The user's car makes a noise.
The user's rent is 800. | my rent is due now | The user's rent is due.
The user works at Siemens. | I applied for a new job at Bosch | The user applied at Bosch.
Juni turns 3 in July. | gave my bib up, july is off |
The user booked a trip to Lisbon. | ugh it's off | The trip is off.
"""
LOOK_ALIKES = """
The user works at Bosch. | finally returned to bosch | The user returned to work at Bosch.
The user has a dog. | ended up getting a cat to keep the dog company | The user has a cat.
The user has a dog. | dropped the dog off | The user dropped the dog off.
The user has a dog. | the dog ran off again | The user's dog ran off.
The user has a pet dog. | we got a cat now | The user has a pet cat.
The user's pet is Rex. | we got a new pet, Milo | The user's pet is Milo.
The user is allergic to peanuts. | gave up peanuts completely | The user no longer eats peanuts.
The user has epilepsy. | epilepsy nurse retired | The user's epilepsy nurse retired.
The user takes insulin. | ran out of insulin | The user is out of insulin.
The user takes insulin. | missed my insulin | The user did not take insulin.
The user lives in Glasgow. | we're in Perth now, train home is at six | The user is in Perth.
The user lives in Boston. | meeting got moved to Chicago | The user lives in Chicago.
The user works at Nokia. | nokia moved offices | Nokia moved offices.
The user works at Nokia. | got promoted at nokia | The user was promoted at Nokia.
The user owns a camper van. | camper van broke down | The user's camper van broke down.
The user owns a camper van. | repainted the camper van | The user repainted the camper van.
The user's son is 4. | my son's friend is 5 now | The user's son's friend is 5.
The user's daughter Mia plays chess. | mia quit ballet | Mia quit ballet.
The user's wife is a nurse. | my wife left early | The user's wife left early.
The user's brother is deaf. | my brother moved out | The user's brother moved out.
The user's salary is 48k. | my wife's salary went up to 53k | The user's wife's salary is 53k.
The user plays tennis. | tennis got rained off | The user's tennis was rained off.
The user is writing a novel. | scrapped chapter 3 of the novel | The user scrapped chapter 3.
The user has two children. | the children changed schools | The user's children changed schools.
The user is afraid of flying. | gave up flying | The user no longer flies.
The user's coach is Dana. | dana cancelled | Dana cancelled a session.
The user has a dog. | we rehomed the cat | The user no longer has a cat.
The user has a dog named Rex. | our new dog Milo moved in today | The user has a dog named Milo.
The user has a dog. | switched to a cat sitter instead | The user has a cat sitter.
The user is allergic to sulfa drugs. | I quit and joined Initech | The user works at Initech.
The user has migraines. | stopped the migraine tablets | The user stopped taking migraine tablets.
"""


def rows(table):
    return [[cell.strip() for cell in line.split("|")] for line in table.strip().splitlines()]


@pytest.mark.parametrize(("note", "said", "new"), rows(CHANGED))
def test_clear_words_end_a_note(note, said, new):
    assert revisions.ends(note, said, new=new, plan="trip" in note)


@pytest.mark.parametrize(("note", "said", "new"), rows(BOTH_HOLD))
def test_other_words_do_not_whatever_would_replace_it(note, said, new):
    assert not revisions.ends(note, said, new=new, plan=True)
    assert not revisions.ends(note, said)


@pytest.mark.parametrize(("note", "said", "new"), rows(LOOK_ALIKES))
def test_a_change_of_something_near_it_does_not(note, said, new):
    assert not revisions.ends(note, said, new=new, plan="booked" in note)


@pytest.mark.parametrize(
    ("said", "is_off"),
    [
        ("ugh, it's off", True),
        ("so we're not going after all", True),
        ("nah changed my mind", True),
        ("had to cancel", True),
        ("fell through sadly, boss said no", True),
        ("it's confirmed!", False),
        ("we changed hotels", False),
        ("oh and the boiler died", False),
        ("it's not cheap", False),
        ("sorted, booked it", False),
    ],
)
def test_words_with_no_subject_call_off_only_the_plan_that_was_spoken_of_last(said, is_off):
    trip = "The user is going to Oslo in May."
    assert revisions.ends(trip, said, plan=True, last=True) == is_off
    assert revisions.ends(trip, said, new="The trip is off.", plan=True, last=True) == is_off
    assert not revisions.ends(trip, said, plan=True)


@pytest.mark.parametrize("said", ["the Oslo trip fell through", "scrapped it"])
def test_a_plan_that_is_plainly_off_gives_way_to_any_other(said):
    trip, new = "The user has a trip to Oslo in May.", "The user stays at home."
    assert revisions.ends(trip, said, new=new, plan=True, last=True)


@pytest.mark.parametrize(
    ("notes", "merged", "kept"),
    [
        (["Ana has a dog.", "Ana has a cat."], "Ana has a dog and a cat.", True),
        (["Likes tea", "The user likes green tea"], "Likes green tea", False),
        (["Likes tea", "The user likes tea."], "Likes tea", True),
        (["Ana smokes.", "Ana's sister smokes."], "Ana's sister smokes.", False),
        (["Ana has a dog.", "Ana has a cat."], "Ana has a cat.", False),
        (["Never deploy on Fridays.", "Deploy on Fridays."], "Deploy on Fridays.", False),
        (["Never deploy on Fridays.", "Deploy on Fridays."], "Never deploy on Fridays.", False),
        (["Ana eats nuts.", "Bo avoids fish."], "Bo eats nuts and Ana avoids fish.", False),
        (["Takes 5 mg.", "Takes 5 mg daily."], "Takes 50 mg daily.", False),
        (["Smokes", "Smokes cigars"], "Rarely smokes cigars", False),
    ],
)
def test_a_merge_must_keep_each_note_and_add_nothing(notes, merged, kept):
    assert revisions.merges(notes, merged) == kept
