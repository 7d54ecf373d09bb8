"""The command itself, in Chromium, while this process writes to the same store."""

import re
import shutil
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from lossless_memory import Memory
from tests.interfaces.cli.conftest import COMMAND
from tests.interfaces.viewer.conftest import HOSTILE, populate
from tests.support import assistant, unavailable, url_for, user

pytestmark = pytest.mark.slow

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
LOOPBACK_ONLY = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"


@pytest.fixture(scope="module")
def browser():
    if not (chromium := shutil.which("chromium")):
        unavailable("chromium is not on PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=[*QUIET, LOOPBACK_ONLY])


@pytest.fixture(scope="module")
def served(request, browser, tmp_path_factory):
    folder, backend = tmp_path_factory.mktemp("viewer"), getattr(request, "param", "duckdb")
    url = url_for(backend, folder)
    if backend == "postgres":
        url = request.getfixturevalue("postgres").url(folder.name)
    (config := folder / "config.toml").write_text('[embedder]\nprovider = "none"\n')
    options = ["--url", url, "--config", config, "--port", "0", "--no-browser", "--reads", "team"]
    with Memory.open(url, embedder=None) as memory:
        world = populate(memory)
        with subprocess.Popen([*COMMAND, "ui", *options], stdout=subprocess.PIPE, text=True) as ui:
            try:
                address = re.search(r"http://\S+", ui.stdout.readline())[0]
                yield SimpleNamespace(address=address, memory=memory, world=world)
            finally:
                ui.terminate()


@pytest.fixture
def page(browser, served):
    """A phone-sized page. Whatever a test does, nothing runs, overflows or leaves the viewer."""
    page, requested, dialogs = browser.new_page(viewport={"width": 375, "height": 700}), [], []
    page.set_default_timeout(120_000)
    page.on("request", lambda request: requested.append(request.url))
    page.on("dialog", dialogs.append)
    page.goto(served.address)
    yield page
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    assert ([url for url in requested if not url.startswith(served.address)], dialogs) == ([], [])
    page.close()


def follow(within, name, role="link"):
    target = within.get_by_role(role, name=name).first
    with target.page.expect_navigation():
        target.click()


def test_overview(page, served):
    assert "allergic to peanuts" in page.inner_text("main")
    assert page.locator(".chart rect").count() > 1
    follow(page, "Check every record")
    assert "No problem was found" in page.inner_text("main")
    assert "reads team" in page.inner_text(".scope")
    follow(page, "other")
    follow(page, "Notes")
    assert "Belongs to another scope" in page.inner_text("main")


def test_conversation(page, served):
    served.world.chat.append(user("Written while the viewer runs"))
    follow(page, "Conversations")
    follow(page, served.world.chat.id)
    assert "Written while the viewer runs" in page.inner_text("main")
    follow(page, "more on other branches")
    follow(page, "First")
    assert "regenerated" in page.inner_text(".abandoned")
    output = page.locator("details", has_text="Result of look_up")
    assert not output.locator("pre").last.is_visible()
    output.locator("summary").click()
    assert output.locator("pre").last.inner_text() == HOSTILE
    follow(page, "Its summaries")
    follow(page, "Open the originals")
    assert "The door code is 7391" in page.inner_text("#sources")
    follow(page, "Its place among the summaries")
    assert "Open the originals" in page.inner_text(":target")


def test_context(page):
    follow(page, "Context")
    page.get_by_label("Question").fill("Which depot does order 1040 ship from?")
    page.get_by_label("Budget").fill("900")
    follow(page, "Show", "button")
    assert page.locator(".tokens .part-recalled").count() == 1
    assert "order 1040" in page.locator(".hit").first.inner_text()
    assert "same words" in page.locator(".why").first.inner_text()
    assert page.locator("#recalled").bounding_box()["y"] < page.locator("#sent").bounding_box()["y"]


def test_search_by_keyboard(page):
    follow(page, "Search")
    page.get_by_label("Question or words").focus()
    page.keyboard.type("door code")
    with page.expect_navigation():
        page.keyboard.press("Enter")
    assert page.locator("mark").first.inner_text().startswith("door")
    follow(page, "In its conversation")
    assert "7391" in page.inner_text(":target")


def test_notes(page, served):
    memory = served.memory.scope("notes")
    page.goto(f"{served.address}/notes?scope=notes")
    page.get_by_role("textbox", name="Text").fill(HOSTILE)
    follow(page, "Add", "button")
    follow(page, "History and sources")
    follow(page, "Pin", "button")
    page.get_by_label("Correct it").fill("Drinks tea")
    follow(page, "Save the correction", "button")
    assert [(note.text, note.pinned) for note in memory.notes()] == [("Drinks tea", True)]
    assert HOSTILE in page.inner_text("main")
    follow(page, "Retire", "button")
    assert memory.notes() == []
    follow(page, "Forget…")
    assert "Drinks tea" in page.inner_text("main")
    follow(page, "Forget for good", "button")
    assert memory.grep("tea") == []


@pytest.mark.parametrize("served", ["duckdb", "lancedb", "postgres"], indirect=True)
def test_correcting_and_then_forgetting_beside_a_live_writer(page, served):
    memory, stop = served.memory.scope("live"), threading.Event()
    memory.conversation("first").append(user("I'm allergic to peanuts. I live in Porto."))

    def write():
        written = []
        while not written or not stop.wait(0.05):
            written.append(memory.conversation("busy").append(assistant(f"Step {len(written)}.")))
        return written

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write)
        try:
            page.goto(f"{served.address}/?scope=live")
            follow(page.locator("article", has_text="Porto"), "Source and correction")
            page.locator(":target textarea").fill("I live in Faro.")
            follow(page.locator(":target"), "Save the correction", "button")
            assert "I live in Porto." in page.inner_text("main")
            follow(page, "Overview")
            shown = page.locator("#profile .text").all_inner_texts()
            assert shown == ["I'm allergic to peanuts.", "I live in Faro."]
            follow(page, "Source and correction")
            follow(page, "Forget…")
            assert "Faro" in page.inner_text("#going")
            page.get_by_role("button", name="Forget for good").dblclick(no_wait_after=True)
            assert "It was forgotten" in page.get_by_role("status").inner_text()
            follow(page, "Conversations")
            follow(page, "busy")
        finally:
            stop.set()
    page.reload()
    assert writer.result()[-1].text in page.inner_text("main")
    assert memory.conversation("busy").messages() == writer.result()
    assert memory.grep("Faro") == memory.grep("Porto") == memory.profile() == []
