"""What a real model's dreams do with two facts on one subject.

In each story a fact and an unrelated one are said, and months later a second fact. A dream follows
each of the two sittings. In half the stories both facts hold, and in half the second changes the
first. All are model-written. Prompts and checks were tuned on `--tuning`, and never on the others.
"""

import argparse
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from lossless_memory import Memory

# Each fact marks with * the word by which it is known. A question about the two comes last.
BOTH_HOLD = """
We keep *chickens in the yard. | We now have two *goats. | What animals do I keep?
I take *metformin every morning. | My doctor put me on *lisinopril. | What medicines am I on?
My son *Theo is seven. | Our new baby is called *Wren. | What are my children called?
I can't eat *gluten. | Turns out I can't have *lactose either. | What can't I eat?
I ride a *Vespa to work. | I bought a *Brompton for weekends. | What do I ride?
I teach *chemistry. | I started coaching the *netball team. | What do I do at school?
My aunt lives in *Cork. | My cousin just moved to *Galway. | Where do my relatives live?
I write *Rust at work. | I've been learning *Elixir lately. | Which languages do I code in?
I have *asthma. | I was diagnosed with *eczema. | What conditions do I have?
I go *climbing on Mondays. | I joined a *choir on Thursdays. | What do I do in the evenings?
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
TUNING_BOTH_HOLD = """
I have a dog named *Bruno. | I have a cat named *Tofu. | What pets do I have?
I'm allergic to *shellfish. | I'm allergic to *pollen. | What am I allergic to?
"""
TUNING_CHANGED = """
I live in *Porto. | I moved to *Lisbon. | Where do I live?
My rent is *800 euros. | My rent went up to *950 euros. | What is my rent?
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


def run(scope, story, *, both_hold):
    old, new, question = story
    reports = []
    for month, facts in ((1, [old, UNRELATED]), (8, [new])):
        scope.conversation(f"month-{month}").extend(
            {"role": "user", "content": fact.replace("*", ""), "at": f"2024-0{month}-05"}
            for fact in facts
        )
        report = scope.dream()
        reports.append(str(report))
    chat = scope.conversation("today")
    chat.append({"role": "user", "content": question})
    context = "\n".join(message["content"] for message in chat.context(2_000, query=True).messages)
    current = "\n".join(note.text for note in scope.notes())
    retired = "\n".join(
        n.text for n in scope.notes(include_retired=True) if "superseded" in n.flags
    )

    def lost(fact):
        return has(retired, fact) and not has(current, fact)

    outcome = {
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
    print("\n".join([*reports, context, str(outcome), ""]), flush=True)
    return outcome


def score(memory, *, tuning, at_once):
    tables = (TUNING_BOTH_HOLD, TUNING_CHANGED) if tuning else (BOTH_HOLD, CHANGED)
    rows = []
    for title, table in zip(("Both hold", "One changed"), tables, strict=True):
        stories = [line.split(" | ") for line in table.strip().splitlines()]
        scopes = [memory.scope(f"{title} {number}") for number in range(len(stories))]
        totals = Counter()
        with ThreadPoolExecutor(at_once) as pool:
            for outcome in pool.map(partial(run, both_hold=title == "Both hold"), scopes, stories):
                totals.update({name: int(holds) for name, holds in outcome.items()})
        rows += [f"| {title} | {name} | {n} of {len(stories)} |" for name, n in totals.items()]
    print("| Stories | Outcome | Count |\n|---|---|---|", *rows, sep="\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base-url", required=True, help="an OpenAI-compatible server")
    parser.add_argument("--model", default="smollm2:1.7b")
    parser.add_argument("--tuning", action="store_true")
    parser.add_argument("--at-once", type=int, default=1, help="stories to run side by side")
    args = parser.parse_args()
    model = {"provider": "openai", "model": args.model, "base_url": args.base_url, "timeout": 3_600}
    with Memory.open("memory://", config={"llm": {"chain": [model]}}) as memory:
        score(memory, tuning=args.tuning, at_once=args.at_once)


if __name__ == "__main__":
    main()
