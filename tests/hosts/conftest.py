import pytest

from tests.hosts.hermes import Profile


@pytest.fixture
def profile(tmp_path):
    made = Profile(tmp_path)
    with made.server:
        made.configure()
        yield made
