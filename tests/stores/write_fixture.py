"""Write stores with every record type, a profile, a coding project and saved indexes.

All later versions must open them.

    python -m tests.stores.write_fixture NAME     # creates fixtures/NAME.tar.xz

Add a fixture whenever something new is stored. Never change or remove one that was released.
"""

import io
import json
import re
import subprocess
import sys
import tarfile
import tempfile
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import attrs

from lossless_memory import Memory
from lossless_memory.journal import backup, codec
from lossless_memory.journal.journal import Journal
from lossless_memory.journal.records.conversation import ContextSnapshot
from lossless_memory.journal.records.journal import Claim, ModelCall
from lossless_memory.journal.records.notes import ExtractedEntity, Extraction, Relation
from lossless_memory.journal.records.synthesis import (
    Dreamed,
    FailedSynthesis,
    MemoryFiles,
    Skill,
    Statement,
    Synthesis,
)
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.protocols import FORGOTTEN
from lossless_memory.testing.conformance import read_all
from tests.harness.postgres_server import Postgres, find_postgres
from tests.harness.soak import embed
from tests.stores.lived_in import RULE, TRAITS, live_in, make_clone
from tests.support import assistant, calling, chatter, result, system, url_for, user

FIXTURES = Path(__file__).parent / "fixtures"
SCHEMA = "fixture"
THEN = datetime(2024, 5, 1, tzinfo=UTC)


def converse(memory):
    chat = memory.conversation("chat")
    history = [
        system("Be brief."),
        user("Ana works at Acme in Lisbon.", id="first", name="Rui", at=THEN.isoformat()),
        assistant("Noted.", metadata={"site": "s7"}),
        calling("call-1"),
        result("call-1", "a\0b\ud83d 记忆 🙂"),
        *chatter(30),
    ]
    first = chat.sync(history)[1]
    chat.context(500)
    chat.sync([*history[:-1], assistant("An answer that was regenerated.")])
    later = memory.conversation("later", continues="chat")
    memory.forget(later.append(user("My PIN is 4711.")).id)
    later.append(user([{"type": "text", "text": "The ferry leaves at nine."}]))
    return first


def take_notes(memory, said):
    tea = memory.remember("likes tea", tags=["drink"], sources=[said.id], metadata={"sure": 0.5})
    memory.remember("likes tea", tags=["hot"], pinned=True)
    memory.remember("likes tea")
    coffee = memory.remember("likes coffee", kind="profile", expires_at="2999-01-01")
    memory.consolidate([tea.id, coffee.id], "likes hot drinks", reason="both are hot")
    memory.restore(coffee.id)
    for city in ("Porto", "Lisbon"):
        memory.remember(f"lives in {city}", key="home")
    memory.memorize("Ferries run hourly.", description="a timetable")
    memory.scope("用户/2").remember("keeps bees")
    return coffee


def talk_at_length(memory):
    """Say enough for the indexes of statements and of lessons to be saved."""
    memory.conversation("chat").extend([user(TRAITS[0]), user(RULE), *[assistant("Ok.")] * 500])
    memory.profile()
    memory.lessons()


def what_models_write(said, note):
    ids = (said.id,)
    named = ExtractedEntity(name="Ana", type="person", aliases=("Aninha",), mentions=ids)
    relation = Relation(subject="Ana", predicate="works at", object="Acme", sources=ids)
    statement = Statement(section="Profile", text=note.text, sources=(note.id,))
    skill = Skill(slug="brew", description="Brewing", body="Grind first.", sources=(note.id,))
    return [
        Claim(job="dream", holder="a", machine="b", pid=1, at=THEN, until=THEN),
        ModelCall(purpose="synthesis", model="m", outcome="ok", seconds=0.5, input_tokens=9),
        Extraction(sources=ids, model="m", entities=(named,), relations=(relation,)),
        Synthesis(text="Ana has a job.", sources=ids, citations=ids, model="m", seconds=1, key="k"),
        FailedSynthesis(job="synthesis"),
        Dreamed(read=ids),
        ContextSnapshot(
            conversation="chat",
            after=said.id,
            head=1,
            format="anthropic",
            digest="0",
            notes=(note.id,),
            profile=((note.id, 0, 5),),
            recalled=((said.id, 0, 3, 0.5, 1, ("stale",)),),
        ),
        MemoryFiles(sources=(note.id,), model="m", statements=(statement,), skills=(skill,)),
    ]


def contents(store):
    """Return every record with all its fields, defaults included, and what the facade shows."""
    found = {}
    with Memory.open(store=store, embedder=embed) as root:
        for scope in root.scopes():
            memory, rows = root.scope(scope), read_all(store, scope)
            records = [codec.decode(*row[2:]) for row in rows if row.type != FORGOTTEN]
            chats = {id: memory.conversation(id).messages() for id in memory.conversations()}
            found[scope] = {
                "records": [{"type": each.type, **attrs.asdict(each)} for each in records],
                "messages": {id: [each.raw for each in said] for id, said in chats.items()},
                "notes": sorted(note.text for note in memory.notes()),
            }
    return json.loads(json.dumps(found, default=datetime.isoformat))


def fill(store, url):
    with Memory.open(store=store, embedder=embed) as memory:
        said = converse(memory)
        derived = what_models_write(said, take_notes(memory, said))
        talk_at_length(memory.scope("long"))
        Journal(store).commit(lambda _: derived)
        backup.dump(store, dump := io.BytesIO())
        backup.overwrite(lambda: store, io.BytesIO(dump.getvalue()), "default")
    with tempfile.TemporaryDirectory() as home:
        live_in(url, make_clone(Path(home, "shop")), home, embed)
    return contents(store)


def write(folder):
    expected = {}
    for backend in ("duckdb", "lancedb"):
        url = url_for(backend, folder)
        with closing(open_store(url)) as store:
            expected[backend] = fill(store, url)
            backup.dump(store, folder / "dump.jsonl")
    with closing(open_store("memory://")) as restored:
        backup.restore(lambda: restored, folder / "dump.jsonl")
        expected["dump"] = contents(restored)
    with Postgres() as server, closing(open_store(url := server.url(SCHEMA))) as store:
        expected["postgres"] = fill(store, url)
        command = [find_postgres() / "pg_dump", "--inserts", "--no-owner", url.partition("?")[0]]
        sql = subprocess.run(command, capture_output=True, text=True, check=True).stdout
        (folder / "postgres.sql").write_text(re.sub(r"(?m)^\\(un)?restrict .*$", "", sql))
    (folder / "expected.json").write_text(json.dumps(expected))


def main(name):
    def anonymous(member):
        return member.replace(uid=0, gid=0, uname="", gname="", deep=False)

    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder))
        with tarfile.open(FIXTURES / f"{name}.tar.xz", "x:xz") as archive:
            archive.add(folder, ".", filter=anonymous)


if __name__ == "__main__":
    main(*sys.argv[1:]) if len(sys.argv) == 2 else sys.exit(__doc__)
