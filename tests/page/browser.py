from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from tests.support.needs import need

# It has no business on the network beyond the daemon.
QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


@contextmanager
def chromium():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=need("chromium"), args=QUIET) as browser,
    ):
        yield browser
