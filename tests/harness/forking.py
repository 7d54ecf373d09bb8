"""Processes that start in milliseconds: the slow imports are done, and nothing is open."""

import multiprocessing
import warnings

_SLOW = [
    "tests.harness.postgres_server",
    "tests.harness.seaweed",
    "lossless_memory.recall.engine",
    "lossless_memory.testing",
    "lossless_memory_duckdb",
    "lossless_memory_lancedb",
    "lossless_memory_postgres",
    "pandas",
    "tenacity",
]

# The fork server has only imported LanceDB, so there is no state that a fork could break.
warnings.filterwarnings("ignore", "lancedb fork support")


def forkserver():
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload([*_SLOW, "tests.harness.warm_up", __name__])
    return context
