import json
import logging
import secrets
import select
import socket
import sys
import threading
import traceback
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import closing, suppress
from datetime import UTC, datetime
from functools import partial

import duckdb
import pytest
from hypothesis import settings
from hypothesis.stateful import run_state_machine_as_test

from lossless_memory import (
    Config,
    IncompatibleStore,
    InvalidInput,
    Memory,
    MissingExtra,
    StoreBusy,
    StoreError,
)
from lossless_memory.adapter import limit_outage_wait
from lossless_memory.backend import StoreConfig
from lossless_memory.journal import backup
from lossless_memory.journal.scope_cache import open_store
from lossless_memory.testing import StoreConformance
from lossless_memory.testing.conformance import add, make_rows, read_all, segment
from tests.harness import faults
from tests.harness.postgres_server import PASSWORD, find_pgbouncer
from tests.harness.seaweed import HOST, free_ports
from tests.history.test_machine import Conversations
from tests.journal.test_backup import check_overwriting
from tests.recall.helpers import Hashing
from tests.support import assistant, calling, chatter, unavailable, user


def new_schema():
    return f"s{secrets.token_hex(6)}"


@pytest.fixture
def schema():
    return new_schema()


@pytest.fixture
def url(postgres, schema):
    return postgres.url(schema)


@pytest.fixture(scope="module")
def pgbouncer(postgres):
    if not find_pgbouncer():
        unavailable("PgBouncer is not installed; see tests/harness/postgres_server.py")
    with postgres.pgbouncer() as port:
        yield port


class Relay:
    """Passes connections on to the server, counts round trips, and can cut one off at a marker."""

    def __init__(self, port):
        self._listener, self._target = socket.create_server((HOST, 0)), port
        self.port = self._listener.getsockname()[1]
        self.round_trips, self.cuts = 0, []
        self.marker = self.deliver = None
        self.silent = False
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while client := self._listener.accept()[0]:
                threading.Thread(target=self._relay, args=[client], daemon=True).start()

    def _relay(self, client):
        with client, socket.create_connection((HOST, self._target)) as server, suppress(OSError):
            while data := (source := select.select([client, server], [], [])[0][0]).recv(2**20):
                if source is client and self.marker and self.marker in data:
                    self.marker = None
                    self.cuts.append(data)
                    if self.deliver:
                        server.sendall(data)
                        server.recv(1)
                    return
                if self.silent:
                    continue
                self.round_trips += source is client
                (server if source is client else client).sendall(data)


@pytest.fixture
def relay(postgres):
    with closing(Relay(postgres.port)) as running:
        yield running


class TestPostgres(StoreConformance):
    @pytest.fixture
    def open_store(self, url):
        return partial(open_store, url)

    @pytest.fixture
    def stored_bytes(self, postgres, schema):
        return partial(postgres.stored_bytes, schema)


@pytest.mark.slow
class TestBehindPgBouncer(TestPostgres):
    @pytest.fixture
    def url(self, postgres, schema, pgbouncer):
        return postgres.url(schema, port=pgbouncer)

    def test_its_refusals_get_their_remedies(self, url):
        with pytest.raises(StoreError, match="Check the user and the password"):
            open_store(url.replace(PASSWORD, "wrong"))
        with pytest.raises(StoreError, match="CREATE DATABASE"):
            open_store(url.replace("/memory?", "/absent?"))


def test_the_state_machine_holds_and_agrees_with_the_reference_backend(postgres):
    def machine():
        both = Conversations(["memory"])
        both.places.append({"url": postgres.url(new_schema())})
        return both

    run_state_machine_as_test(machine, settings=settings(max_examples=4, stateful_step_count=25))


def test_it_ranks_as_the_others_do_and_takes_copies_and_dumps(postgres, url, tmp_path):
    def answers(where):
        with Memory.open(where, embedder=Hashing()) as memory:
            return [(hit.id, round(hit.score, 4)) for hit in memory.recall("order 1007 depot")]

    with Memory.open(tmp_path / "a.duckdb", embedder=None) as memory:
        memory.conversation("chat").extend(chatter(60))
    restored = postgres.url(new_schema()).replace("postgresql://", "postgres://")
    with closing(open_store(tmp_path / "a.duckdb")) as source, closing(open_store(url)) as first:
        backup.copy(source, lambda: first)
        backup.dump(first, tmp_path / "dump")
        with closing(open_store(restored)) as second:
            backup.restore(lambda: second, tmp_path / "dump")
            assert read_all(second, "default") == read_all(source, "default")
    assert answers(url) == answers(url) == answers(restored) == answers(tmp_path / "a.duckdb") != []


def test_the_views_are_those_of_duckdb(postgres, url, schema, tmp_path):
    def text(words):
        return {"type": "text", "text": words}

    def result(content):
        return {"type": "tool_result", "tool_use_id": "t", "content": content}

    def comparable(value, column):
        if isinstance(value, datetime):
            return value if value.tzinfo else value.replace(tzinfo=UTC)
        is_json = column in ("data", "raw", "metadata") and isinstance(value, str)
        return json.loads(value) if is_json else value

    def table(cursor):
        names = [column[0] for column in cursor.description]
        return names, [list(map(comparable, row, names)) for row in cursor.fetchall()]

    path = tmp_path / "a.duckdb"
    with Memory.open(path, embedder=None, llm=lambda _: "They ordered.") as memory:
        chat = memory.conversation("c")
        said = chat.extend([*chatter(30), user("\ud83d \\ud83d 🙂", name="Ana"), assistant("Hi")])
        chat.context(400)
        chat.extend([user([text("one"), text("two")]), calling("c")])
        chat.append(user([result("bare"), result([text("nested")])]))
        memory.remember("Tea", tags=["a"], sources=[said[0].id], expires_at="2099-01-01")
        memory.remember("Cake", metadata={"site": 7}, pinned=True)
        memory.memorize("A document.", description="About it")
        memory.synthesize(ids=[said[0].id])
        memory.forget(said[-1].id)
    with closing(open_store(path)) as source, closing(open_store(url)) as target:
        backup.copy(source, lambda: target)
    with duckdb.connect(path, read_only=True) as theirs, postgres.connect() as ours:
        views = theirs.sql("SELECT view_name FROM duckdb_views() WHERE NOT internal").fetchall()
        for (view,) in views:
            expected = table(theirs.execute(f"SELECT * FROM {view} ORDER BY 2"))
            assert table(ours.execute(f"SELECT * FROM {schema}.{view} ORDER BY 2")) == expected
            assert expected[1], view
        with Memory.open(url, embedder=None) as memory:
            memory.conversation("nul").append(user("a\0b"))
        query = f"SELECT text FROM {schema}.messages WHERE conversation = 'nul'"
        assert ours.execute(query).fetchall() == [("a\ufffdb",)]


def test_workers_may_create_the_schema_at_once(url):
    with ThreadPoolExecutor(6) as pool:
        stores = list(pool.map(open_store, [url] * 6))
    assert [add(store, "s", "a")[0].seq for store in stores] == [1, 2, 3, 4, 5, 6]
    for store in stores:
        store.close()


def test_a_commit_of_several_statements_is_one_transaction(url):
    with closing(open_store(url)) as store:
        rows = make_rows(0, "a" * 9_000_000, "b")
        with pytest.raises(StoreError):
            store.commit("s", [rows[0], rows[1]._replace(payload="\0")], 0)
        assert store.head("s") == 0
        store.commit("s", rows, 0)
        assert read_all(store, "s") == rows


def test_a_stuck_writer_holds_up_its_own_scope_alone_and_not_for_ever(postgres, url, schema):
    open_store(url).close()  # Creating the tables may take longer than this timeout.
    with closing(open_store(url, StoreConfig(timeout=2))) as store, postgres.connect() as db:
        with db.transaction(force_rollback=True):
            db.execute(f"INSERT INTO {schema}.journal VALUES ('s', 1, 1, 'x', 'note', 0, 0, '')")
            assert add(store, "other", "a")
            with pytest.raises(StoreBusy, match="holds a lock"):
                add(store, "s", "refused")
        assert add(store, "s", "b") == read_all(store, "s")


@pytest.mark.parametrize("deliver", [True, False], ids=["answer lost", "request lost"])
def test_a_connection_lost_in_a_commit_stores_it_once(postgres, schema, relay, deliver):
    with Memory.open(postgres.url(schema, port=relay.port), embedder=None) as memory:
        chat = memory.conversation("chat")
        relay.marker, relay.deliver = b"said once", deliver
        said = chat.append(user("said once"))
        assert len(relay.cuts) == 1
        assert chat.messages() == [said]
    assert postgres.stored_bytes(schema).count(b"said once") == 1


@pytest.mark.slow
def test_a_server_that_falls_silent_is_an_error_and_not_a_hang(postgres, schema, relay):
    with closing(open_store(postgres.url(schema))) as direct:
        url = postgres.url(schema, port=relay.port)
        with closing(open_store(url, StoreConfig(timeout=3))) as store:
            relay.silent = True
            with pytest.raises(StoreError, match="whole or not at all"):
                store.commit("s", make_rows(0, "a"), 0)
        assert direct.head("s") == 0


@pytest.mark.slow
def test_a_caller_in_a_hurry_waits_for_a_slow_statement_but_not_a_silent_server(
    postgres, schema, relay
):
    def add_in_a_hurry(text):
        with limit_outage_wait(0.05):
            return add(store, "s", text)

    url, config = postgres.url(schema, port=relay.port), StoreConfig(timeout=3_600)
    with closing(open_store(url, config)) as store, ThreadPoolExecutor(1) as pool:
        with postgres.connect() as db, db.transaction():
            db.execute(f"LOCK {schema}.journal")
            slow = pool.submit(add_in_a_hurry, "slow")
            assert not wait([slow], 1).done
        assert slow.result() == read_all(store, "s")
        relay.silent = True
        with pytest.raises(StoreError, match="does not answer"):
            pool.submit(add_in_a_hurry, "refused").result(60)


@pytest.mark.slow
def test_a_caller_in_a_hurry_does_not_wait_long_for_a_new_connection(postgres, schema, relay):
    def head_in_a_hurry(scope):
        with limit_outage_wait(0.05):
            return store.head(scope)

    url = postgres.url(schema, port=relay.port) + "&pool_size=1&connect_timeout=90"
    with closing(open_store(url)) as store, ThreadPoolExecutor(2) as pool:
        relay.silent = True
        calls = [pool.submit(head_in_a_hurry, scope) for scope in "ab"]
        assert all(isinstance(call.exception(60), StoreError) for call in calls)
        relay.silent = False


def test_the_tables_can_be_partitioned_by_scope(postgres, url, schema):
    open_store(url).close()
    with postgres.connect() as db:
        db.execute(f"SET search_path = {schema}")
        for table in ("journal", "segments"):
            db.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
            db.execute(
                f"CREATE TABLE {table} (LIKE old_{table} INCLUDING ALL) PARTITION BY HASH (scope)"
            )
            for n in (0, 1):
                part = f"PARTITION OF {table} FOR VALUES WITH (MODULUS 2, REMAINDER {n})"
                db.execute(f"CREATE TABLE {table}_{n} {part}")
    with closing(open_store(url)) as store:
        for scope in "abcd":
            first, second = add(store, scope, "x", "y")
            store.save_segment(scope, segment(1, 1))
            store.purge(scope, [2])
            assert read_all(store, scope) == [first, second.blanked()]
            assert list(store.segments(scope, "p")) == [segment(1, 1)]
        assert store.scopes() == list("abcd")


def test_a_recall_in_a_loaded_scope_is_one_round_trip(postgres, schema, relay):
    url = postgres.url(schema, port=relay.port) + "&pool_size=1"
    with Memory.open(url, embedder=Hashing()) as memory:
        memory.conversation("chat").extend(chatter(20))
        memory.recall("order")
        before = relay.round_trips
        assert memory.recall("depot")
        assert relay.round_trips == before + 1


@pytest.mark.slow
def test_a_crash_of_the_server_loses_nothing_and_heals_by_itself(postgres, url):
    with closing(open_store(url)) as store, ThreadPoolExecutor(1) as pool:
        with closing(open_store(url, StoreConfig(timeout=1))) as hasty:
            rows = add(store, "s", "a")
            postgres.stop()
            try:
                waiting = pool.submit(add, store, "s", "b")
                with pytest.raises(StoreError, match="server is running"):
                    hasty.head("s")
                with pytest.raises(StoreError, match="Cannot connect"):
                    hasty.head("s")
            finally:
                postgres.start()
        assert [*rows, *waiting.result()] == read_all(store, "s")


@pytest.mark.slow
def test_random_kills_of_workers_and_of_the_server_lose_nothing(postgres, tmp_path):
    problems, counts = faults.run("postgres", 6, tmp_path, server=postgres)
    assert problems == []
    assert counts["append"] > 0
    assert counts["cut short"] > 0


def test_writes_go_on_once_the_url_leads_to_a_server_that_takes_them(postgres, url, schema):
    """A role's setting holds for a connection's life, as a demoted primary's refusal does."""
    with postgres.connect("admin") as admin:
        admin.execute(f"CREATE USER {schema} PASSWORD '{PASSWORD}'")
        admin.execute(f"CREATE SCHEMA {schema} AUTHORIZATION {schema}")
        url = url.replace("//agent:", f"//{schema}:")
        open_store(url).close()
        admin.execute(f"ALTER ROLE {schema} SET default_transaction_read_only = on")
        with closing(open_store(url)) as tried, closing(open_store(url)) as idle:
            with pytest.raises(StoreError, match="primary server"):
                add(tried, "s", "refused")
            assert idle.head("s") == 0
            admin.execute(f"ALTER ROLE {schema} RESET default_transaction_read_only")
            assert [*add(tried, "s", "a"), *add(idle, "s", "b")] == read_all(idle, "s")


def test_a_new_primary_that_lacks_the_last_commit_is_reported_once(postgres, url, schema):
    with Memory.open(url, embedder=None) as memory, postgres.connect() as db:
        memory.remember("Replicated.")
        db.execute(f"DELETE FROM {schema}.journal WHERE id = %s", [memory.remember("Lost.").id])
        with pytest.raises(StoreError, match="failed over"):
            memory.remember("Refused.")
        memory.remember("Later.")
        assert [note.text for note in memory.notes()] == ["Replicated.", "Later."]


def test_a_scope_is_overwritten_under_an_open_worker(postgres, url, schema):
    with closing(open_store(url)) as store, postgres.connect() as db:
        check_overwriting(store)
        assert db.execute(f"SELECT count(*) FROM {schema}.messages").fetchone() == (29,)


def test_forget_removes_the_rows_and_says_what_a_database_keeps(postgres, url, schema):
    with Memory.open(url, embedder=Hashing()) as memory:
        said = memory.conversation("chat").extend([user("My PIN is 4711."), user("Keep this.")])
        kept = " ".join(memory.forget(said[0].id).out_of_reach)
    assert all(words in kept for words in ("dead tuples", "WAL", "replicas"))
    assert b"PIN" not in postgres.stored_bytes(schema)
    assert b"Keep this." in postgres.stored_bytes(schema)


@pytest.mark.parametrize(
    ("right", "wrong", "remedy"),
    [
        (PASSWORD, f"not-{PASSWORD}", "Check the user and the password"),
        ("/memory?", "/absent?", "CREATE DATABASE"),
        ("PORT", "FREE", "Check the host and the port"),
        (PASSWORD, f"a@{PASSWORD}", "%40"),
        (PASSWORD, f"{PASSWORD}/a", "%2F"),
        (PASSWORD, f"{PASSWORD}%zz", "%25"),
        ("schema=", "shema=", "takes schema, pool_size"),
        ("schema=", 'schema="; --', "a-z, 0-9 and _"),
        ("schema=", "pool_size=0&schema=", "pool_size must be"),
    ],
)
def test_a_wrong_url_gives_a_remedy_and_never_the_password(
    postgres, url, right, wrong, remedy, caplog
):
    caplog.set_level(logging.DEBUG)
    if right == "PORT":
        right, wrong = f":{postgres.port}/", f":{free_ports(1)[0]}/"
    with pytest.raises((StoreError, InvalidInput), match=remedy) as failure:
        Memory.open(url.replace(right, wrong), embedder=None)
    assert PASSWORD not in "".join(traceback.format_exception(failure.value)) + caplog.text


def test_no_repr_shows_the_password(url):
    with Memory.open(url, embedder=None) as memory, closing(open_store(url)) as store:
        shown = [memory, memory.status(), store, vars(store), Config(url=url)]
        assert PASSWORD not in repr([*shown, Config(url=f"postgres://h/d?password={PASSWORD}")])


def test_a_schema_of_others_or_of_a_newer_format_is_left_alone(postgres, url, schema):
    with postgres.connect() as db:
        db.execute(f"CREATE SCHEMA {schema}; CREATE TABLE {schema}.journal (entry text)")
        with pytest.raises(IncompatibleStore, match="schema=NAME"):
            open_store(url)
        db.execute(f"DROP TABLE {schema}.journal")
        open_store(url).close()
        db.execute(f"UPDATE {schema}.lossless_memory SET format = 99")
        with pytest.raises(IncompatibleStore, match="Upgrade"):
            open_store(url)


def test_owning_an_empty_schema_is_enough(postgres, url, schema):
    as_guest = url.replace("//agent:", f"//{schema}:")
    with postgres.connect("admin") as db:
        db.execute(f"CREATE USER {schema} PASSWORD '{PASSWORD}'")
        with pytest.raises(StoreError, match="Grant the user CREATE"):
            open_store(as_guest)
        db.execute(f"CREATE SCHEMA {schema} AUTHORIZATION {schema}")
    with closing(open_store(as_guest)) as store:
        assert add(store, "s", "a") == read_all(store, "s")


def test_without_psycopg_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(MissingExtra, match="'postgres' extra"):
        Memory.open("postgresql://localhost/memory")
