"""Holding a file's checked messages until they are stored: on disk, once they are many."""

import pickle
import tempfile
from array import array
from collections.abc import Iterable, Iterator

import attrs

from lossless_memory.errors import StoreError
from lossless_memory.importing.transcripts.base import IncomingNote, Structure
from lossless_memory.messages.validate import Incoming

BATCH_BYTES = 2**25
_RECORD_OVERHEAD = 512  # So that a batch of tiny messages is bounded too.


@attrs.define(eq=False)
class Transcript:
    """One conversation of a file: its structure, its messages' ids, and where they are spooled."""

    structure: Structure
    offsets: "array[int]" = attrs.Factory(lambda: array("q"))
    ids: set[str] = attrs.Factory(set)
    without_id: int = 0

    def add(self, offset: int, message: Incoming) -> None:
        self.offsets.append(offset)
        if message.external_id is None:
            self.without_id += 1
        else:
            self.ids.add(message.external_id)


class Spool:
    """A file's conversations and notes. Close it when they are stored."""

    def __init__(self) -> None:
        self.transcripts: list[Transcript] = []
        self.notes: list[IncomingNote] = []
        self._file = tempfile.SpooledTemporaryFile(BATCH_BYTES)  # noqa: SIM115

    def close(self) -> None:
        self._file.close()

    def add(self, transcript: Transcript, message: Incoming) -> None:
        transcript.add(self._file.tell(), message)
        try:
            pickle.dump(message, self._file)
        except OSError as error:
            raise StoreError(
                f"A large import needs room in {tempfile.gettempdir()}: {error.strerror}. Free "
                "some, or set TMPDIR to another folder."
            ) from error

    def messages(self, transcript: Transcript) -> Iterator[Incoming]:
        return (message for message, _ in self._load(transcript.offsets))

    def batches(self) -> Iterator[dict[Transcript, list[Incoming]]]:
        """Yield all messages in order, about `BATCH_BYTES` at a time."""
        batch, size = dict[Transcript, list[Incoming]](), 0
        for transcript in self.transcripts:
            for message, length in self._load(transcript.offsets):
                if size > BATCH_BYTES:
                    yield batch
                    batch, size = {}, 0
                batch.setdefault(transcript, []).append(message)
                size += length + _RECORD_OVERHEAD
        yield batch

    @property
    def is_large(self) -> bool:
        """Whether there may be more than one batch."""
        count = sum(len(transcript.offsets) for transcript in self.transcripts)
        return self._file.seek(0, 2) + count * _RECORD_OVERHEAD > BATCH_BYTES

    def _load(self, offsets: Iterable[int]) -> Iterator[tuple[Incoming, int]]:
        for offset in offsets:
            self._file.seek(offset)
            message = pickle.load(self._file)  # Only `add` has written to this nameless file.
            yield message, self._file.tell() - offset
