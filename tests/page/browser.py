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
PHONE = {"viewport": {"width": 390, "height": 800}, "has_touch": True, "is_mobile": True, "color_scheme": "dark"}


def press(page, name, within="body"):
    page.locator(within).get_by_role("button", name=name, exact=True).click()


@contextmanager
def chromium():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=need("chromium"), args=QUIET) as browser,
    ):
        yield browser
