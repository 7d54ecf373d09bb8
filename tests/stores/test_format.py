"""What earlier versions stored still opens, and what a later one stores is refused or kept."""

import json
import tarfile
from contextlib import closing

import psycopg
import pytest

from lossless_memory import IncompatibleStore, Memory
from lossless_memory.interfaces.coding_agents import briefing
from lossless_memory.interfaces.coding_agents.capture import Capture
from lossless_memory.interfaces.coding_agents.project import project_of
from lossless_memory.interfaces.coding_agents.projects import Choice, Projects
from lossless_memory.journal import backup
from lossless_memory.journal.records import RECORD_TYPES
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.testing.conformance import make_rows, read_all
from tests.harness.soak import embed
from tests.stores import lived_in
from tests.stores.write_fixture import FIXTURES, SCHEMA, contents
from tests.support import url_for, user

ARCHIVES = sorted(FIXTURES.glob("*.tar.xz"))


@pytest.fixture(autouse=True)
def own_home(tmp_path, monkeypatch):
    for name in ("HOME", "XDG_DATA_HOME"):
        monkeypatch.setenv(name, str(tmp_path / "home"))


def unpack(archive, folder):
    with tarfile.open(archive) as opened:
        opened.extractall(folder, filter="data")
    return json.loads((folder / "expected.json").read_text())


def without_new_fields(now, then):
    if isinstance(now, dict) and isinstance(then, dict):
        return {key: without_new_fields(now[key], then[key]) for key in then if key in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(without_new_fields, now, then))
    return now


def check_profile(store, *, has_indexes):
    embedded = []

    def counted(texts):
        embedded.extend(texts)
        return embed(texts)

    counted.__qualname__ = counted.__name__ = "embed"  # Vectors are saved under this name.
    saved = " ".join(store.producers("person"))
    assert ("/vectors/" in saved) == has_indexes
    with Memory.open(store=store, embedder=counted) as root:
        memory = root.scope("person")
        memory.embed_pending()
        assert any("Lisbon" in text for text in embedded) != has_indexes
        profile = {entry.text for entry in memory.profile()}
        assert profile == {*lived_in.TRAITS, "Prefers short answers"}
        for mode in ("full_text", "semantic"):
            assert memory.recall("in Lisbon.", mode=mode)[0].text == "I live in Lisbon."
        assert memory.doctor().problems == ()


def check_project(store, folder):
    """Version 0.2 knew a project by its path, and later ones know any clone."""
    with Memory.open(store=store, embedder=embed) as root:
        scopes = root.scopes()
        by_path = project_of(lived_in.FOLDER).scope_by_path in scopes
        cwd = lived_in.FOLDER if by_path else str(lived_in.make_clone(folder / "clone"))
        projects = Projects(root, Choice())
        [again] = Capture(root, projects).store(lived_in.write_log(folder), cwd)
        memory = projects.memory_of(project_of(cwd))
        assert (again.added, memory.grep("walrus"), root.scopes()) == (0, [], scopes)
        told = briefing.briefing(memory, None, None)
        assert lived_in.RULE in told
        assert lived_in.DECISION in told
        assert memory.doctor().problems == ()


def check_whole_and_usable(store, expected, folder, *, has_indexes):
    if "person" in expected:
        check_profile(store, has_indexes=has_indexes)
    assert without_new_fields(contents(store), expected) == expected
    if "person" in expected:
        check_project(store, folder)
    with Memory.open(store=store, embedder=embed) as memory:
        assert memory.doctor().problems == ()
        if "long" in expected:
            long = memory.scope("long")
            assert lived_in.TRAITS[0] in [entry.text for entry in long.profile()]
            assert lived_in.RULE in [lesson.text for lesson in long.lessons()]
        [hit] = memory.recall("Acme", k=1, kinds="message")
        assert hit.record.external_id == "first"
        assert "synthesis" in memory.forget(hit.id).counts
        chat = memory.conversation("later")
        chat.append(user("Still here."))
        last = chat.context(500).messages[-1]  # Today's date comes before the user's words.
        assert (last["role"], last["content"].splitlines()[-1]) == ("user", "Still here.")
        assert memory.doctor().problems == ()


@pytest.mark.parametrize("kind", ["duckdb", "lancedb", "dump"])
@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_an_earlier_store_opens_whole_and_can_be_worked_on(archive, kind, tmp_path):
    expected = unpack(archive, tmp_path)[kind]
    with closing(open_store(url_for("memory" if kind == "dump" else kind, tmp_path))) as store:
        if kind == "dump":
            backup.restore(lambda: store, tmp_path / "dump.jsonl")
        check_whole_and_usable(store, expected, tmp_path, has_indexes=kind != "dump")


@pytest.mark.parametrize("archive", ARCHIVES, ids=lambda path: path.name)
def test_earlier_data_opens_on_postgres(archive, postgres, tmp_path):
    """A release without this backend left a dump to restore."""
    expected, url = unpack(archive, tmp_path), postgres.url(SCHEMA)
    with psycopg.connect(url.partition("?")[0]) as db:
        db.execute(f"DROP SCHEMA IF EXISTS {SCHEMA} CASCADE")
        if "postgres" in expected:
            db.execute((tmp_path / "postgres.sql").read_bytes())
    with closing(open_store(url)) as store:
        if "postgres" not in expected:
            backup.restore(lambda: store, tmp_path / "dump.jsonl")
        held = expected.get("postgres", expected["dump"])
        check_whole_and_usable(store, held, tmp_path, has_indexes="postgres" in expected)


def test_the_fixtures_hold_every_record_type(tmp_path):
    stores = (unpack(archive, tmp_path / archive.name)["duckdb"] for archive in ARCHIVES)
    stored = {record["type"] for store in stores for record in store["default"]["records"]}
    assert set(RECORD_TYPES) - stored == {"unknown"}, "Add it to write_fixture.py, and run that."


@pytest.mark.parametrize(("backend", "module"), [("duckdb", "connection"), ("lancedb", "location")])
def test_a_newer_format_is_refused_and_left_alone(backend, module, tmp_path, monkeypatch):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    with monkeypatch.context() as future:
        future.setattr(f"lossless_memory_{backend}.{module}.FORMAT_VERSION", 2)
        future.setattr("lossless_memory.backend.store_errors.FORMAT_VERSION", 2)
        open_store(url := url_for(backend, tmp_path)).close()
    before = files()
    with pytest.raises(IncompatibleStore, match=r"format 2.*Upgrade"):
        Memory.open(url, embedder=None)
    assert files() == before


def test_later_types_and_fields_are_carried_along(url, tmp_path):
    note, novel = make_rows(0, "", "")
    rows = [
        note._replace(payload='{"text":"likes tea","mood":1}'),
        novel._replace(type="poem", payload='{"lines":[]}'),
    ]
    with closing(open_store(url)) as store, closing(open_store("memory://")) as target:
        store.commit("default", rows, 0)
        with Memory.open(store=store, embedder=None) as memory:
            assert [hit.text for hit in memory.recall("tea")] == ["likes tea"]
            assert memory.doctor().ok
        backup.dump(store, tmp_path / "dump")
        backup.restore(lambda: target, tmp_path / "dump")
        assert read_all(target, "default") == rows
