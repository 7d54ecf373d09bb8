"""Entities by rule and by model, and the graph in recall."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lossless_memory import InvalidInput, Memory, ModelError, NotFound
from lossless_memory.entities.rule_extraction import key_of, names_in
from tests.support import read_jsonl, user

FILLER = [user(f"filler number {n} about nothing much", at=f"{2000 + n}-01-01") for n in range(20)]


def names(entities):
    return [entity.name for entity in entities]


def reply(*entities, relations=()):
    named = [{"name": name, "type": type, "aliases": aliases} for name, type, *aliases in entities]
    links = [dict(zip(("subject", "predicate", "object"), each, strict=True)) for each in relations]
    return json.dumps({"entities": named, "relations": links})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Alice works at Acme Corp in São Paulo.", ["Alice", "Acme Corp", "São Paulo"]),
        ("Thanks! Sounds good. Bad news. Six weeks, on Tuesdays. I can't, OK?", []),
        ("Hey Mel, the Bank of America rang Dr. O'Brien", ["Mel", "Bank of America", "O'Brien"]),
        ("New York is big. See Jean-Luc", ["New York", "Jean-Luc"]),
        ("明天升级Redis集群, сказал Иван", ["Redis", "Иван"]),
        (
            "in src/app/main.py, /etc/hosts and/or README.md",
            ["src/app/main.py", "/etc/hosts", "README.md"],
        ),
        ("see https://example.org/a?b=1.", ["https://example.org/a?b=1"]),
        ("fix PROJ-123: `redis` lost user_id in v3.7", ["PROJ-123", "redis", "user_id", "v3.7"]),
        ("e.g. a well-known thing, 3.5 times 256GB", []),
        (
            "Ask Marta Silva. Likes olives. James likes Call of Duty",
            ["Marta Silva", "James", "Call of Duty"],
        ),
        ("Zoe, my sister, took Flight HAT282", ["Zoe", "Flight", "HAT282"]),
        ("## Final Steps\n1. **Seek Feedback**: from **Carla**\n- Total Price: 3", ["Carla"]),
        ('{"user_id": "mia_li_3668"} @app.route', ["mia_li_3668"]),
    ],
)
def test_rules_find_names(text, expected):
    assert [found.name for found in names_in(text) if found.evidence] == expected


@given(st.text(st.sampled_from("aAéÉ OD'’-_./:@#`1\n\x00\ud83d明"), max_size=60))
def test_a_name_is_a_piece_of_its_text(text):
    assert all(found.name in text and key_of(found.name) for found in names_in(text))


def test_entities_are_searched_and_ranked(memory):
    first, second, _ = memory.conversation("c").extend(
        [
            user("Lisbon, at last. I met Zoë there.", name="Ana", at="2024-01-01"),
            user("I adore Lisbon and deploy.sh", name="Ana", at="2024-02-01"),
            user("Sunshine, at last.", name="Ana", at="2024-03-01"),
        ]
    )
    assert [(each.name, each.type, each.count) for each in memory.entities()] == [
        ("Ana", "speaker", 3),
        ("Lisbon", "name", 2),
        ("Zoë", "name", 1),
        ("deploy.sh", "path", 1),
    ]
    assert names(memory.entities("SBO")) == names(memory.entities("lis", match="prefix"))
    assert memory.entities("sbo", match="prefix") == memory.entities("lis", match="exact") == []
    assert names(memory.entities(type="name", offset=1)) == names(memory.entities("zoe")) == ["Zoë"]
    assert memory.entity("lisbon").mentions == (first, second)
    assert memory.entity("lisbon", limit=1, offset=1).mentions == (second,)
    assert names(memory.topics(limit=1)) == ["Lisbon"]
    assert names(memory.topics(since="2024-02-01")) == ["Lisbon", "deploy.sh"]
    assert memory.scope("other").entities() == []
    with pytest.raises(NotFound, match="Did you mean 'Lisbon'"):
        memory.entity("Lisbn")


def test_a_capital_that_any_word_would_have_counts_only_for_a_name(memory):
    said = ["Review helps.", "a review", "one more review", "I met Carla", "## Brief Carla"]
    memory.conversation("c").extend(map(user, said))
    assert [(each.name, each.count) for each in memory.entities()] == [("Carla", 2)]
    note = memory.remember("writes for the Review")
    assert memory.entity("review").mentions == (note,)


@pytest.mark.parametrize(
    ("path", "leading"),
    [("locomo/43", {"Harry Potter", "LeBron"}), ("beam/7", {"Carla", "Robert", "Zotero"})],
)
def test_the_topics_of_real_conversations_are_names(memory, data, path, leading):
    memory.conversation("c").extend(read_jsonl(data / "recall" / f"{path}.messages.jsonl"))
    topics = set(names(memory.topics(limit=8)))
    assert leading <= topics
    assert not topics & {"Nature", "Review", "Conclusion", "Final Thoughts"}


def test_a_retired_note_is_no_mention(memory):
    note = memory.remember("lives in Porto")
    memory.supersede(note.id)
    assert memory.entities() == []
    memory.restore(note.id)
    assert memory.entity("Porto").mentions == (note,)


def test_the_graph_is_walked_to_a_depth_and_a_limit(memory):
    people = ["Ana", "Bo", "Cy", "Di", "Ed"]
    notes = [memory.remember(f"{people[n]} knows {people[n + 1]}") for n in range(4)]
    for depth in (1, 2, 3):
        graph = memory.graph("ana", depth=depth)
        assert (names(graph.entities), graph.truncated) == (people[: depth + 1], False)
        assert [link.sources for link in graph.relations] == [(n.id,) for n in notes[:depth]]
    cut = memory.graph("Cy", depth=3, limit=2)
    assert (len(cut.entities), len(cut.relations), cut.truncated) == (2, 1, True)
    with pytest.raises(InvalidInput):
        memory.graph("Ana", depth=4)


def test_a_model_adds_types_aliases_and_relations_once():
    prompts = []

    def model(prompt):
        prompts.append(prompt)
        entities = [("Robert", "Person", "bobby", "he"), ("acme", "company"), ("Atlantis", "place")]
        links = [("bobby", "works at", "Acme"), ("Robert", "visits", "Atlantis")]
        return f"<think>hm</think>```json\n{reply(*entities, relations=links)}\n```"

    with Memory.open("memory://", embedder=None, llm=model, retrievers=["fts", "graph"]) as memory:
        said = memory.conversation("c").extend(
            [user("I met Robert"), user("bobby is at acme, he said")]
        )
        assert not prompts
        memory.extract_entities()
        memory.extract_entities()
        assert len(prompts) == 1
        assert names(memory.entities()) == ["Robert", "acme"]
        robert = memory.entity("Bobby")
        assert (robert.type, robert.aliases, robert.mentions) == ("person", ("bobby",), tuple(said))
        (link,) = robert.relations
        assert (link.predicate, link.object, link.sources) == ("works at", "acme", (said[1].id,))
        assert memory.graph("acme").relations == (link,)
        assert memory.recall("who is robert?").attempted["graph"] == "ok"
        memory.forget(said[1].id)
        assert [(each.name, each.aliases) for each in memory.entities()] == [("Robert", ())]


def test_names_that_are_each_other_s_alias_are_one_entity():
    answer = reply(("Mel", "person", "Melanie"), ("Melanie", "person", "Mel"))
    with Memory.open("memory://", embedder=None, llm=lambda _: answer) as memory:
        memory.conversation("c").extend([user("hi Mel"), user("hello", name="Melanie")])
        memory.extract_entities()
        assert [(e.name, e.aliases, e.count) for e in memory.entities()] == [
            ("Melanie", ("Mel",), 2)
        ]
        assert memory.topics() == []


@pytest.mark.parametrize("poor", ["no idea", '{"entities": [{"name": "cake"', '{"a": 1}'])
def test_a_poor_reply_is_an_error_and_blocks_no_other_batch(poor):
    def model(prompt):
        return reply(("tea", "drink")) if "tea" in prompt.text else next(replies, reply())

    replies, config = iter([poor]), {"llm": {"input_tokens": 500}}
    with Memory.open("memory://", config=config, embedder=None, llm=model) as memory:
        memory.conversation("c").extend([user("cake " * 150), user("word " * 900 + "tea")])
        with pytest.raises(ModelError, match="1 stay unread"):
            memory.extract_entities()
        assert names(memory.entities(type="drink")) == ["tea"]
        assert memory.extract_entities() == 1


@pytest.mark.parametrize("nothing", ["[]", "{}", reply(), reply(("Atlantis", "x"))])
def test_a_model_may_find_nothing(nothing):
    with Memory.open("memory://", embedder=None, llm=lambda _: nothing) as memory:
        memory.remember("likes tea")
        assert (memory.extract_entities(), memory.extract_entities()) == (1, 0)


def test_a_record_forgotten_while_the_model_reads_leaves_no_entity():
    def model(_):
        memory.forget(said.id)
        return reply(("Zed", "person"))

    with Memory.open("memory://", embedder=None, llm=model) as memory:
        said = memory.conversation("c").append(user("I met Zed"))
        assert (memory.extract_entities(), memory.entities()) == (0, [])


@pytest.fixture
def with_graph():
    with Memory.open("memory://", embedder=None, retrievers=["fts", "graph"]) as memory:
        yield memory


def test_the_graph_recalls_a_record_that_shares_no_word_with_the_query(with_graph):
    first, second = user("Ana joined Initech", at="1990-01-01"), user("Initech is in Austin")
    *_, far = with_graph.conversation("c").extend([first, *FILLER, second])
    found = with_graph.recall("Which city does Ana commute to?")
    assert [hit.text for hit in found][:2] == ["Ana joined Initech", far.text]
    assert found.attempted["graph"] == "ok"
    assert with_graph.recall("Initech?").attempted["graph"] == "ok"
    for query in ("zxqv plorb", "Joined whom?"):
        assert with_graph.recall(query).attempted["graph"] == "empty"
    with_graph.forget(found[0].id)
    assert far.id not in [hit.id for hit in with_graph.recall("Which city does Ana commute to?")]


def test_the_graph_follows_the_links_that_held_at_the_time(with_graph):
    def linked(**filters):
        found = with_graph.recall("Which city does Ana commute to?", **filters)
        return {hit.text for hit in found if hit.signals.get("graph") and "Ana" not in hit.text}

    for text in ("Initech is in Austin", "Hooli is in Oslo"):
        with_graph.remember(text, at="2019-01-01")
    with_graph.remember("Ana joined Initech", key="job", at="2020-01-01")
    assert linked() == {"Initech is in Austin"}
    with_graph.remember("Ana joined Hooli", key="job", at="2022-01-01")
    assert linked() == {"Hooli is in Oslo"}
    assert linked(as_of="2021-01-01") == {"Initech is in Austin"}


def test_a_name_in_many_records_leads_nowhere_until_they_are_forgotten(with_graph):
    said = with_graph.conversation("c").extend(user(f"Ana is {n}") for n in range(30))
    assert with_graph.recall("Who is Ana?").attempted["graph"] == "empty"
    with_graph.forget(*(message.id for message in said[1:]))
    assert with_graph.recall("Who is Ana?").attempted["graph"] == "ok"


def test_a_failing_retriever_is_reported_while_the_others_answer():
    class Broken:
        name = "broken"

        def retrieve(self, query):
            raise RuntimeError("down")

    with Memory.open("memory://", embedder=None, retrievers=["fts", "graph", Broken()]) as memory:
        note = memory.remember("lives in Lisbon", tags="home")
        found = memory.recall("in Lisbon")
        assert found.attempted == {"fts": "ok", "graph": "ok", "broken": "error"}
        assert found[0].id == note.id
        empty = memory.recall("Lisbon", tags="work")
        assert (len(empty), list(empty.filters)) == (0, ["tags"])
        assert "tags" in " ".join(empty.suggestions)
