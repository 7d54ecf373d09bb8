"""The viewer's app, called in this process."""

import html
import re

from starlette.testclient import TestClient

from lossless_memory.interfaces.http.auth import Policy
from lossless_memory.interfaces.viewer.app import build


class Client(TestClient):
    def __init__(self, memory, *, token=None, read_only=False, reads=()):
        app = build(memory, "default", Policy.of(token, (), (), 10_000, read_only), reads)
        super().__init__(app, base_url="http://127.0.0.1:8766")

    def page(self, path, status=200, **fields):
        response = self.get(path, params=fields)
        assert response.status_code == status, response.text
        return response.text

    def follow(self, page, words):
        """Return the page behind the first link with these words."""
        response = self.get(link(page, words))
        assert response.status_code == 200, response.text
        return response.text

    def submit(self, path, headers=None, **fields):
        key = field(self.page("/notes"), "form_key")
        return self.post(path, data={"form_key": key, **fields}, headers=headers)


def link(page, words):
    return html.unescape(re.search(rf'href="([^"]*)"[^>]*>[^<]*{re.escape(words)}', page)[1])


def words(page):
    """Return what a reader sees of a page's main part."""
    main = page[page.index("<main") :]
    return " ".join(html.unescape(re.sub("<[^>]*>", " ", main)).split())


def field(page, name):
    return html.unescape(re.search(rf'name="{name}" value="([^"]*)"', page)[1])
