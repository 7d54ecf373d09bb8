import pytest

from tests.harness.forking import forkserver


@pytest.fixture
def in_child():
    """Run a function of `tests.faults.children` in a new process, and return its exit code."""

    def run(function, *arguments):
        child = forkserver().Process(target=function, args=arguments, daemon=True)
        child.start()
        child.join(120)
        child.kill()
        return child.exitcode

    return run
