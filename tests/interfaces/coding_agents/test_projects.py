"""A project is its repository, and each turn is stored under the one in which it was said."""

import shutil
from datetime import UTC, datetime

import pytest

from lossless_memory import Memory
from lossless_memory.importing import growing_log
from lossless_memory.interfaces.coding_agents import worktrees
from lossless_memory.interfaces.coding_agents.project import (
    Project,
    default_url,
    make_data_folder,
    origin_hash,
)
from tests.importing.transcripts.samples import chain, codex_log, write
from tests.interfaces.coding_agents.conftest import git
from tests.support import assistant, user


@pytest.fixture
def new_repo(tmp_path):
    def new_repo(name, *, commit=True, origin=None):
        (folder := tmp_path / name).mkdir(parents=True)
        git(folder, "init", "--initial-branch", "main")
        if commit:
            git(folder, "commit", "--allow-empty", "-m", f"Start {name}")
        if origin:
            git(folder, "remote", "add", "origin", origin)
        return folder

    return new_repo


@pytest.fixture
def tell(hook, tmp_path):
    def tell(folder, words):
        log = write(tmp_path / f"{words}.jsonl", chain(user(words), cwd=str(folder)))
        assert hook("claude-code", "Stop", log, cwd=folder).code == 0

    return tell


@pytest.fixture
def knows(cli):
    return lambda folder, words: bool(cli.json("recall", words, "--project", folder)["hits"])


def store_by_path(folder, log):
    """Store a log as version 0.2 did."""
    make_data_folder()
    with Memory.open(default_url(), embedder=None) as memory:
        memory.scope(Project(folder).scope_by_path).import_file(log)


@pytest.mark.parametrize("commit", [True, False])
def test_a_moved_folder_keeps_its_memory_and_its_old_path_does_not(new_repo, tell, knows, commit):
    tell(first := new_repo("a/shop", commit=commit), "walrus")
    moved = first.rename(first.with_name("store"))
    assert (knows(moved, "walrus"), knows(new_repo("a/shop", commit=False), "walrus")) == (1, 0)


def test_the_first_commit_and_a_remote_change_nothing(new_repo, tell, knows, tmp_path):
    tell(first := new_repo("a", commit=False), "walrus")
    git(first, "commit", "--allow-empty", "-m", "Start")
    git(first, "remote", "add", "origin", "git@example.com:ann/shop.git")
    tell(first, "narwhal")
    git(tmp_path, "clone", first, "local")
    shallow = new_repo("shallow", origin="https://ann:pw@example.com/Ann/shop/")
    clones = [first, tmp_path / "local", shallow]
    assert all(knows(clone, words) for clone in clones for words in ("walrus", "narwhal"))


def test_two_projects_from_one_template_stay_apart(new_repo, tell, knows, tmp_path):
    template = new_repo("template")
    for name in "ab":
        git(tmp_path, "clone", template, name)
        git(tmp_path / name, "remote", "set-url", "origin", f"https://example.com/{name}")
    tell(tmp_path / "a", "walrus")
    assert (knows(tmp_path / "a", "walrus"), knows(tmp_path / "b", "walrus")) == (True, False)


def test_a_local_path_is_no_origin():
    assert {origin_hash(url) for url in ("/srv/shop.git", "../a", "file:///a", r"C:\a")} == {""}


def test_memories_that_were_stored_by_path_are_found_from_any_clone(
    new_repo, tell, knows, cli, tmp_path
):
    first = new_repo("first")
    for name in ("second", "third"):
        git(tmp_path, "clone", first, name)
    for folder, words in [(first, "walrus"), (tmp_path / "second", "narwhal")]:
        lines = chain(user(words), cwd=str(folder / "src"))
        store_by_path(folder, write(tmp_path / f"{words}.jsonl", lines))
    assert knows(tmp_path / "third", "walrus")
    assert knows(first, "narwhal")
    tell(first, "walrus")  # The same log again.
    assert len(cli.json("grep", "walrus", "--project", first)) == 1


@pytest.mark.parametrize("by_path", [False, True])
def test_a_dump_joins_a_teammates_own_memory(
    new_repo, tell, knows, cli, tmp_path, monkeypatch, by_path
):
    mine = new_repo("mine")
    if by_path:
        store_by_path(mine, write(tmp_path / "old.jsonl", chain(user("Hi."), cwd=str(mine))))
    cli("remember", "walrus", "--project", mine)
    cli("dump", dump := tmp_path / "shop.dump", "--project", mine)
    git(tmp_path, "clone", mine, theirs := tmp_path / "theirs")
    shutil.rmtree(mine)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "their-data"))
    tell(theirs, "narwhal")
    cli("restore", dump, *(["--project", theirs] if by_path else ["--url", default_url()]))
    assert knows(theirs, "walrus")
    assert knows(theirs, "narwhal")

    def found(word):
        return [each["record"]["id"] for each in cli.json("grep", word, "--project", theirs)]

    cli("forget", *found("walrus"), "--project", theirs)
    assert (knows(theirs, "walrus"), knows(theirs, "narwhal")) == (False, True)
    cli("forget", "--all", "--yes", "--project", theirs)
    assert found("e") == []


@pytest.fixture
def two_scopes(new_repo, tell, cli, tmp_path):
    """A project whose second scope, from version 0.2, has a message and a note."""
    shop = new_repo("new/shop")
    git(tmp_path, "clone", shop, clone := tmp_path / "old" / "shop")
    tell(shop, "narwhal")
    store_by_path(clone, write(tmp_path / "old.jsonl", chain(user("walrus"), cwd=str(clone))))
    cli("remember", "otter", "--project", shop, "--scope", Project(clone).scope_by_path)
    return shop


def test_a_dump_and_a_copy_hold_all_of_a_project_and_no_other(
    two_scopes, new_repo, tell, knows, cli, tmp_path, monkeypatch
):
    tell(new_repo("blog"), "heron")
    cli("dump", dump := tmp_path / "shop.dump", "--project", two_scopes)
    cli("dump", whole := tmp_path / "whole.dump", "--url", default_url())
    assert len(cli.json("copy", default_url(), tmp_path / "a.duckdb", "--project", two_scopes)) == 2
    git(tmp_path, "clone", two_scopes, theirs := tmp_path / "theirs" / "shop")
    for folder in (two_scopes, tmp_path / "old"):
        shutil.rmtree(folder)
    for file, scopes in [(dump, 2), (whole, 3)]:
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / file.stem / "data"))
        assert len(cli.json("restore", file, "--project", theirs)) == scopes
        assert [knows(theirs, word) for word in ("narwhal", "walrus", "heron")] == [1, 1, 0]


def test_commands_reach_each_scope_of_a_project(two_scopes, cli):
    def run(*arguments):
        return cli.json(*arguments, "--project", two_scopes)

    assert len(run("scopes")) == 2
    assert [each["opening"] for each in run("conversations")] == ["narwhal", "walrus"]
    assert run("show", "old")[0]["text"] == run("grep", "a", "-c", "old")[0]["text"] == "walrus"
    assert run("recall", "walrus", "-c", "old")["hits"]
    assert "walrus" in str(run("context", "old")["messages"])
    [note] = run("notes")
    assert run("activity", "--limit", "1") == [note]
    run("supersede", note["id"])
    assert run("notes") == []
    run("reinstate", note["id"])
    assert run("notes") == [note]


@pytest.mark.parametrize("everything", [False, True])
def test_a_log_brings_back_nothing_that_another_scope_forgot(
    two_scopes, cli, hook, tmp_path, everything
):
    [match] = cli.json("grep", "walrus", "--project", two_scopes)
    cli("forget", "--all" if everything else match["id"], "--yes", "--project", two_scopes)
    cli("import", tmp_path / "old.jsonl", "--project", two_scopes)
    assert hook("claude-code", "Stop", tmp_path / "old.jsonl", cwd=two_scopes).code == 0
    assert cli.json("grep", "walrus", "--project", two_scopes) == []


def test_what_was_said_while_left_out_is_never_stored(new_repo, hook, cli, tmp_path):
    shop, lines = new_repo("web"), []
    for word, change in [("walrus", [shop]), ("narwhal", ["--undo", shop]), ("otter", None)]:
        now = datetime.now(UTC).isoformat()
        lines += chain(user(word), start=len(lines) + 1, cwd=str(shop), timestamp=now)
        hook("claude-code", "Stop", write(tmp_path / "s.jsonl", lines), cwd=shop)
        if change:
            cli("exclude", *change)
    stored = cli.json("grep", "r", "--project", shop)
    assert [each["text"] for each in stored] == ["walrus", "otter"]


def test_each_turn_goes_to_the_project_it_was_said_in(new_repo, hook, cli, tmp_path, monkeypatch):
    monkeypatch.setattr(growing_log, "_FIRST_WINDOW", 400)
    folders = a, b, left_out = [new_repo(name) for name in "abc"]
    cli("exclude", left_out)
    lines = []
    for n, folder in enumerate([a, a, b, left_out, a, b, b]):
        lines += chain(user(f"ask {n}"), start=2 * n + 1, cwd=str(folder))
        lines += chain(assistant(f"reply {n}"), start=2 * n + 2, cwd=str(b))
        hook("claude-code", "Stop", write(tmp_path / "s.jsonl", lines), cwd=b)
    found = [[each["text"] for each in cli.json("grep", " ", "--project", f)] for f in folders]
    turns = [(0, 1, 4), (2, 5, 6), ()]
    assert found == [[f"{x} {n}" for n in some for x in ("ask", "reply")] for some in turns]


def test_a_project_that_is_left_out_is_neither_stored_nor_briefed(
    new_repo, tell, knows, hook, cli, tmp_path
):
    tell(shop := new_repo("clients/shop"), "walrus")
    git(tmp_path, "clone", shop, "clone")
    cli("exclude", shop)
    tell(tmp_path / "clone", "narwhal")
    assert (hook("codex", "SessionStart", cwd=shop).out, knows(shop, "narwhal")) == ("", False)
    assert "exclude --undo" in cli.fails("remember", "A narwhal.", "--project", shop)
    cli("exclude", "--undo", tmp_path / "clone")
    assert "walrus" in hook("codex", "SessionStart", cwd=shop).context
    assert not knows(shop, "narwhal")
    cli("exclude", shop.parent)
    assert hook("codex", "SessionStart", cwd=shop).out == ""
    assert "clients" in cli.run("exclude", "--undo", shop).err


def test_a_forgotten_message_stays_gone_in_a_codex_fork(hook, cli, repo, tmp_path):
    original = codex_log(("user", "walrus"), ("assistant", "Ok."))
    hook("codex", "Stop", write(tmp_path / "a.jsonl", original))
    cli("forget", cli.json("grep", "walrus", "--project", repo)[0]["id"], "--project", repo, "-y")
    fork = codex_log(("user", "walrus"), ("assistant", "Ok."), ("user", "narwhal"))
    fork = [{**line, "timestamp": "2026-03-05T10:00:00Z"} for line in fork]
    fork[0]["payload"] |= {"id": "0199-0ddba11", "forked_from_id": "0199-feedbead"}
    hook("codex", "Stop", write(tmp_path / "b.jsonl", fork))
    assert [each["text"] for each in cli.json("grep", "walrus", "--project", repo)] == []
    assert cli.json("grep", "narwhal", "--project", repo)


@pytest.mark.parametrize(
    ("gone", "branch", "url", "is_found"),
    [
        ("shop-cart", "cart", "", True),
        ("shop-worktrees/tax", "deleted", "", True),
        ("trees/cart", "cart", "", True),
        ("codex/1f/web", "", "https://example.com/shop", True),
        ("shop-admin", "main", "", False),
        ("blog", "cart", "", False),
        ("shop-cart", "cart", "https://example.com/other", False),
    ],
)
def test_a_removed_worktree_is_traced_to_its_repository(
    new_repo, tmp_path, gone, branch, url, is_found
):
    shop = new_repo("a/b/shop", origin="git@example.com:shop")
    git(shop, "branch", "cart")
    found = worktrees.repository_of(tmp_path / "a/b" / gone, branch, url, [])
    assert (found and found.root) == (shop if is_found else None)


def test_a_scope_of_a_removed_worktree_joins_its_repository_and_keeps_what_it_forgot(
    new_repo, hook, cli, knows, tmp_path
):
    shop, gone = new_repo("web"), tmp_path / "web-worktrees" / "cart"
    log = write(tmp_path / "a.jsonl", chain(user("walrus"), assistant("otter"), cwd=str(gone)))
    store_by_path(gone, log)
    store_by_path(shop, write(tmp_path / "b.jsonl", chain(user("narwhal"), cwd=str(shop))))
    [match] = cli.json("grep", "otter", "--project", gone)
    cli("forget", match["id"], "--project", gone, "--yes")
    hook("claude-code", "Stop", log, cwd=shop)
    assert (knows(shop, "walrus"), knows(shop, "otter")) == (True, False)
    assert cli.json("grep", "narwhal", "--project", shop.rename(tmp_path / "moved"))


def test_a_session_outside_git_keeps_its_project_in_a_subfolder(hook, cli, tmp_path):
    (inner := tmp_path / "notes" / "drafts").mkdir(parents=True)
    hook("claude-code", "SessionStart", log := tmp_path / "s.jsonl", cwd=inner.parent)
    hook("claude-code", "Stop", write(log, chain(user("walrus"), cwd=str(inner))), cwd=inner)
    assert cli.json("grep", "walrus", "--project", inner.parent)
