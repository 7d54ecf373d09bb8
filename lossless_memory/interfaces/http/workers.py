"""Several processes that answer on one port. One that dies is replaced."""

import logging
import multiprocessing
import signal
import socket
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from lossless_memory import LosslessMemoryError

_RESTART_SECONDS = 1.0

_logger = logging.getLogger("lossless_memory.http")


def run(work: Callable[[socket.socket], None], listener: socket.socket, count: int) -> None:
    """Keep `count` processes at `work`, which must pickle, until this one is interrupted."""

    def start() -> BaseProcess:
        process = multiprocessing.get_context("spawn").Process(target=_main, args=(work, listener))
        process.start()
        return process

    processes: list[BaseProcess] = []
    try:
        with suppress(KeyboardInterrupt):
            while True:
                while len(processes) < count:
                    processes.append(start())
                wait([process.sentinel for process in processes])
                time.sleep(_RESTART_SECONDS)
                for ended in [process for process in processes if not process.is_alive()]:
                    _logger.error("A worker ended with %s, and is replaced.", ended.exitcode)
                    processes.remove(ended)
    finally:
        for process in processes:
            process.terminate()
        for process in processes:
            process.join()


def _main(work: Callable[[socket.socket], None], listener: socket.socket) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the parent too, which stops us.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # Unwinding closes the store.
    threading.Thread(target=_stop_with_parent, daemon=True).start()
    try:
        work(listener)
    except LosslessMemoryError as error:
        _logger.error("A worker could not start: %s", error)
        sys.exit(1)


def _stop_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    signal.raise_signal(signal.SIGTERM)
