"""The zip that ChatGPT or claude.ai hands out."""

import json
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lossless_memory import InvalidInput, Memory
from tests.importing.transcripts.samples import chatgpt

CHATS = json.dumps([chatgpt()])


def zipped(path, members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(path, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


@pytest.mark.parametrize("name", ["export.zip", "data-2025.dms"])
def test_every_part_of_the_chats_is_read_and_nothing_else(memory, tmp_path, name):
    claude = {"uuid": "0b1ea7ed", "chat_messages": [{"uuid": "1", "sender": "human", "text": "Hi"}]}
    members = {
        "export/conversations-000.json": CHATS,
        "export/conversations-001.json": json.dumps([claude]).encode("utf-16"),
        "__MACOSX/export/._conversations-000.json": b"\0\5",
        "shared_conversations.json": "[1]",
        "chat.html": "<p>",
    }
    path = zipped(tmp_path / name, members)
    assert [each.added for each in memory.import_file(path)] == [4, 1]
    assert [each.added for each in memory.import_file(path)] == [0, 0]


def test_no_entry_is_written_to_disk(memory, tmp_path, monkeypatch):
    folder = tmp_path / "a" / "b"
    folder.mkdir(parents=True)
    monkeypatch.chdir(folder)
    path = zipped(folder / "export.zip", {"../conversations.json": CHATS, "../x": "x"})
    assert memory.import_file(path)[0].added == 4
    assert [file for file in (tmp_path / "a").rglob("*") if file.is_file()] == [path]


@pytest.mark.parametrize(
    ("members", "method", "said"),
    [
        ({"conversations.json": " " * 2**23}, zipfile.ZIP_DEFLATED, "over 100 times their size"),
        ({"conversations.json": CHATS}, zipfile.ZIP_BZIP2, "unusual compression"),
        ({"inner.zip": "PK"}, zipfile.ZIP_STORED, "holds no conversations.json"),
        (
            {"conversations-1.json": CHATS, "conversations-2.json": "\n[{]"},
            zipfile.ZIP_STORED,
            "export.zip.conversations-2.json, line 2",
        ),
    ],
)
def test_a_bad_archive_is_refused_whole(memory, tmp_path, members, method, said):
    with pytest.raises(InvalidInput, match=said):
        memory.import_file(zipped(tmp_path / "export.zip", members, method))
    assert memory.conversations() == []


def test_the_limit_on_a_file_holds_for_its_chats(memory, tmp_path, monkeypatch):
    monkeypatch.setattr("lossless_memory.text.textfiles.MAX_FILE_BYTES", len(CHATS) + 1)
    path = zipped(tmp_path / "a.zip", {f"{n}/conversations.json": CHATS for n in "ab"})
    with pytest.raises(InvalidInput, match="the limit"):
        memory.import_file(path)


@given(st.data())
def test_a_damaged_archive_is_read_right_or_refused(tmp_path_factory, data):
    path = zipped(tmp_path_factory.mktemp("zip") / "a.zip", {"conversations.json": CHATS})
    damaged = bytearray(path.read_bytes())
    position = data.draw(st.integers(0, len(damaged) - 1))
    damaged[position] ^= data.draw(st.integers(1, 255))
    path.write_bytes(damaged[:position] if data.draw(st.booleans()) else damaged)
    with Memory.open("memory://", embedder=None) as memory:
        try:
            memory.import_file(path)
        except InvalidInput:
            assert memory.conversations() == []
        else:
            assert len(memory.grep("Porto.")) == 1
