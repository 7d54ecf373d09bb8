"""Tests for a `Store` of your own. Needs the `testing` extra; see `StoreConformance`."""

from lossless_memory.errors import require

require("hypothesis", extra="testing")
require("pytest", extra="testing").register_assert_rewrite(f"{__name__}.conformance")

from lossless_memory.testing.conformance import StoreConformance  # noqa: E402

__all__ = ["StoreConformance"]
