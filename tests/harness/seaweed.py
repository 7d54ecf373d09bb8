"""A private S3 server for tests and benchmarks: SeaweedFS on loopback, with dummy keys.

micromamba create -y -p .seaweedfs -c conda-forge seaweedfs
export WEED=$PWD/.seaweedfs/bin/weed     # or put `weed` on the PATH
python -m tests.harness.seaweed             # serves until Ctrl-C, and prints the settings
"""

import json
import os
import random
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path

HOST = "127.0.0.1"
BUCKET = "memory"
KEY, SECRET = "dummy-key", "dummy-secret"
_ONE_VOLUME = {"WEED_MASTER_VOLUME_GROWTH_COPY_1": "1"}  # Growing seven takes 15 s longer.
_PORTS = [f"{s}.port{kind}" for s in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


def find_weed():
    return shutil.which(os.environ.get("WEED") or "weed")


class Seaweed:
    """Runs for the length of a `with` block, and keeps its data in a temporary folder."""

    def __enter__(self):
        self._temporary = tempfile.TemporaryDirectory(prefix="seaweed-")
        self._folder = Path(self._temporary.name)
        self._ports = dict(zip([*_PORTS, "metricsPort"], free_ports(9), strict=True))
        identity = {
            "name": "tests",
            "credentials": [{"accessKey": KEY, "secretKey": SECRET}],
            "actions": ["Admin", "Read", "List", "Write"],
        }
        (self._folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
        try:
            self.start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.stop()
        self._temporary.cleanup()

    @property
    def options(self):
        """`store.options` for this server. With keys given, no metadata service is asked."""
        endpoint = f"http://{HOST}:{self._ports['s3.port']}"
        return {
            "endpoint": endpoint,
            "region": "us-east-1",
            "allow_http": "true",
            "aws_access_key_id": KEY,
            "aws_secret_access_key": SECRET,
        }

    def start(self):
        os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
        flags = {
            **self._ports,
            "dir": self._folder,
            "ip": HOST,
            "ip.bind": HOST,
            "metricsIp": HOST,
            "master.telemetry": "false",
            "master.electionTimeout": "200ms",
            "master.heartbeatInterval": "50ms",
            "master.volumeSizeLimitMB": 2048,
            "volume.max": 32,
            "volume.preStopSeconds": 0,
            "filer.localSocket": self._folder / "filer.sock",
            "s3": "true",
            "s3.config": self._folder / "s3.json",
            "s3.localSocket": self._folder / "s3.sock",
            "s3.port.iceberg": 0,
        }
        command = [find_weed(), "-logtostderr", "server"]  # Or it leaves log files in /tmp.
        command += [f"-{flag}={value}" for flag, value in flags.items()]
        with (self._folder / "log").open("ab") as log:
            self._process = subprocess.Popen(
                command, cwd=self._folder, env=os.environ | _ONE_VOLUME, stdout=log, stderr=log
            )
        deadline = time.monotonic() + 120
        while not self._ready():
            if self._process.poll() is not None or time.monotonic() > deadline:
                log = (self._folder / "log").read_text()[-2000:]
                raise RuntimeError(f"SeaweedFS did not start:\n{log}")
            time.sleep(0.1)

    def stop(self):
        """Stop the server as a crash would."""
        self._process.kill()
        self._process.wait(60)
        for name, port in self._ports.items():  # No flag moves these out of /tmp.
            sock = f"/tmp/seaweedfs-{name.partition('.')[0]}-grpc-{port}.sock"
            Path(sock).unlink(missing_ok=True)

    def objects(self, prefix):
        """Return the content of every object under a prefix, by its path."""
        found, folders = {}, [f"/buckets/{BUCKET}/{prefix}"]
        for folder in folders:
            listing = json.loads(self._request("filer.port", f"{folder}/?limit=100000") or "{}")
            for entry in listing.get("Entries") or ():
                if entry["Mode"] >> 31:
                    folders.append(entry["FullPath"])
                else:
                    found[entry["FullPath"]] = self._request("filer.port", entry["FullPath"])
        return found

    def requests(self):
        """Return how many S3 requests of each kind the server has answered.

        It counts a request after answering, so the last may be missing: good for averages only.
        """
        counts = {}
        for line in self._request("metricsPort", "/metrics").decode().splitlines():
            if line.startswith("SeaweedFS_s3_request_total"):
                kind = line.partition('type="')[2].partition('"')[0]
                counts[kind] = counts.get(kind, 0) + int(float(line.split()[-1]))
        return counts

    def _ready(self):
        with suppress(OSError, HTTPException):
            # Writing an object creates the bucket, and shows that a volume has joined.
            written = self._request("filer.port", f"/buckets/{BUCKET}/ready", b"." * 4096)
            return b'"size"' in written and self._request("s3.port", "/healthz") is not None
        return False

    def _request(self, port, path, body=None):
        connection = HTTPConnection(HOST, self._ports[port], timeout=30)
        try:
            method = "GET" if body is None else "PUT"
            connection.request(method, path, body, {"Accept": "application/json"})
            return connection.getresponse().read()
        finally:
            connection.close()


def free_ports(count):
    # Below the range for outgoing connections, so that none of those takes one during a restart.
    ports = []
    with ExitStack() as stack:
        while len(ports) < count:
            probe = stack.enter_context(socket.socket())
            with suppress(OSError):
                probe.bind((HOST, random.SystemRandom().randrange(20_000, 32_000)))
                ports.append(probe.getsockname()[1])
    return ports


if __name__ == "__main__":
    if not find_weed():
        raise SystemExit(__doc__)
    with Seaweed() as server, suppress(KeyboardInterrupt):
        print(f'url = "s3://{BUCKET}/demo"\n\n[store.options]')
        print(*(f'{key} = "{value}"' for key, value in server.options.items()), sep="\n")
        signal.pause()
