import json
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from lossless_memory import Conflict, InvalidInput, Memory
from lossless_memory.journal.records.notes import Note
from lossless_memory.synthesis.export import markdown
from lossless_memory.synthesis.export.folder_sync import MANIFEST
from lossless_memory.synthesis.export.slugs import slug
from tests.support import user
from tests.synthesis.scripts import contents

SKILL = "skill/brew-tea/SKILL.md"
AWKWARD = [
    "\n",
    "# ",
    "- ",
    "---",
    "```",
    "<b>",
    "![a](b)",
    "\\",
    "../",
    "con",
    "null",
    "1",
    ": ",
    '"',
    "\0",
    "\ud83d",
]
awkward = st.lists(st.text(max_size=20) | st.sampled_from(AWKWARD), max_size=8).map("".join)


@pytest.fixture
def filled(plain):
    plain.remember("Is a pilot", kind="profile", at="2024-01-02")
    plain.remember("Brew tea: boil water, then wait.", kind="skill")
    return plain


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in [folder, *folder.rglob("*")]}


@pytest.mark.parametrize("synthesize", [False, True])
def test_the_page_has_the_whole_profile_with_the_users_own_days(model, tmp_path, synthesize):
    config = {"recall": {"timezone": "Pacific/Auckland"}}
    with Memory.open("memory://", embedder=None, llm=model, config=config) as memory:
        lines = ["I'm allergic to peanuts.", "I live in Porto.", "I moved to Lisbon last week."]
        said = [{"role": "user", "content": line, "at": "2024-03-07T20:00Z"} for line in lines]
        memory.conversation("c").extend(said)
        quoted = [entry.text for entry in memory.profile()]
        memory.remember("Likes tea", kind="preference")
        memory.export(tmp_path, synthesize=synthesize)
    page = contents(tmp_path)["MEMORY.md"]
    assert re.findall(r"“(.*)” .2024-03-08", page) == quoted != []
    assert "Likes tea" in page


def test_the_files_show_current_notes_with_their_ids(filled, tmp_path):
    source = filled.memorize("A long manual.", description="The kettle's manual")
    for kind in ("fact", "event", "goal", "preference"):
        filled.remember(f"A {kind}", kind=kind, sources=source.id, at="2024-01-03")
    filled.supersede(filled.remember("Outdated").id)
    assert filled.export(tmp_path).written == ("INDEX.md", "MEMORY.md", SKILL)
    files = {path: re.sub(r"_\d{14}", "_1", text) for path, text in contents(tmp_path).items()}
    assert files["MEMORY.md"].split("\n\n") == [
        *("# Memory", "## Profile", "- Is a pilot (2024-01-02) [note_1]"),
        *("## Preferences", "- A preference (2024-01-03) [note_1, src_1]"),
        *("## Goals", "- A goal (2024-01-03) [note_1, src_1]"),
        *("## Key Events", "- A event (2024-01-03) [note_1, src_1]"),
        *("## Other Notes", "- A fact (2024-01-03) [note_1, src_1]\n"),
    ]
    assert "- The kettle's manual [src_1]" in files["INDEX.md"]
    assert f"[brew-tea]({SKILL})" in files["INDEX.md"]
    assert files[SKILL].startswith("---\nname: brew-tea\ndescription: ")


def test_entries_are_in_order_of_time_and_show_their_keys(plain, tmp_path):
    plain.remember("dark", key="theme", at="2024-02-01")
    plain.remember("Earlier", at="2024-01-01")
    plain.export(tmp_path)
    entries = re.findall(r"^- (.*) \(", contents(tmp_path)["MEMORY.md"], re.MULTILINE)
    assert entries == ["Earlier", "theme: dark"]


def test_a_skill_is_described_by_what_precedes_its_steps(plain, tmp_path):
    text = "# Rotate keys\n\nUse when a key leaks.\n\n1. Revoke it."
    plain.remember(text, kind="procedure")
    plain.export(tmp_path)
    _, front, body = contents(tmp_path)["skill/rotate-keys/SKILL.md"].split("---")
    assert yaml.safe_load(front)["description"] == "Rotate keys: Use when a key leaks."
    assert text in body


def test_exporting_again_touches_nothing(filled, tmp_path):
    first = filled.export(tmp_path)
    before = stamps(tmp_path)
    again = filled.export(tmp_path)
    assert (again.written, again.unchanged, stamps(tmp_path)) == ((), first.written, before)


def test_a_forgotten_skill_leaves_no_trace_but_other_files_stay(filled, tmp_path):
    filled.export(tmp_path)
    (tmp_path / "skill/mine").mkdir()
    (tmp_path / "skill/mine/SKILL.md").write_text("Mine")
    filled.forget(filled.notes(kinds="skill")[0].id)
    assert filled.export(tmp_path).removed == (SKILL,)
    assert "tea" not in str(contents(tmp_path))
    assert [path.name for path in (tmp_path / "skill").iterdir()] == ["mine"]


def test_a_forgotten_scope_leaves_nothing_in_the_next_export(memory, tmp_path):
    ids = [memory.remember(f"Secret {n} \0\ud83d").id for n in range(250)]
    memory.consolidate(ids[:9], "Secret lesson", kind="skill")
    memory.memorize("Secret text")
    for by_model in (True, False):
        memory.export(tmp_path / str(by_model), synthesize=by_model)
    assert all("Secret" in contents(tmp_path)[f"{x}/MEMORY.md"] for x in (True, False))
    memory.forget_scope()
    for by_model in (True, False):
        memory.export(tmp_path / str(by_model), synthesize=by_model)
    assert "secret" not in str(contents(tmp_path)).lower()


def test_edits_by_hand_stay_until_forced_but_line_ends_are_no_edit(filled, tmp_path):
    filled.export(tmp_path)
    for name in ("MEMORY.md", SKILL):
        (tmp_path / name).write_text("Edited")
    index = tmp_path / "INDEX.md"
    index.write_bytes(index.read_bytes().replace(b"\n", b"\r\n"))
    filled.supersede(filled.notes(kinds="skill")[0].id)
    for _ in range(2):
        assert set(filled.export(tmp_path).conflicts) == {"MEMORY.md", SKILL}
        assert contents(tmp_path)["MEMORY.md"] == contents(tmp_path)[SKILL] == "Edited"
    forced = filled.export(tmp_path, force=True)
    assert (forced.written, forced.removed, forced.ok) == (("MEMORY.md",), (SKILL,), True)


def test_a_folder_belongs_to_one_scope(filled, tmp_path):
    filled.export(tmp_path)
    with pytest.raises(Conflict, match="default"):
        filled.scope("other").export(tmp_path)
    for folder in (tmp_path / "INDEX.md", tmp_path / "INDEX.md/below", "", None):
        with pytest.raises(InvalidInput):
            filled.export(folder)


@pytest.mark.parametrize("force", [False, True])
@pytest.mark.parametrize(
    "link", ["MEMORY.md", MANIFEST, ".lossless-memory.tmp", "skill", "skill/brew-tea"]
)
def test_no_link_is_followed(filled, tmp_path, link, force):
    (tmp_path / "outside").mkdir()
    (tmp_path / "outside/file").write_text("Theirs")
    (tmp_path / "out" / link).parent.mkdir(parents=True)
    (tmp_path / "out" / link).symlink_to(
        tmp_path / ("outside" if "skill" in link else "outside/file")
    )
    report = filled.export(tmp_path / "out", force=force)
    assert contents(tmp_path / "outside") == {"file": "Theirs"}
    assert report.ok == (link[0] == "." or (force and link == "MEMORY.md"))


PARTS = ["..", ".", "", "skill", "SKILL.md", "victim.md", "a\0"]
paths = st.lists(st.sampled_from(PARTS), min_size=1, max_size=4).map("/".join)


@given(
    st.lists(paths, max_size=4), st.none() | st.binary() | st.sampled_from([b"[]", b'{"files": 3}'])
)
def test_a_tampered_manifest_removes_nothing_of_others(tmp_path_factory, listed, garbage):
    top = tmp_path_factory.mktemp("tampered")
    with Memory.open("memory://", embedder=None) as memory:
        memory.export(top / "out")
        manifest = json.loads((top / "out" / MANIFEST).read_text())
        for victim in (top / "victim.md", top / "out/victim.md"):
            victim.write_bytes((top / "out/INDEX.md").read_bytes())
        before = contents(top)
        named = [*listed, "../victim.md", str(top / "victim.md")]
        manifest["files"] |= dict.fromkeys(named, manifest["files"]["INDEX.md"])
        (top / "out" / MANIFEST).write_bytes(garbage or json.dumps(manifest).encode())
        memory.export(top / "out", force=True)
    assert contents(top) == before


@settings(max_examples=150)
@given(st.lists(awkward.filter(str.strip), min_size=1, max_size=4))
def test_any_titles_give_distinct_valid_skills(titles):
    notes = [Note(text=title, kind="skill") for title in titles * 2]
    files = markdown.render([], *markdown.from_notes(notes))
    assert len(files) == len(notes) + 2
    assert markdown.render([], *markdown.from_notes(notes[:-1])).keys() < files.keys()
    for path, text in list(files.items())[2:]:
        front = yaml.safe_load(text.encode().decode().split("---")[1])
        assert path == f"skill/{front['name']}/SKILL.md"
        assert re.fullmatch(r"(?!con$)(?=.{1,64}$)[a-z0-9]+(-[a-z0-9]+)*", front["name"])
        assert 0 < len(front["description"]) <= 1024


def test_a_slug_depends_on_its_title_alone():
    titles = ["C", "C++", "C#", "部署", "回滚", "Café", "Cafe", "x" * 90, "x" * 91]
    assert len(set(map(slug, titles))) == len(titles)
    assert [slug("Deploy the  App"), slug("Café")] == ["deploy-the-app", "cafe-850f7d"]


@settings(max_examples=200)
@given(awkward.filter(str.strip))
def test_a_note_stays_one_entry_of_plain_text(text):
    page = markdown.render([], *markdown.from_notes([Note(text=text)]))["MEMORY.md"]
    html = MarkdownIt().render(page.encode().decode())
    tags = [tag for tag in re.findall(r"<(\w+)", html) if tag not in ("em", "strong", "code")]
    assert tags == ["h1", *["h2"] * 5, "ul", "li"]


def test_concurrent_exports_leave_the_latest_state(filled, tmp_path):
    def add(n):
        filled.remember(f"Skill {n}", kind="skill")
        return filled.export(tmp_path).ok

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(add, range(12)))
    assert filled.export(tmp_path).written == ()


KILLED = """
import itertools, os, signal, sys
from lossless_memory import Memory
memory = Memory.open("memory://", embedder=None)
memory.remember("Brew tea: in a new way.", kind="skill")
steps, sync = itertools.count(1), os.fsync
die = lambda: os.kill(os.getpid(), signal.SIGKILL)
os.fsync = lambda fd: die() if next(steps) == int(sys.argv[2]) else sync(fd)
memory.export(sys.argv[1])
"""


@pytest.mark.parametrize("step", [1, 3, 5])
def test_a_kill_leaves_whole_files_that_are_still_ours(filled, tmp_path, step):
    filled.export(tmp_path)
    before = contents(tmp_path)
    command = [sys.executable, "-c", KILLED, tmp_path, str(step)]
    assert subprocess.run(command, check=False).returncode == -9
    after = contents(tmp_path)
    assert after[SKILL] == before[SKILL] or re.search(
        r"new way\.\n\nSources: .*\]\n$", after[SKILL]
    )
    assert "## Key Events\n" in after["MEMORY.md"]
    assert filled.export(tmp_path).ok
    assert contents(tmp_path) == before


@pytest.mark.parametrize("whole", ["record", "conversation", "scope"])
def test_a_forget_updates_the_configured_folder_and_creates_none(tmp_path, whole):
    config = {"export": {"folder": tmp_path}}
    with Memory.open("memory://", embedder=None, config=config) as memory:
        memory.forget(memory.remember("Early.").id)
        assert contents(tmp_path) == {}
        said = memory.conversation("c").append(user("I'm allergic to sesame."))
        memory.memorize("A text.")
        forget = {
            "record": partial(memory.forget, said.id),
            "conversation": memory.conversation("c").forget,
            "scope": memory.forget_scope,
        }[whole]
        forget(dry_run=True)
        assert "sesame" in contents(tmp_path)["MEMORY.md"]
        forget()
        assert "sesame" not in str(contents(tmp_path))


def test_a_forget_keeps_what_a_model_wrote_of_other_records(tmp_path):
    config = {"export": {"folder": tmp_path, "synthesize": True}}

    def llm(prompt):
        return f"## Profile\n- Enjoys green tea. [{note.id}]"

    with Memory.open("memory://", embedder=None, llm=llm, config=config) as memory:
        note = memory.remember("Drinks green tea.")
        memory.memorize("A text.")
        memory.remember("Has a cat.")
        memory.forget(memory.conversation("c").append(user("What time is it?")).id)
        assert all(text in contents(tmp_path)["MEMORY.md"] for text in ("Enjoys", "Has a cat."))
        memory.forget(note.id)
        assert "tea" not in contents(tmp_path)["MEMORY.md"]


def test_a_model_cannot_leave_out_a_pin_or_a_note_of_the_profile(tmp_path):
    def llm(prompt):
        return f"## Profile\n- Enjoys green tea. [{note.id}]"

    with Memory.open("memory://", embedder=None, llm=llm) as memory:
        note = memory.remember("Drinks green tea.", kind="preference")
        memory.remember("Is allergic to peanuts.", kind="profile")
        memory.remember("Never deploy on Fridays.", pinned=True)
        memory.export(tmp_path, synthesize=True)
    page = contents(tmp_path)["MEMORY.md"]
    assert all(text in page for text in ("Enjoys", "peanuts", "Fridays"))
    assert "Drinks" not in page
