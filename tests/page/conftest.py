import pytest
from playwright.sync_api import expect

from tests.page.browser import chromium
from tests.records.runs import LAB
from tests.support.daemon import daemon_thread

expect.set_options(timeout=60_000)  # it guards against a hang, and measures nothing


@pytest.fixture(scope="module")
def browser():
    """Playwright keeps an event loop running in this thread, so it must be gone before other tests start theirs."""
    with chromium() as browser:
        yield browser


@pytest.fixture
def visit(browser):
    """Opens a daemon's page. A script's error, a dialog or a request to another address fails the test."""
    wrongs, contexts = [], []

    def visit(daemon, *, signed_in=True, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", lambda what: wrongs.append(what))
        page.on("dialog", lambda what: wrongs.append(what))
        page.on("console", lambda said: "Content Security Policy" in said.text and wrongs.append(said.text))
        page.on("request", lambda sent: daemon.url in sent.url or wrongs.append(sent.url))
        fragment = f"#code={daemon.post('sign-in-codes', 201)['code']}" if signed_in else ""
        assert page.goto(f"{daemon.url}/{fragment}").status == 401
        return page

    yield visit
    for context in contexts:
        context.close()
    assert wrongs == []


@pytest.fixture
def daemon(tmp_path):
    with daemon_thread(LAB, tmp_path / "state") as daemon:
        yield daemon
