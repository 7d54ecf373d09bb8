import json

from tests.loopback import Fail, Loopback


def use(server, monkeypatch):
    model = ", ".join(f"{key} = {json.dumps(x)}" for key, x in server.model("openai").items())
    monkeypatch.setenv("LOSSLESS_MEMORY_LLM__CHAIN", f"[{{{model}}}]")


def test_entities(cli, trip):
    assert [entity["name"] for entity in cli.json("entities", "lis")] == ["Lisbon"]
    assert "Zoë" in cli("entities", "--type", "speaker")
    assert trip[0]["content"] in cli("entity", "Lisbon")
    assert [topic["name"] for topic in cli.json("topics", "--until", "2025-01-01")] == ["Lisbon"]
    assert cli("graph", "Zoë").startswith("Zoë leads to 1 entity.")
    assert "needs a language model" in cli.fails("entities", "--extract")


def test_memorize_files_and_texts(cli, tmp_path):
    (tmp_path / "tea.md").write_text("Steep oolong for three minutes.", encoding="utf-16")
    assert "tea.md" in cli("memorize", "tea.md")
    cli("memorize", "--text", "Oolong comes from Fujian.")
    assert len(cli.json("recall", "oolong", "--kind", "source")["hits"]) == 2
    assert "does not exist" in cli.fails("memorize", "tee.md")
    (tmp_path / "logo.png").write_bytes(b"\x89PNG")
    failure = cli.fails("memorize", "tea.md", "logo.png")
    assert "with --description" in failure
    assert "Stored before logo.png: 1 file." in failure
    assert "either files or --text" in cli.fails("memorize")


def test_synthesize_names_its_model_and_cache(cli, trip, monkeypatch):
    assert "llm" in cli.fails("synthesize", "--since", "2024-01-01")
    with Loopback("Zoë lives in Lisbon.") as server:
        use(server, monkeypatch)
        first, again = (cli.run("synthesize", "Where?", "-q", "Lisbon") for _ in range(2))
    assert first.out == again.out == "Zoë lives in Lisbon.\n"
    assert ("(cached)" in first.err, "(cached)" in again.err) == (False, True)
    assert "tokens in" in cli("status")


def test_dream_reports_its_plan_and_its_failure(cli, trip, monkeypatch):
    said = cli.json("grep", "Lisbon")[0]["id"]
    assert "That takes a model" in cli.run("dream").err
    with Loopback(Fail(401)) as server:
        use(server, monkeypatch)
        failed = cli.run("dream", "--json")
    assert (failed.code, json.loads(failed.out)["ok"]) == (1, False)
    reply = {"notes": [{"text": "Zoë lives in Lisbon.", "kind": "profile", "sources": [said]}]}
    with Loopback(json.dumps(reply)) as server:
        use(server, monkeypatch)
        plan = cli("dream", "--dry-run")
    assert "Zoë lives in Lisbon." in plan
    assert "would make 1 change" in plan
    assert cli.json("notes") == []


def test_export_leaves_an_edited_file_alone(cli, tmp_path):
    cli("remember", "Likes tea", "--kind", "preference")
    assert "written  MEMORY.md" in cli("export", "out")
    assert cli.json("export", "out")["written"] == []
    (tmp_path / "out" / "MEMORY.md").write_text("Mine")
    cli("remember", "Likes jazz", "--kind", "preference")
    assert cli.run("export", "out").code == 1
    assert "MEMORY.md" in cli.json("export", "out", "--force")["written"]
