"""The commands for a store of many users."""

import time

import pytest
from fastapi.testclient import TestClient

from lossless_memory import Memory, StoreBusy


@pytest.fixture
def users(cli):
    with Memory.open() as memory:
        for name in ("ana", "bob"):
            memory.scope(name).remember(f"An old note of {name}.", at="2020-01-01")
        memory.scope("bob").remember("A new note.")
        memory.scope("team").conversation("c").append({"role": "user", "content": "Ship it."})


def test_scopes_are_listed_with_their_sizes(cli, users):
    sizes = cli.json("scopes")
    counts = [(size["scope"], size["messages"], size["notes"]) for size in sizes]
    assert counts == [("ana", 0, 1), ("bob", 0, 2), ("team", 1, 0)]
    assert sizes[1]["bytes"] > sizes[0]["bytes"] > 0
    assert cli("scopes", "--scope", "bob").splitlines()[1].split()[:4] == ["bob", "0", "2", "2"]


def test_retention_takes_one_scope_or_with_consent_all(cli, users):
    old = ["forget", "--before", "2021-01-01"]
    assert "--yes" in cli.fails(*old, "--all-scopes")
    assert "without --scope" in cli.fails(*old, "--all-scopes", "--yes", "--scope", "ana")
    assert "with --before" in cli.fails("forget", "--all", "--all-scopes", "--yes")
    assert cli(*old, "--all-scopes", "-n").startswith("Would forget 2 records in 2 of 3 scopes.")
    assert cli(*old, "--scope", "ana").startswith("Forgot 1 note.")
    receipts = cli.json(*old, "--all-scopes", "--yes")
    assert [receipt["counts"] for receipt in receipts.values()] == [{}, {"note": 1}, {}]
    assert [size["notes"] for size in cli.json("scopes")] == [0, 1, 0]


def test_retention_takes_an_age_and_spares_a_scope(cli, users):
    with Memory.open() as memory:
        for days in (89, 91):
            memory.scope("ana").remember(f"{days} days old.", at=time.time() - days * 86_400)
    everywhere = ["forget", "--all-scopes", "--yes", "--before"]
    assert "no scope 'bbo'" in cli.fails(*everywhere, "90d", "--except", "bbo")
    assert "90d, 6w" in cli.fails(*everywhere, "3m")
    assert "goes with --all-scopes" in cli.fails("forget", "--before", "90d", "--except", "bob")
    assert cli(*everywhere, "99999 years").startswith("Forgot 0 records")
    assert list(cli.json(*everywhere, "90d", "--except", "bob", "--except", "team")) == ["ana"]
    assert [note["text"] for note in cli.json("notes", "--scope", "ana")] == ["89 days old."]
    assert [size["notes"] for size in cli.json("scopes")] == [1, 2, 0]


def test_a_scope_that_fails_is_named_and_shields_no_other(cli, users, monkeypatch):
    def forget(memory, *, forget=Memory.forget, **options):
        if "'ana'" in repr(memory):
            raise StoreBusy("It is busy.")
        return forget(memory, **options)

    monkeypatch.setattr(Memory, "forget", forget)
    result = cli.run("forget", "--before", "2021-01-01", "--all-scopes", "--yes")
    assert (result.code, "'ana' failed" in result.err) == (1, True)
    assert [size["notes"] for size in cli.json("scopes")] == [1, 1, 0]


def test_reads_adds_scopes_before_or_after_the_command(cli, users):
    for words in (["--reads", "team", "recall", "ship"], ["recall", "ship", "--reads", "team"]):
        assert [hit["scope"] for hit in cli.json(*words)["hits"]] == ["team"]


def test_serve_takes_its_tokens_from_a_file(cli, users, tmp_path, monkeypatch):
    answers = []

    def ask_once(server, sockets):
        headers = {"Authorization": "Bearer for-ana"}
        client = TestClient(server.config.app, "http://localhost", headers=headers)
        answers.extend(client.get(f"/scopes/{name}/v1/memories") for name in ("ana", "bob"))

    monkeypatch.setattr("uvicorn.Server.run", ask_once)
    (tmp_path / "tokens.toml").write_text('[[tokens]]\ntoken = "for-ana"\nscopes = ["ana"]\n')
    cli("serve", "--port", "0", "--tokens", "tokens.toml")
    assert [answer.status_code for answer in answers] == [200, 404]
    assert "absent.toml" in cli.fails("serve", "--port", "0", "--tokens", "absent.toml")


def test_listings_take_in_a_shared_scope(cli, users):
    for command in (["grep", "old note"], ["notes"], ["activity"]):
        assert "of bob" not in cli(*command, "--scope", "ana")
        assert "of bob" in cli(*command, "--scope", "ana", "--reads", "bob")
