from pathlib import Path

import pytest

from lossless_memory import InvalidInput, Memory, ModelError

PNG = b"\x89PNG\r\n\x1a\n" + bytes(range(256))


@pytest.fixture
def plain():
    with Memory.open("memory://", embedder=None) as opened:
        yield opened


def test_a_long_text_is_recalled_by_its_passage_and_stored_once(plain):
    text = "Filler about nothing. " * 2_000 + "The valve code is Zephyr."
    source = plain.memorize(text, description="A manual")
    [hit] = plain.recall("Zephyr")
    assert (hit.id, source.text) == (source.id, text)
    assert "Zephyr" in hit.text
    assert len(hit.text) < 2_000
    assert plain.memorize(text) == source


def test_new_content_at_a_path_is_a_new_version(url, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = tmp_path / "plan.md"
    with Memory.open(url, embedder=None) as memory:
        path.write_text("We sail to Oslo.")
        old = memory.memorize(path, description="The plan")
        assert memory.memorize(Path("plan.md")) == old
        path.write_text("We sail to Bergen.")
        new = memory.memorize(path)
        assert new.description == "The plan"
        assert [hit.id for hit in memory.recall("sail")] == [new.id]
        assert memory.provenance(new.id).sources == (old,)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "utf-32"])
@pytest.mark.parametrize("name", ["a.txt", "a.ts", "README"])
def test_text_files_are_read_as_saved(plain, tmp_path, name, encoding):
    (tmp_path / name).write_bytes("Café at nine,\r\n集群\r\n".encode(encoding))
    assert plain.memorize(tmp_path / name).text == "Café at nine,\n集群\n"


@pytest.mark.parametrize("text", ["a\xa0b\xa0c", "明天\u3000升级", "👩\u200d🚀", "A stray \0 byte"])
def test_unusual_characters_do_not_make_a_file_binary(plain, tmp_path, text):
    (tmp_path / "NOTES").write_text(text, encoding="utf-8")
    assert plain.memorize(tmp_path / "NOTES", description="Notes").text == text


@pytest.mark.parametrize("name", ["logo.png", "logo"])
def test_another_file_is_stored_as_its_description_which_is_made_once(plain, tmp_path, name):
    path, calls = tmp_path / name, []
    path.write_bytes(PNG)
    with pytest.raises(InvalidInput, match="description="):
        plain.memorize(path)
    with pytest.raises(ModelError, match="ZeroDivisionError"):
        plain.memorize(path, describe=lambda _: 1 / 0)
    for _ in range(2):
        source = plain.memorize(path, describe=lambda path: calls.append(path) or "A red fox")
    assert (calls, plain.recall("fox")[0].record) == ([path], source)
    path.write_bytes(PNG * 2)
    assert plain.memorize(path, description="A red fox").id != source.id


def test_bad_sources_are_refused(plain, tmp_path):
    (tmp_path / "empty.txt").touch()
    (tmp_path / "latin.txt").write_bytes("A café in the old town".encode("latin-1"))
    paths = [tmp_path / name for name in ("", "missing", "empty.txt", "latin.txt", "a\0b")]
    for source in (*paths, " ", b"bytes", None):
        with pytest.raises(InvalidInput):
            plain.memorize(source, description="Something")
    assert plain.activity() == []


def test_config_exports_each_scope_after_memorize_and_a_failure_is_only_logged(tmp_path, caplog):
    config = {"export": {"folder": tmp_path / "out"}}
    with Memory.open("memory://", embedder=None, config=config) as memory:
        (tmp_path / "out").touch()
        assert memory.get(memory.memorize("First.").id)
        assert "export" in caplog.text
        (tmp_path / "out").unlink()
        memory.memorize("Second.")
        memory.scope("../Ana").memorize("Hers.")
    own, hers = (path.read_text() for path in sorted(tmp_path.glob("out/**/INDEX.md")))
    assert ("First." in own, "Hers." in own, "Hers." in hers) == (True, False, True)
