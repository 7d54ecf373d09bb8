"""What each classifier is fitted on. `README.md` says what the labels mean."""

from collections.abc import Mapping
from typing import NamedTuple

from training import labelled


class Job(NamedTuple):
    """`files` names each file of `text/`, with the labels to rename in it.

    In a sentence with several labels, the `wanted` ones win, and the report says how well they
    are told from the rest.
    """

    files: Mapping[str, Mapping[str, str]]
    wanted: str
    width: int = 48

    def examples(self):
        return [
            labelled.parse(line, renamed)
            for name, renamed in self.files.items()
            for line in labelled.lines(name)
        ]


JOBS = {
    "statements": Job(
        {
            "everyday": {},
            "contrasts": {},
            "tastes": {},
            "work": {},
            "developers": {"routine": "ask"},
        },
        wanted="health rule people home work self owns limit taste plan change",
        width=64,
    ),
    "developers": Job({"developers": {}}, wanted="rule plan change"),
    "agents": Job({"agents": {}}, wanted="finding decision correction"),
}
