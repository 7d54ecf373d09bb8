import gzip
from pathlib import Path

import pytest

from lossless_memory.errors import InvalidInput
from lossless_memory.text.textfiles import MAX_FILE_BYTES, read_text

TEXT = "Zoë moved to 東京 🎉\nin May.\n"


@pytest.fixture
def read(tmp_path):
    def read(data):
        (tmp_path / "a.txt").write_bytes(data)
        return read_text(tmp_path / "a.txt")

    return read


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", ["", "\ufeff"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_every_way_of_saving_gives_the_same_text(read, encoding, mark, newline):
    assert read((mark + TEXT.replace("\n", newline)).encode(encoding)) == TEXT


@pytest.mark.parametrize("encoding", ["utf-32", "utf-16"])
def test_wide_text_that_does_not_start_in_ascii(read, encoding):
    assert read("Привет, мир и все".encode(encoding)) == "Привет, мир и все"


@pytest.mark.parametrize("text", ["", "ab\0c", "one NUL \0 in a line"])
def test_a_stray_nul_does_not_make_it_utf16(read, text):
    assert read(text.encode()) == text


@pytest.mark.parametrize(
    ("data", "said"),
    [
        ("one\r\ncafé au lait".encode("cp1252"), "line 2, is not UTF-8: it has the byte 0xE9"),
        ("one\ntwo\n東".encode()[:-1], "line 3, is cut off"),
        ("one\ntwo".encode("utf-16")[:-1], "line 2, is cut off"),
        (gzip.compress(b"text", mtime=0), "Unpack it"),
    ],
)
def test_an_unreadable_file_names_the_line_and_cause(read, data, said):
    with pytest.raises(InvalidInput, match=f"a.txt.*{said}"):
        read(data)


@pytest.mark.parametrize("path", ["missing.txt", ".", "a\0b", "~no-such-user/a"])
def test_a_bad_path_is_our_error(path):
    with pytest.raises(InvalidInput, match="Cannot read"):
        read_text(Path(path))


def test_a_file_past_the_limit_is_refused_unread(tmp_path):
    with (tmp_path / "sparse.jsonl").open("wb") as file:
        file.truncate(MAX_FILE_BYTES + 1)
    with pytest.raises(InvalidInput, match=r"sparse\.jsonl has over 1,073,741,824 bytes"):
        read_text(tmp_path / "sparse.jsonl")


def test_an_endless_stream_is_refused(monkeypatch):
    monkeypatch.setattr("lossless_memory.text.textfiles.MAX_FILE_BYTES", 1_000)
    with pytest.raises(InvalidInput, match="has over 1,000 bytes"):
        read_text(Path("/dev/zero"))
