"""What every `Store` promises, one promise to a test."""

import json
import secrets
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from threading import Barrier, Event
from typing import TypeAlias

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from lossless_memory.errors import HeadMoved
from lossless_memory.protocols import Row, Segment, Store

Opener: TypeAlias = Callable[[], Store]

_ODD_NAMES = ["a", "A", "a ", "a' OR 'b'='b", '"; --', "../a", "a/b\\c", "%_*", "用户🙂", "é" * 512]


def make_rows(head: int, *texts: str) -> list[Row]:
    """Return a commit that follows `head`, with a row for each text."""
    payloads = (json.dumps({"text": text}, ensure_ascii=False) for text in texts)
    return [
        Row(seq, head + 1, f"note_{secrets.token_hex(7)}", "note", seq, seq + 1, payload)
        for seq, payload in enumerate(payloads, head + 1)
    ]


def add(store: Store, scope: str, *texts: str) -> list[Row]:
    """Commit a row for each text, again and again if another writer gets in first."""
    while True:
        rows = make_rows(head := store.head(scope), *texts)
        with suppress(HeadMoved):
            store.commit(scope, rows, head)
            return rows


def read_all(store: Store, scope: str) -> list[Row]:
    return list(store.read(scope, 0, store.head(scope)))


def segment(first: int, last: int, producer: str = "p", data: bytes = b"\0\xff") -> Segment:
    return Segment(producer=producer, first=first, last=last, head=last + 1, data=data)


class StoreConformance:
    """Subclass this in a pytest module, and give it the fixture `open_store`::

        class TestMyStore(StoreConformance):
            @pytest.fixture
            def open_store(self, tmp_path):
                return lambda: MyStore(tmp_path / "store")

    Each call of that function opens the same store, which starts empty in each test.
    """

    @pytest.fixture
    def store(self, open_store: Opener) -> Iterator[Store]:
        opened = open_store()
        yield opened
        opened.close()

    @pytest.fixture
    def other(self, open_store: Opener) -> Iterator[Store]:
        """The same store, as a second process would hold it."""
        opened = open_store()
        yield opened
        opened.close()

    @pytest.fixture
    def stored_bytes(self, tmp_path: Path) -> Callable[[], bytes]:
        """All that the store keeps. Override this if that is not under `tmp_path`."""
        return lambda: b"".join(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())

    def test_a_new_store_is_empty(self, store: Store) -> None:
        assert isinstance(store, Store)
        assert store.head("s") == 0
        assert not [*store.read("s", 0, 9), *store.fetch("s", ["x"]), *store.segments("s", "p")]
        assert not [*store.producers("s"), *store.scopes()]

    def test_rows_come_back_as_given(self, store: Store) -> None:
        times = st.integers(-62_135_596_800 * 10**6, 253_402_300_799 * 10**6)
        texts = st.text() | st.sampled_from(["\0", "\\ud83d", "'\"\\", "\u2028\U0010ffff"])

        @settings(max_examples=15, deadline=None, suppress_health_check=list(HealthCheck))
        @given(st.lists(texts, min_size=1, max_size=4), times)
        def holds(texts: list[str], at: int) -> None:
            head = store.head("s")
            rows = [row._replace(at=at) for row in make_rows(head, *texts)]
            store.commit("s", rows, head)
            assert list(store.read("s", head, 9)) == rows

        holds()

    def test_large_rows_and_commits_fit(self, store: Store) -> None:
        rows = add(store, "s", "é" * 3_000_000, *map(str, range(9_000)))
        assert read_all(store, "s") == rows

    def test_one_call_can_carry_several_commits(self, store: Store) -> None:
        rows = [*make_rows(0, "a", "b"), *make_rows(2, "c")]
        store.commit("s", rows, 0)
        assert read_all(store, "s") == rows

    def test_reads_are_paged(self, store: Store) -> None:
        rows = [*add(store, "s", "a", "b", "c"), *add(store, "s", "d", "e")]
        for after, limit in [(0, 2), (2, 2), (4, 9), (5, 1), (9, 1), (1, 0)]:
            assert list(store.read("s", after, limit)) == rows[after : after + limit]

    def test_fetch_returns_what_exists_in_order(self, store: Store) -> None:
        a, _, c = add(store, "s", "a", "b", "c")
        [foreign] = add(store, "t", "d")
        assert list(store.fetch("s", [c.id, a.id, c.id, foreign.id, *_ODD_NAMES])) == [a, c]
        assert not store.fetch("s", [])

    @pytest.mark.parametrize("expected", [0, 1, 3])
    def test_a_commit_on_another_head_stores_nothing(self, store: Store, expected: int) -> None:
        rows = add(store, "s", "a", "b")
        with pytest.raises(HeadMoved):
            store.commit("s", make_rows(expected, "c", "d", "e"), expected)
        assert list(store.read("s", 0, 9)) == rows

    def test_scopes_are_apart_whatever_their_names(self, store: Store, other: Store) -> None:
        rows = {name: add(store, name, name) for name in _ODD_NAMES}
        with pytest.raises(HeadMoved):
            store.commit("without rows", make_rows(1, "a"), 1)
        assert list(other.scopes()) == sorted(_ODD_NAMES)
        assert {name: read_all(other, name) for name in _ODD_NAMES} == rows

    def test_each_opening_sees_the_others_writes_at_once(self, store: Store, other: Store) -> None:
        for writer, reader in [(store, other), (other, store)] * 2:
            head = reader.head("s")
            rows = add(writer, "s", "a")
            assert (reader.head("s"), list(reader.read("s", head, 9))) == (head + 1, rows)

    def test_the_optional_last_row_is_the_head_with_its_id(
        self, store: Store, other: Store
    ) -> None:
        if last_row := getattr(store, "last_row", None):
            assert tuple(last_row("s")) == (0, "")
            for writer in (store, other):
                last = add(writer, "s", "a", "b")[-1]
                assert tuple(last_row("s")) == (last.seq, last.id)

    def test_everything_survives_a_reopen(self, open_store: Opener) -> None:
        first = open_store()
        rows = add(first, "s", "a", "b")
        first.save_segment("s", segment(1, 2))
        first.close()
        first.close()
        second = open_store()
        assert (read_all(second, "s"), list(second.segments("s", "p"))) == (rows, [segment(1, 2)])
        second.close()

    def test_of_racing_commits_one_wins_whole(self, store: Store, other: Store) -> None:
        start = Barrier(4)

        def race(racer: Store, rows: Sequence[Row]) -> Sequence[Row]:
            start.wait(timeout=60)
            try:
                racer.commit("s", rows, rows[0].seq - 1)
            except HeadMoved:
                return []
            return rows

        with ThreadPoolExecutor(4) as pool:
            for _ in range(3):
                head = store.head("s")
                commits = [make_rows(head, *"abcd"[:size]) for size in (1, 2, 3, 4)]
                [winner] = filter(None, pool.map(race, [store, other] * 2, commits))
                assert list(other.read("s", head, 99)) == winner

    def test_a_segment_replaces_those_within_it(self, store: Store) -> None:
        add(store, "s", *"abcdef")
        kept = [segment(1, 2), segment(2, 5, data=b"new"), segment(5, 6)]
        for each in [kept[2], segment(3, 4), kept[0], segment(3, 4, "q"), segment(2, 5), kept[1]]:
            store.save_segment("s", each)
        assert list(store.segments("s", "p")) == kept
        assert list(store.segments("s", "p", after=2)) == kept[1:]
        assert list(store.segments("s", "q")) == [segment(3, 4, "q")]
        assert (list(store.segments("t", "p")), store.head("s")) == ([], 6)

    def test_a_producers_segments_can_be_dropped(self, store: Store, other: Store) -> None:
        odd = segment(1, 1, "a' OR 'b'='b", secrets.token_bytes(5_000_000))
        for scope in "st":
            add(store, scope, "a")
            store.save_segment(scope, segment(1, 1))
            store.save_segment(scope, odd)
        assert list(other.producers("s")) == [odd.producer, "p"]
        store.drop_segments("s", odd.producer)
        store.drop_segments("s", "never saved")
        assert list(other.producers("s")) == ["p"]
        assert list(other.segments("t", odd.producer)) == [odd]

    def test_a_purge_blanks_its_rows_and_no_others(self, store: Store, other: Store) -> None:
        (a, b, c), neighbours = add(store, "s", *"abc"), add(store, "t", *"abc")
        for each in [segment(1, 1), segment(2, 3), segment(1, 3, "q"), segment(3, 3, "r")]:
            store.save_segment("s", each)
        store.save_segment("t", segment(1, 3))
        assert read_all(other, "s") == [a, b, c]
        for _ in range(2):
            store.purge("s", [2])
            assert (read_all(other, "s"), read_all(other, "t")) == ([a, b.blanked(), c], neighbours)
        assert list(other.fetch("s", [b.id])) == [b.blanked()]
        assert list(other.producers("s")) == ["p", "r"]
        assert list(other.segments("s", "p")) == [segment(1, 1)]
        assert list(other.segments("t", "p")) == [segment(1, 3)]

    def test_a_purge_frees_no_place(self, store: Store, other: Store) -> None:
        add(other, "s", "a", "b")
        store.purge("s", [1, 2])
        store.purge("without rows", [])
        with pytest.raises(HeadMoved):
            other.commit("s", make_rows(0, "c"), 0)
        assert add(other, "s", "c")[0].seq == store.head("s") == 3
        assert list(store.scopes()) == ["s"]

    def test_a_purge_clears_the_bytes(
        self, store: Store, other: Store, stored_bytes: Callable[[], bytes]
    ) -> None:
        said, derived, replaced, kept = (secrets.token_hex(16) for _ in range(4))
        add(store, "s", kept, said)
        with pytest.raises(HeadMoved):
            other.commit("s", make_rows(0, said), 0)
        store.save_segment("s", segment(2, 2, data=replaced.encode()))
        store.save_segment("s", segment(1, 2, data=derived.encode()))
        assert all(text.encode() in stored_bytes() for text in (said, derived, kept))
        store.purge("s", [2])
        left = stored_bytes()
        assert [text for text in (said, derived, replaced, kept) if text.encode() in left] == [kept]

    def test_a_purge_loses_no_commit_beside_it(self, store: Store, other: Store) -> None:
        doomed, done = add(store, "s", "a", "b", "c"), Event()

        def write() -> list[Row]:
            rows: list[Row] = []
            while len(rows) < 6 or not done.wait(0.02):
                rows += add(other, "s", "x", "y")
                assert read_all(other, "s")[3:] == rows
            return rows

        with ThreadPoolExecutor(1) as pool:
            writing = pool.submit(write)
            try:
                for row in doomed:
                    store.purge("s", [row.seq])
            finally:
                done.set()
        assert read_all(store, "s") == [row.blanked() for row in doomed] + writing.result()
