"""No other site can read the viewer or make it act."""

import pytest

from tests.interfaces.viewer.client import Client, field


@pytest.mark.parametrize(
    "headers",
    [{"Origin": "http://localhost:1"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}],
)
def test_another_sites_form_is_refused(memory, headers):
    assert Client(memory).submit("/add", headers, text="Planted").status_code == 403
    assert memory.notes() == []


def test_a_form_needs_our_key_and_a_get_changes_nothing(memory):
    client = Client(memory)
    assert client.post("/add", data={"text": "Planted", "form_key": "é"}).status_code == 403
    client.page("/add", 404, text="Planted", form_key=field(client.page("/notes"), "form_key"))
    assert client.submit("/add", text="x" * 20_000).status_code == 413
    assert memory.notes() == []


def test_another_host_name_sees_nothing(memory, world):
    refused = Client(memory).get("/notes", headers={"Host": "rebound.example"})
    assert refused.status_code == 403
    assert "Lisbon" not in refused.text
    assert "form_key" not in refused.text


def test_read_only_offers_and_accepts_no_change(memory, world):
    client = Client(memory, read_only=True)
    for path in ("/notes", "/record", "/forget"):
        assert 'method="post"' not in client.page(path, id=world.new.id)
    assert "read-only" in client.post("/retire", data={"id": world.new.id}).text
    assert memory.notes() == [memory.get(world.new.id)]


def test_a_token_is_given_once_in_the_address(memory, world):
    client = Client(memory, token="s3cret")
    client.page("/notes", 401)
    client.page("/", 401, token="wrong")
    assert "s3cret" not in str(client.get("/", params={"token": "s3cret"}).url)
    assert "Lisbon" in client.page("/notes")
