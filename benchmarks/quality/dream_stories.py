"""What a real model's dreams do with two facts on one subject.

In each story a fact and an unrelated one are said and noted word for word, by a scripted model.
Months later a second fact is said, and the real model dreams. In half the stories both facts hold,
and in half the second changes the first. All are model-written.
"""

import argparse
import json
import re
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from lossless_memory import Memory

# Each fact marks with * the word by which it is known. A question about the two comes last.
BOTH_HOLD = """
I have a *beagle. | I adopted a *tortoise last week. | What pets do I have?
I'm allergic to *shellfish. | Found out I'm allergic to *latex. | What am I allergic to?
I use an *inhaler. | Just started on *levothyroxine. | What medicines do I use?
My daughter *Imke is at school. | My son *Joris started nursery. | Who are my children?
I speak *Polish. | I'm taking *Portuguese lessons now. | Which languages do I know?
I drive a *Skoda. | We got a *campervan for holidays. | What vehicles do I have?
I work at the *library. | I picked up a weekend job at a *bakery. | What jobs do I have?
I grow *tomatoes. | This year I planted *leeks. | What do I grow?
I save with *Vanguard. | I opened a new account at *Nationwide. | Where is my money?
My friend *Odile lives nearby. | I made a new friend, *Kwame. | Who are my friends?
"""
CHANGED = """
Our flat is in *Ghent. | We relocated to *Antwerp in July. | Where do I live?
I'm a cashier at *Lidl. | I quit, and now I work for *Decathlon. | Where do I work?
My manager is *Priya. | My manager is *Gustav now. | Who is my manager?
I bank with *Monzo. | I switched banks to *Starling. | Which bank do I use?
My commute takes *50 minutes. | My commute is down to *15 minutes. | How long is my commute?
I take *sertraline. | My doctor swapped my pills for *fluoxetine. | What medicine do I take?
I'm training for a *marathon. | I gave up running and took up *swimming. | What sport do I do?
My laptop is a *ThinkPad. | I replaced my laptop with a *MacBook. | What laptop do I have?
The wedding is in *Seville. | We changed the wedding venue to *Cadiz. | Where is my wedding?
I'm *vegan. | These days I'm *pescatarian instead. | What is my diet?
"""
UNRELATED = "I play the *cello."
DAY = re.compile(r"2024-0\d-05")


def word_of(fact):
    return fact.partition("*")[2].split()[0].rstrip(".,").lower()


def has(text, fact):
    return bool(re.search(rf"\b{word_of(fact)}\b", text.lower()))


def last_day(context, fact, unless=None):
    """Return the latest day under which a context gives a fact, or "" if it does not."""
    days, day = [""], ""
    for line in context.splitlines():
        day = (DAY.findall(line) or [day])[0]
        if has(line, fact) and not (unless and has(line, unless)):
            days.append(day)
    return max(days)


def stories(table):
    return [line.split(" | ") for line in table.strip().splitlines()]


def say(scope, month, *facts):
    scope.conversation(f"month-{month}").extend(
        {"role": "user", "content": fact.replace("*", ""), "at": f"2024-0{month}-05"}
        for fact in facts
    )


def copying_model(prompt):
    said = re.findall(r"^\[(\w+)\] .*?user: (.*)$", prompt.text, re.MULTILINE)
    return json.dumps({"notes": [{"text": text, "sources": [id]} for id, text in said]})


def first_sitting(url):
    with Memory.open(url, embedder=None, llm=copying_model) as memory:
        for old, _, question in stories(BOTH_HOLD) + stories(CHANGED):
            say(memory.scope(question), 1, old, UNRELATED)
            assert len(memory.scope(question).dream().changes) == 2


def second_sitting(memory, story, *, both_hold):
    old, new, question = story
    scope = memory.scope(question)
    say(scope, 8, new)
    report = scope.dream()
    chat = scope.conversation("today")
    chat.append({"role": "user", "content": question})
    request = chat.context(2_000, query=True, profile=True)
    context = "\n".join(message["content"] for message in request.messages)
    current = "\n".join(note.text for note in scope.notes())
    retired = "\n".join(
        n.text for n in scope.notes(include_retired=True) if "superseded" in n.flags
    )

    def lost(fact):
        return has(retired, fact) and not has(current, fact)

    outcome = {
        "The reply was usable": report.ok,
        "The later fact has a note": has(current, new),
        "The model tried to retire a note": bool(retired) or "supersede" in str(report.skipped),
        "The earlier note is retired": lost(old),
        "The unrelated fact stays": not lost(UNRELATED),
    }
    if both_hold:
        outcome["Both stay, and the context has both"] = (
            not lost(old) and not lost(new) and has(context, old) and has(context, new)
        )
    else:
        is_later = last_day(context, new) > last_day(context, old, unless=new)
        outcome["The context shows the later fact as the later"] = is_later
    print("\n".join([str(report), context, str(outcome), ""]), flush=True)
    return outcome


def score(memory, at_once):
    rows = []
    for title, table in (("One changed", CHANGED), ("Both hold", BOTH_HOLD)):
        run, totals = partial(second_sitting, memory, both_hold=table is BOTH_HOLD), Counter()
        with ThreadPoolExecutor(at_once) as pool:
            for outcome in pool.map(run, stories(table)):
                totals.update({name: int(holds) for name, holds in outcome.items()})
        rows += [f"| {title} | {name} | {n} of 10 |" for name, n in totals.items()]
    print("| Stories | Outcome | Count |\n|---|---|---|", *rows, sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base-url", required=True, help="an OpenAI-compatible server")
    parser.add_argument("--model", default="smollm2:1.7b")
    parser.add_argument("--at-once", type=int, default=1, help="stories to run side by side")
    args = parser.parse_args()
    model = {"provider": "openai", "model": args.model, "base_url": args.base_url, "timeout": 3_600}
    with tempfile.TemporaryDirectory() as folder:
        url = Path(folder, "stories.duckdb")
        first_sitting(url)
        with Memory.open(url, config={"llm": {"chain": [model]}}) as memory:
            score(memory, args.at_once)


if __name__ == "__main__":
    main()
