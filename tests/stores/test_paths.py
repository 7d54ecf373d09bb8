"""A path is taken as written, whatever a URL or a shell would make of its characters."""

import pytest

from lossless_memory import InvalidInput, Memory

NAMES = ["a?mode=rw", "why?/deep/a", "#%2F *[1]{x,y}'\"$a.csv"]


def holding(folder, word):
    return [file for file in folder.rglob("*") if file.is_file() and word in file.read_bytes()]


@pytest.mark.parametrize("backend", ["duckdb", "lancedb"])
@pytest.mark.parametrize("name", NAMES)
def test_data_stays_private_and_ends_up_at_the_path_alone(tmp_path, backend, name):
    path = tmp_path / name
    with Memory.open(f"{backend}://{path}", embedder=None) as memory:
        memory.forget(memory.remember("Keeps marmalade.").id)
        memory.remember("Keeps damsons.")
        assert all(each.stat().st_mode & 0o077 == 0 for each in made_in(tmp_path))
    assert holding(tmp_path, b"marmalade") == []
    assert all(file.is_relative_to(path) for file in holding(tmp_path, b"damsons"))
    assert [each.name for each in made_in(tmp_path)] == [name.partition("/")[0]]
    with Memory.open(f"{backend}://{path}", embedder=None) as memory:
        assert [note.text for note in memory.notes()] == ["Keeps damsons."]


def made_in(folder):
    return [each for each in folder.iterdir() if each.suffix != ".lock"]


def test_a_backslash_that_duckdb_would_follow_elsewhere_is_refused(tmp_path):
    with pytest.raises(InvalidInput, match="backslash"):
        Memory.open(tmp_path / "a\\b" / "agent.duckdb", embedder=None)
    assert not list(tmp_path.iterdir())
