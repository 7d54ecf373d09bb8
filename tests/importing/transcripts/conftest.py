import pytest

from tests.importing.transcripts.samples import write


@pytest.fixture
def load(memory, tmp_path):
    """Import these lines as a file, and return its one conversation and how many were new."""

    def load(lines, name="log.jsonl", **options):
        [done] = memory.import_file(write(tmp_path / name, lines), **options)
        return memory.conversation(done.conversation), done.added

    return load
