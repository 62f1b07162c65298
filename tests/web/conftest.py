import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.page import IS_FIREFOX, Visitor
from tests.support.pannier import Server


def pytest_collection_modifyitems(items):
    for item in items:
        if "browser" in getattr(item, "fixturenames", ()):
            item.add_marker(pytest.mark.slow)


@pytest.fixture(scope="module")
def chromium_flags():
    return []


# Not for the session: Playwright keeps an event loop running, which other tests would trip over.
@pytest.fixture(scope="module")
def browser(chromium_flags):
    # The shell opens a page in a third of the time, but has no microphone for flags to set up.
    shell = () if chromium_flags else ("chromium-headless-shell",)
    names = ("firefox-esr", "firefox") if IS_FIREFOX else (*shell, "chromium", "chromium-browser")
    if not (path := next(filter(None, map(shutil.which, names)), None)):
        pytest.skip(f"{names[-1]} is not installed")
    with sync_playwright() as playwright:
        if IS_FIREFOX:
            # Over WebDriver BiDi: Playwright's own protocol needs its own build.
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        else:
            yield playwright.chromium.launch(executable_path=path, args=chromium_flags)


@pytest.fixture
def visit(browser):
    """Each call is a browser of its own, unless it is another tab `beside` a visitor."""
    visitors = []

    def visit(server, beside=None, quota_bytes=None, **options):
        context = beside.context if beside else browser.new_context(**options)
        if quota_bytes:
            session = context.new_cdp_session(context.new_page())

            def set_quota(size):
                quota = {"origin": server.url, "quotaSize": size}
                session.send("Storage.overrideQuotaForOrigin", quota)

            set_quota(quota_bytes)
        visitors.append(Visitor(context, server.url))
        if quota_bytes:
            visitors[-1].set_quota = set_quota
        return visitors[-1]

    yield visit
    for visitor in visitors:
        visitor.context.close()
    for visitor in visitors:
        assert visitor.errors == []
        assert [x.url for x in visitor.requests if not x.url.startswith(visitor.url)] == []


@pytest.fixture
def user(visit, starter_server):
    return visit(starter_server)


@pytest.fixture
def keeper(model, tmp_path):
    with Server(model, "--threads", 1, "--savedatafile", tmp_path / "slots") as running:
        yield running
