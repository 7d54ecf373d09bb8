"""The engine behind the host's own CLI and gateway, which share a profile and its store."""

import json

import pytest

from tests.interfaces.hermes.host import SUMMARY, Profile, child, report, use

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    with Profile(tmp_path_factory.mktemp("home")) as made:
        made.configure(
            gateway={"message_timestamps": {"enabled": True}},
            platform_toolsets={"telegram": ["context_engine"]},
        )
        yield made


@pytest.fixture(scope="module")
def host(profile):
    with child(profile.folder) as started:
        started.enter(str(profile.folder), profile.server.openai_url)
        yield started


def test_the_commands_of_the_cli(host, profile):
    said = [text for ask in map(report, range(5)) for text in (ask, "Noted.")]
    for text in said[::2]:
        _, first = host.terminal(text)
    host.terminal("/compress")
    host.terminal("After.")
    said += ["After.", "Noted."]
    assert SUMMARY in json.dumps(profile.requests(turns=True)[-1])
    assert profile.stored(first) == said
    assert "Messages: 12" in host.terminal("/lcm status")[0]

    host.terminal("/branch")
    for text in (report(5), report(6), "Aside."):
        host.terminal(text)
    host.terminal("/compress here 1")
    _, branch = host.terminal("Further.")
    assert profile.stored(branch)[::2] == [*said[::2], report(5), report(6), "Aside.", "Further."]

    host.terminal("/new")
    _, fresh = host.terminal("Afresh.")
    assert profile.stored(fresh) == ["Afresh.", "Noted."]
    assert SUMMARY not in json.dumps(profile.requests(turns=True)[-1])

    host.terminal(f"/resume {first}")
    host.terminal("Mistake.")
    host.terminal("/undo")
    host.terminal("Back.")
    assert profile.stored(first) == [*said, "Mistake.", "Noted.", "Back.", "Noted."]
    assert "Messages: 26" in host.terminal("/lcm status")[0]
    assert host.terminal("/lcm doctor")[0].strip() == "No problems found."


def test_two_users_of_the_gateway(host, profile):
    host.gateway("bob", "My password is plover.")
    said = ["My password is osprey.", *map(report, range(7))]
    for text in said:
        assert host.gateway("ann", text) == "Noted."
    assert SUMMARY in json.dumps(profile.requests(turns=True)[-1])
    host.gateway("ann", "/compress")
    host.gateway("ann", "After.")
    with profile.memory() as memory:
        ann = memory.scope("agent:main:telegram:dm:ann")
        [id] = ann.conversations()
        assert [m.text for m in ann.conversation(id).messages()][::2] == [*said, "After."]
    assert "Messages: 2\n" in host.gateway("bob", "/lcm status")
    assert host.gateway("ann", "/lcm doctor") == "No problems found."

    host.gateway("ann", "/new")
    search = use("lcm_grep", pattern="[p]assword is", allConversations=True)
    found = host.gateway("ann", search)
    assert SUMMARY not in json.dumps(profile.requests(turns=True)[-2])
    assert "osprey" in found
    assert "plover" not in found
