"""Connections to the server: pooled, limited in time, and replaced when they are lost.

No call leaves state in its session, not even a prepared statement, so a pooler such as PgBouncer
may give each transaction another one.
"""

import math
import re
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeAlias, TypeVar

import psycopg
from psycopg import errors
from psycopg.abc import PQGen
from psycopg.pq import TransactionStatus
from psycopg_pool import ConnectionPool, PoolClosed, PoolTimeout

from lossless_memory import backend
from lossless_memory.errors import StoreBusy, StoreError
from lossless_memory_postgres.url import PostgresUrl

Connection: TypeAlias = psycopg.Connection[tuple[Any, ...]]
_T = TypeVar("_T")

_RETRY_SECONDS = 0.25
_CANCEL_SECONDS = 2.0
_PROBE_SECONDS = 2
_CONFLICTS = (errors.DeadlockDetected, errors.SerializationFailure)
# libpq gives no error code for a failed connection, only the server's or PgBouncer's words.
_CONNECT_REMEDIES = {
    "password|SASL": "Check the user and the password, in the URL or in PGPASSWORD.",
    'role "': "Check the user's name.",
    "pg_hba.conf": "Allow this user and machine on the server, or add ?sslmode=require.",
    'database "|no such database': "Check its name, or create it with CREATE DATABASE.",
    "too many": "Lower pool_size in the URL, or put PgBouncer in front of the server.",
}
_REMEDIES: dict[type[psycopg.Error], str] = {
    errors.InsufficientPrivilege: "Grant the user CREATE on the database, or give it the schema.",
    errors.ReadOnlySqlTransaction: "Connect to the primary server, as a user that may write.",
    errors.UndefinedTable: "Its tables were dropped. Restore them, or open the store again.",
    errors.DiskFull: "Free some space on the server.",
}


class _TimedConnection(psycopg.Connection[tuple[Any, ...]]):
    """Cancels a statement that takes too long. The server's own limits are session state.

    After the caller's `outage_wait` it gives up early, if the server answers nobody else either.
    """

    seconds: float = math.inf
    server_is_silent: Callable[[], bool]

    def wait(self, gen: PQGen[_T], interval: float = 0.1, timeout: float | None = None) -> _T:
        patience = min(self.seconds, backend.outage_wait())
        with self._unless_still_running():
            return super().wait(gen, interval, None if patience == math.inf else patience)
        if patience < self.seconds:
            if self.server_is_silent():
                self.pgconn.finish()
                raise psycopg.OperationalError("it does not answer")
            with self._unless_still_running():
                return super().wait(gen, interval, self.seconds - patience)
        try:
            self.cancel_safe(timeout=_CANCEL_SECONDS)
            return super().wait(gen, interval, _CANCEL_SECONDS)
        finally:
            if self._running():  # The server is silent, so the connection counts as lost.
                self.pgconn.finish()

    @contextmanager
    def _unless_still_running(self) -> Iterator[None]:
        """Go on after the block if its wait ran out."""
        try:
            yield
        except psycopg.OperationalError:
            if not self._running():
                raise

    def _running(self) -> bool:
        return self.pgconn.transaction_status == TransactionStatus.ACTIVE


class _Probe(psycopg.Connection[tuple[Any, ...]]):
    def wait(self, gen: PQGen[_T], interval: float = 0.1, timeout: float | None = None) -> _T:
        return super().wait(gen, interval, _PROBE_SECONDS)


class Pool:
    def __init__(self, url: PostgresUrl, timeout: float) -> None:
        self._url, self._timeout = url, timeout
        self._settings: dict[str, Any] = {
            **url.keywords,
            "autocommit": True,
            "prepare_threshold": None,
        }
        self._last_outage = (-math.inf, "")  # When the server could not be reached, and why.
        self._check_reachable()  # The pool would retry a wrong password, and hide the cause.
        self._pool = ConnectionPool(
            connection_class=_TimedConnection,
            kwargs=self._settings,
            min_size=1,
            max_size=url.pool_size,
            reconnect_timeout=_RETRY_SECONDS,  # `run` asks again, without the pool's long back-off.
            num_workers=1,
            open=True,
        )

    def run(self, job: Callable[[Connection], _T]) -> _T:
        """Return what `job` does. After a lost connection or a deadlock it runs again.

        If the server refuses to write, all connections are made anew and `job` gets one more try:
        after a failover, the same URL leads to the new primary.
        """
        started = time.monotonic()
        reconnected = False
        while True:
            db = self._take(started)
            try:
                return job(db)
            except psycopg.Error as error:
                read_only = isinstance(error, errors.ReadOnlySqlTransaction)
                if read_only or db.closed:  # The pool's other connections have the same server.
                    self._pool.drain()
                again = db.closed or isinstance(error, _CONFLICTS)
                if read_only and not reconnected:
                    again = reconnected = True
                waited = time.monotonic() - started
                if db.closed and waited > backend.outage_wait():
                    raise self._outage(str(self._explain(error, lost=True))) from error
                if not again or waited > self._timeout:
                    raise self._explain(error, lost=db.closed) from error
            finally:
                self._pool.putconn(db)

    def close(self) -> None:
        self._pool.close()

    def _take(self, started: float) -> _TimedConnection:
        patience = backend.outage_wait()
        noticed, message = self._last_outage
        # Calls on one scope queue behind each other, and must not each wait anew.
        if patience < math.inf and started - noticed < _RETRY_SECONDS:
            raise StoreError(message)
        while True:
            try:
                with suppress(PoolTimeout):
                    db = self._pool.getconn(_RETRY_SECONDS)
                    db.seconds, db.server_is_silent = self._timeout, self._is_silent
                    return db
            except PoolClosed:
                raise backend.closed(self._url) from None
            waited = time.monotonic() - started
            if waited > patience:
                self._check_reachable(connect_timeout=_PROBE_SECONDS)
            if waited > self._timeout:
                self._check_reachable()
                raise StoreBusy(
                    f"No connection to {self._url} was free for {self._timeout:g} s. Try again, "
                    "or raise pool_size in the URL."
                )

    def _check_reachable(self, **settings: Any) -> None:
        try:
            psycopg.connect(**self._settings | settings).close()
        except psycopg.Error as error:
            cause = str(error).partition("\n")[0].rpartition("failed: ")[2].rstrip(".")
        else:
            return
        remedies = (
            remedy for words, remedy in _CONNECT_REMEDIES.items() if re.search(words, cause)
        )
        remedy = next(remedies, "Check the host and the port, and that the server is running.")
        # Not chained: the frames of psycopg's error hold the password, and some tools print them.
        raise self._outage(f"Cannot connect to {self._url}: {cause}. {remedy}")

    def _is_silent(self) -> bool:
        """Tell whether a new connection gets no answer. A pooler may accept one all the same."""
        settings = {**self._settings, "connect_timeout": _PROBE_SECONDS}
        try:
            with closing(_Probe.connect(**settings)) as db:
                db.execute("SELECT 1")
        except psycopg.Error as error:
            return "too many" not in str(error)
        return False

    def _outage(self, message: str) -> StoreError:
        self._last_outage = (time.monotonic(), message)
        return StoreError(message)

    def _explain(self, error: psycopg.Error, *, lost: bool) -> StoreError:
        if isinstance(error, errors.QueryCanceled | errors.LockNotAvailable):
            return StoreBusy(
                f"A statement on {self._url} ran out of time, and was cancelled. Try again, look "
                "for a transaction that holds a lock there, or raise store.timeout."
            )
        cause = error.diag.message_primary or str(error).partition("\n")[0] or "no answer"
        usual = "Check that the server is running." if lost else "See the server's log."
        remedy = _REMEDIES.get(type(error), usual)
        return StoreError(f"Cannot use the store {self._url}: {cause}. {remedy}")
