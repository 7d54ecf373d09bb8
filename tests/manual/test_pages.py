"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import tomllib
from itertools import takewhile

import click
import pytest

from lossless_memory import Memory
from lossless_memory.config import load_config
from lossless_memory.interfaces.cli.app import root
from tests.manual.pages import PAGES, ROOT, blocks, prose, run, run_python_blocks
from tests.support import user


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.stem)


@each([page for page in PAGES if any(blocks(page, "python"))])
def test_the_python_blocks_run_in_order(page, tmp_path, tmp_path_factory):
    run_python_blocks(page, tmp_path, tmp_path_factory.mktemp("script"))


def test_the_demo_shows_what_it_promises(tmp_path):
    shown = run(ROOT / "examples" / "demo.py", tmp_path)
    _, medicine, plan, original, forgotten, cost = re.split(r"(?m)^\d\. ", shown)
    assert "warfarin" in medicine
    assert plan.index("Alfama Terrace") < plan.rindex("lisbon's off")
    assert "Grapefruit can change" in original
    assert "still hold 4827: 0" in forgotten
    assert "tokens" in cost


@pytest.mark.parametrize(
    ("medicine", "plan", "end"),
    [
        (
            "can i have cranberry juice with my warfarin",
            "off to lisbon in may!! tips?",
            "had to cancel lisbon :(",
        ),
        (
            "whats a good breakfast. im on blood thinners btw",
            "planning 4 days in lisbon this may",
            "lisbon fell thru",
        ),
        ("on sertraline atm, is coffee bad", "going portugal in may", "binned the portugal trip"),
    ],
)
def test_the_readmes_example_holds_in_other_words(medicine, plan, end):
    with Memory.open("memory://", embedder=None) as memory:
        memory.conversation("march").extend([user(medicine), user(plan)])
        memory.conversation("april").append(user(end))
        june = memory.conversation("june")
        june.append(user("best thing for a headache"))
        [sent] = june.context(8_000, query=True, profile=True).messages
    assert all(said in sent["content"] for said in (medicine, plan, end))


@each(PAGES)
def test_the_commands_and_their_options_exist(page):
    for _, block in blocks(page, "console", "sh", "bash", "shell"):
        for line in re.findall(r"(?m)^(?:\$ )?lossless-memory (.*)", block.replace("\\\n", "")):
            words = shlex.split(line, comments=True)
            args = list(takewhile(lambda word: word not in ("|", ">", "<", "&", "&&"), words))
            _, (name, *rest), _ = root.make_parser(click.Context(root)).parse_args(args)
            command = root.commands[name]
            command.make_parser(click.Context(command)).parse_args(rest)


@each(PAGES)
def test_the_config_files_load(page):
    for _, block in blocks(page, "toml"):
        settings = tomllib.loads(block)
        if not settings.keys() & {"project", "tokens"}:  # Those are other files than a config.
            load_config(settings)


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@each(PAGES)
def test_relative_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!\w+:)([^)\s]+)", re.sub(r"`[^`\n]*`", "", prose(page))):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_leads_to_every_page():
    readme, *pages = PAGES
    assert [page.name for page in pages if f"(docs/{page.name}" not in prose(readme)] == []
