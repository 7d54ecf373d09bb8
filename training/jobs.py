"""What each classifier is fitted on. `README.md` says what the labels mean."""

from collections.abc import Mapping
from typing import NamedTuple

from training import labelled


class Job(NamedTuple):
    """`files` names each file of `text/`, with the labels to rename in it.

    In a sentence with several labels, the `wanted` ones win, and the report says how well they
    are told from the rest. A job that is `taught` also learns from `teacher.py`. `frames`
    names a file of messages with a gap, for `labelled.framed`.
    """

    files: Mapping[str, Mapping[str, str]]
    wanted: str
    width: int = 48
    taught: bool = False
    frames: str | None = None
    epochs: int = 3
    """The teacher's."""
    invented: int = 50_000
    """How many rewordings the teacher labels, beside the users' messages in `sets`."""
    sets: tuple[str, ...] = ("longmemeval", "memora")  # MIT and Apache-2.0.

    def examples(self):
        return [
            example
            for name, renamed in self.files.items()
            for line in labelled.read(name, renamed)
            for example in line
        ]

    def target(self, names, labels):
        """Return each label's share in a sentence whose clauses have these names."""
        winners = names.intersection(self.wanted.split()) or names
        return [(label in winners) / len(winners) for label in labels]


SMALL = {"taught": True, "epochs": 5, "invented": 20_000, "sets": ()}
_NO_SMALL_TALK = """ask change health home limit other owns passing people plan play rule scene self
    taste work world"""
AS_REQUESTS = dict.fromkeys(_NO_SMALL_TALK.split(), "own") | {"once": "follow"}

JOBS = {
    "statements": Job(
        {
            "everyday": {},
            "contrasts": {},
            "tastes": {},
            "work": {},
            "asides": {},
            "changes": {},
            "scenes": {},
            "plain": {},
            "developers": {"routine": "ask"},
        },
        wanted="health rule people home work self owns limit taste plan change",
        width=80,
        taught=True,
        frames="frames",
    ),
    "developers": Job({"developers": {}, "reports": {}}, wanted="rule plan change", **SMALL),
    "agents": Job({"agents": {}}, wanted="finding decision correction built", **SMALL),
    "requests": Job(
        {"requests": {}, "everyday": AS_REQUESTS, "tastes": AS_REQUESTS}, wanted="chat", width=32
    ),
}
