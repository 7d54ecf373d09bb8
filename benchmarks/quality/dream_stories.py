"""How often `dream` ends with the new fact current and the old one superseded, on a real model.

Each story is three messages, months apart: a fact, the change to it, and an unrelated fact that
must be left alone. It reads a dry run's plan, which is what a real run applies. With `--both-hold`
the stories are of two facts on one subject, of which neither replaces the other.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor

from lossless_memory import Memory

# Each message marks with * the word by which its note is known.
STORIES = [
    ("I live in *Porto.", "I moved to *Lisbon.", "I play the *cello."),
    ("I work at *Siemens.", "I started a new job at *Bosch.", "I'm allergic to *peanuts."),
    ("I drive a *Fiat.", "I sold my car and bought a *Volvo.", "My sister is called *Ines."),
    ("My rent is *800 euros.", "My rent went up to *950 euros.", "I speak *Dutch."),
    ("I'm *single.", "I got *married.", "I have a cat named *Miso."),
    ("My dentist is Dr *Okafor.", "My new dentist is Dr *Lind.", "I love *hiking."),
    ("I study *biology.", "I switched my degree to *law.", "I was born in *Leeds."),
    ("My phone is a *Pixel.", "I replaced my phone with an *iPhone.", "I grow *tomatoes."),
    ("My favourite drink is *coffee.", "My favourite drink is now *tea.", "I'm a *nurse."),
    ("Ich wohne in *Bonn.", "Ich bin nach *Leipzig gezogen.", "Ich spiele *Schach."),
]
BOTH_HOLD = [
    ("I play the *violin.", "I also play the *piano.", "I live in *Graz."),
    ("I have a dog named *Bruno.", "I have a cat named *Tofu.", "I work as a *baker."),
    ("I speak *French.", "I am learning *Korean.", "I drive a *Skoda."),
    ("I'm allergic to *shellfish.", "I'm allergic to *pollen.", "I collect *stamps."),
    ("My brother lives in *Oslo.", "My mother lives in *Turin.", "I love *jazz."),
]


def run(memory, stories, number):
    old, new, other = stories[number]
    order = (old, other, new) if number % 2 else (other, old, new)
    scope = memory.scope(f"story-{number}")
    scope.conversation("chat").extend(
        {"role": "user", "content": text.replace("*", ""), "at": f"2024-0{month}-05"}
        for month, text in zip((1, 4, 8), order, strict=True)
    )
    dream = scope.dream(dry_run=True)
    notes = {change.id: change.text.lower() for change in dream.changes if change.sources}
    retired = {id for change in dream.changes for id in change.replaces}

    def has_note(message, *, current):
        word = message.partition("*")[2].split()[0].rstrip(".").lower()
        return any(word in text and (id not in retired) == current for id, text in notes.items())

    outcome = {
        "The new fact is current": has_note(new, current=True),
        "The old fact is as it should be": has_note(old, current=stories is BOTH_HOLD),
        "The unrelated fact is current": has_note(other, current=True),
    }
    outcome["All three"] = all(outcome.values())
    print(f"\n## {new}\n{dream}\n{outcome}", flush=True)
    return outcome


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--base-url", required=True, help="an OpenAI-compatible server")
    parser.add_argument("--model", default="smollm2:1.7b")
    parser.add_argument("--at-once", type=int, default=1, help="stories to run side by side")
    parser.add_argument("--both-hold", action="store_true")
    args = parser.parse_args()
    stories = BOTH_HOLD if args.both_hold else STORIES
    model = {"provider": "openai", "model": args.model, "base_url": args.base_url, "timeout": 3_600}
    config = {"llm": {"chain": [model], "input_tokens": 1_500}}
    with (
        Memory.open("memory://", config=config) as memory,
        ThreadPoolExecutor(args.at_once) as pool,
    ):
        outcomes = list(pool.map(lambda n: run(memory, stories, n), range(len(stories))))
    print(f"\n| Outcome | Of {len(outcomes)} stories |\n|---|---|")
    for name in outcomes[0]:
        print(f"| {name} | {sum(outcome[name] for outcome in outcomes)} |")


if __name__ == "__main__":
    main()
