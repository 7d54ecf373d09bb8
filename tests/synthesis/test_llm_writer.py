import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lossless_memory import Memory, ModelError
from lossless_memory.synthesis.citations import cited
from lossless_memory.synthesis.export.parse_reply import read_draft
from tests.support import read_jsonl
from tests.synthesis.scripts import contents, records


def test_a_conversation_goes_through_all_three_and_every_entry_expands(
    disk_url, model, data, tmp_path
):
    said = read_jsonl(data / "recall/locomo/26.messages.jsonl")
    with Memory.open(disk_url, embedder=None, llm=model) as memory:
        memory.conversation("c").extend(said)
        assert memory.dream().ok
    with Memory.open(disk_url, embedder=None, llm=model) as memory:
        assert memory.synthesize(since="2023-05-01", until="2023-06-01").citations
        for by_model in (False, True):
            memory.export(tmp_path / "out", synthesize=by_model)
            lines = contents(tmp_path / "out")["MEMORY.md"].split("\n")
            entries = [cited(line) for line in lines if line.startswith("- ")]
            of_notes = [ids for ids in entries if ids[0].startswith("note_")]
            assert len(of_notes) == len(memory.notes()) > 5
            assert all(
                ids and all(memory.expand(id)[0].raw in said for id in ids) for ids in entries
            )
        assert memory.doctor().ok


def test_one_more_source_sends_that_source_and_the_current_files(memory, model, tmp_path):
    for n in range(1_000):
        memory.memorize(f"Text {n}", description=f"Report {n}")
    model.export = lambda prompt: f"## Profile\n- Reads a lot [{records(prompt)[0][0]}]"
    memory.export(tmp_path, synthesize=True)
    assert sum(len(records(prompt)) for prompt in model.prompts) == 1_000
    model.prompts.clear()
    new = memory.memorize("Text", description="The last one")
    memory.export(tmp_path, synthesize=True)
    assert memory.export(tmp_path, synthesize=True).written == ()
    [prompt] = model.prompts
    assert records(prompt) == [(new.id, "source", "The last one")]
    assert "Reads a lot" in prompt.text
    assert "Report" not in prompt.text


@pytest.mark.parametrize("retire", ["forget", "supersede"])
def test_what_is_gone_leaves_the_files_and_the_prompts(memory, model, tmp_path, retire):
    notes = []
    for text in ("Likes tea", "Owes money", "Owns a cat"):
        notes.append(memory.remember(text))
        memory.export(tmp_path, synthesize=True)
    getattr(memory, retire)(notes[1].id)
    memory.export(tmp_path, synthesize=True)
    assert "Owes" not in str(contents(tmp_path)) + model.prompts[-1].text
    assert cited(contents(tmp_path)["MEMORY.md"]) == (notes[0].id, notes[2].id)


def test_an_entry_stays_until_another_takes_its_place(memory, model, tmp_path):
    def export(reply):
        model.export = f"## Profile\n- {reply}"
        memory.export(tmp_path, synthesize=True)
        return re.findall(r"^- (.*) \[", contents(tmp_path)["MEMORY.md"], re.MULTILINE)

    tea = memory.remember("Likes tea")
    export(f"Likes tea [{tea.id}]")
    assert export(f"Has a cat [{memory.remember('Has a cat').id}]") == ["Likes tea", "Has a cat"]
    green = memory.remember("Only green")
    assert export(f"Likes green tea [{tea.id}, {green.id}]") == ["Has a cat", "Likes green tea"]


@pytest.mark.parametrize(
    "reply", ["Sure!\n- Likes tea [{id}]\nBye.", "Likes tea [{id}].", "# Memory\n\nLikes tea"]
)
def test_entries_are_read_without_the_sections_headings(memory, model, tmp_path, reply):
    note = memory.remember("Likes tea")
    model.export = reply.format(id=note.id)
    memory.export(tmp_path, synthesize=True)
    [entry] = re.findall("^- .*", contents(tmp_path)["MEMORY.md"], re.MULTILINE)
    assert entry.replace(".", "") == f"- Likes tea [{note.id}]"


def test_the_chat_around_a_fenced_page_stays_out_of_it():
    page = "## Profile\nLikes tea\n## Skill: brew\nFor tea\n```sh\nboil\n```"
    assert read_draft(f"Here it is:\n```markdown\n{page}\n```\nEnjoy!") == read_draft(page)
    assert read_draft(page).skills[0].text == "```sh\nboil\n```"


def test_a_poor_reply_changes_nothing_unless_forgotten_words_must_go(memory, model, tmp_path):
    secret = memory.remember("Owes money")
    memory.export(tmp_path, synthesize=True)
    before, model.export = contents(tmp_path), "Here is a poem.\n- Roses are red"
    memory.remember("Likes tea")
    with pytest.raises(ModelError, match="unreadable"):
        memory.export(tmp_path, synthesize=True)
    assert contents(tmp_path) == before
    memory.forget(secret.id)
    with pytest.raises(ModelError, match="rendered from the notes"):
        memory.export(tmp_path, synthesize=True)
    assert "Owes" not in str(contents(tmp_path))
    assert "Likes tea" in contents(tmp_path)["MEMORY.md"]


def test_skills_are_updated_by_slug_and_untouched_sections_stay(memory, model, tmp_path):
    first = memory.remember("A")
    model.export = (
        "Sure!\n## Goals\n- Fly\n- Invented [note_1]\n\nAnything else?\n"
        "## Skill: Brew tea\nFor tea.\n"
        f"## Steps\n```\n# Goals\n```\n[{first.id}]\n## Skill: ../Row\nFor boats."
    )
    _, _, brew, row = memory.export(tmp_path, synthesize=True).written
    assert "## Steps\n```\n# Goals\n```" in contents(tmp_path)[brew]
    second = memory.remember("B")
    model.export = f"## Skill: brew-tea\nFor tea.\nBoil. [{second.id}]"
    assert memory.export(tmp_path, synthesize=True).written == (brew,)
    files = contents(tmp_path)
    assert (row in files, "Boil." in files[brew]) == (True, True)
    [entry] = [line for line in files["MEMORY.md"].split("\n") if line.startswith("- ")]
    assert memory.get(*cited(entry)).sources == (first.id,)


@pytest.mark.parametrize(
    "reply",
    [
        "```markdown\n# Memory\n### **Preferences:**\n* Likes tea\n## Goals\nNone.\n```",
        "<think>Hm.</think>## Preferences\n1. Likes tea",
    ],
)
def test_natural_shapes_are_read(memory, model, tmp_path, reply):
    note, model.export = memory.remember("Ana likes tea"), reply
    memory.export(tmp_path, synthesize=True)
    assert (
        f"## Preferences\n\n- Likes tea [{note.id}]\n\n## Goals\n\n## Key"
        in contents(tmp_path)["MEMORY.md"]
    )


def test_a_note_longer_than_a_prompt_is_sent_whole(cramped, model, tmp_path):
    note, model.export = cramped.remember("word " * 900 + "end"), "## Profile\n- Talks"
    cramped.export(tmp_path, synthesize=True)
    assert "word end" in model.prompts[-1].text
    assert cramped.get(*cited(contents(tmp_path)["MEMORY.md"])).sources == (note.id,)


LINES = [
    "## Goals",
    "## Skill: a",
    "## Skill: [note_1]",
    "```",
    "- x",
    " y",
    "1",
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(LINES) | st.text(max_size=5), max_size=8).map("\n".join))
def test_no_draft_raises_anything_else_or_keeps_a_citation_in_its_text(reply):
    with suppress(ModelError):
        draft = read_draft(reply)
        assert not any(cited(entry.text) for entry in [*draft.entries, *draft.skills])
