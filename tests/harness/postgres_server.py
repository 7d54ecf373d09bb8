"""A private PostgreSQL server for tests and benchmarks, on loopback and with a dummy password.

apt-get install postgresql pgbouncer     # or: micromamba create -p .pg -c conda-forge postgresql
export POSTGRES_BIN=$PWD/.pg/bin         # only if it is neither Debian's nor on the PATH
python -m tests.harness.postgres_server     # serves until Ctrl-C, and prints its URL

PostgreSQL and PgBouncer refuse to run as root, so root starts them as the user "nobody".
"""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import psycopg

from tests.harness.seaweed import HOST, free_ports

USER, PASSWORD, DATABASE = "agent", "dummy-password", "memory"


def find_postgres():
    """Return the folder of `initdb` and `postgres`, or None."""
    debian = sorted(map(str, Path("/usr/lib/postgresql").glob("*/bin")), reverse=True)
    folders = os.environ.get("POSTGRES_BIN") or os.pathsep.join([os.environ["PATH"], *debian])
    initdb = shutil.which("initdb", path=folders)
    return initdb and Path(initdb).resolve().parent


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class Postgres:
    """Runs for the length of a `with` block. `USER` owns `DATABASE`, and is no superuser."""

    def __enter__(self):
        self._temporary = tempfile.TemporaryDirectory(prefix="postgres-")
        self.folder = Path(self._temporary.name)
        self._as_user = {"user": "nobody", "extra_groups": []} if os.geteuid() == 0 else {}
        self._process = None
        [self.port] = free_ports(1)
        try:
            self._create()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._process:
            self._process.send_signal(signal.SIGQUIT)
            self._process.wait(60)
        self._temporary.cleanup()

    def url(self, schema="lossless_memory", *, port=None):
        return f"{self._address(USER, DATABASE, port)}?schema={schema}"

    def connect(self, user=USER, database=DATABASE):
        """Return a plain connection. The superuser is "admin"."""
        return psycopg.connect(self._address(user, database), autocommit=True)

    def stored_bytes(self, schema):
        """Return all that a store's tables hold. Dead tuples and the WAL are not included."""
        payloads = f"SELECT convert_to(payload, 'UTF8') FROM {schema}.journal"
        with self.connect() as db:
            found = db.execute(f"{payloads} UNION ALL SELECT data FROM {schema}.segments")
            return b"".join(data for (data,) in found)

    def start(self):
        settings = {
            "listen_addresses": HOST,
            "port": self.port,
            "unix_socket_directories": "",
            "dynamic_shared_memory_type": "mmap",  # Or a crash leaves files in /dev/shm.
        }
        flags = [f"--{name}={value}" for name, value in settings.items()]
        self._process = self._spawn(find_postgres() / "postgres", "-D", "data", *flags)
        self._await(self._process, self._address("admin", "postgres"))

    def stop(self):
        """Kill the server's processes, as a crash would."""
        server = psutil.Process(self._process.pid)
        server.suspend()  # So that it starts no other meanwhile.
        children = server.children()
        for process in [*children, server]:
            with suppress(psutil.NoSuchProcess):
                process.kill()
        self._process.wait(60)
        for child in children:  # A new server refuses shared memory that one of them still holds.
            with suppress(psutil.NoSuchProcess):
                while child.status() != psutil.STATUS_ZOMBIE:
                    time.sleep(0.01)

    @contextmanager
    def pgbouncer(self):
        """Run PgBouncer in transaction mode before this server, and yield its port."""
        [port] = free_ports(1)
        (self.folder / "users").write_text(f'"{USER}" "{PASSWORD}"\n')
        (self.folder / "pgbouncer.ini").write_text(
            f"[databases]\n{DATABASE} = host={HOST} port={self.port}\n"
            f"[pgbouncer]\nlisten_addr = {HOST}\nlisten_port = {port}\nunix_socket_dir =\n"
            "auth_type = scram-sha-256\nauth_file = users\npool_mode = transaction\n"
            # Wiping each session after each transaction exposes any reliance on its state.
            "default_pool_size = 3\nserver_reset_query_always = 1\n"
        )
        process = self._spawn(find_pgbouncer(), "pgbouncer.ini")
        try:
            self._await(process, self._address(USER, DATABASE, port))
            yield port
        finally:
            process.kill()
            process.wait(60)

    def _create(self):
        if self._as_user:
            shutil.chown(self.folder, "nobody")
        (self.folder / "password").write_text(PASSWORD)
        flags = "-D data -U admin -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
        if self._spawn(find_postgres() / "initdb", *flags.split()).wait(300):
            raise RuntimeError(f"initdb failed:\n{self._log()}")
        self.start()
        with self.connect("admin", "postgres") as db:
            db.execute(f"CREATE USER {USER} PASSWORD '{PASSWORD}'")
            db.execute(f"CREATE DATABASE {DATABASE} OWNER {USER}")

    def _address(self, user, database, port=None):
        return f"postgresql://{user}:{PASSWORD}@{HOST}:{port or self.port}/{database}"

    def _spawn(self, *command):
        with (self.folder / "log").open("ab") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            return subprocess.Popen(command, cwd=self.folder, **streams, **self._as_user)

    def _await(self, process, address):
        deadline = time.monotonic() + 120
        while process.poll() is None and time.monotonic() < deadline:
            with suppress(psycopg.OperationalError):
                return psycopg.connect(address).close()
            time.sleep(0.05)
        raise RuntimeError(f"The server did not start:\n{self._log()}")

    def _log(self):
        return (self.folder / "log").read_text()[-2000:]


if __name__ == "__main__":
    if not find_postgres():
        raise SystemExit(__doc__)
    with Postgres() as server, suppress(KeyboardInterrupt):
        print(server.url(), flush=True)
        signal.pause()
