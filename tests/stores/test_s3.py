import secrets
from functools import partial

import pytest

from benchmarks.seaweed import BUCKET
from lossless_memory.config import StoreConfig
from lossless_memory.journal.scopes import open_store
from lossless_memory.testing import StoreConformance


@pytest.fixture
def prefix():
    return secrets.token_hex(4)


@pytest.fixture
def open_s3(seaweed, prefix):
    return partial(open_store, f"s3://{BUCKET}/{prefix}", StoreConfig(options=seaweed.options))


class TestS3(StoreConformance):
    @pytest.fixture
    def open_store(self, open_s3):
        return open_s3

    @pytest.fixture
    def stored_bytes(self, seaweed, prefix):
        return lambda: b"".join(seaweed.objects(prefix).values())
