import contextlib

import pytest
from playwright.sync_api import expect

from tests.support.nginx import LOGIN, NAME, Nginx, bare_block, manuals_block, needs_nginx
from tests.support.page import Visitor
from tests.support.pannier import Server

pytestmark = needs_nginx


@pytest.fixture(scope="module")
def admitting(model):
    with Server(model, "--allowhost", NAME, "--contextsize", 4096, "--threads", 1) as server:
        yield server


@pytest.fixture
def proxy(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda block, server: stack.enter_context(Nginx(block, server, tmp_path))


@pytest.fixture
def new_context(browser):
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(
            browser.new_context(ignore_https_errors=True, **options)
        )


def chats(user):
    user.say("Hi", reply="Hello")
    expect(user.messages).to_have_text(["Hi", "Hello"])
    expect(user.page.locator(".banner")).to_be_hidden()
    assert user.errors == []


def test_with_a_bare_proxy_pass_the_page_and_the_log_name_the_flag(proxy, new_context, server):
    Visitor(new_context(), proxy(bare_block(), server).url).sees(f"--allowhost {NAME}")
    server.wait_for_log(f"refusal .* 403 .*--allowhost {NAME}")


def test_an_unknown_host_gets_a_sentence_that_names_the_flag(proxy, new_context, server):
    page = new_context().new_page()
    assert page.goto(proxy(manuals_block(), server).url).status == 403
    assert page.inner_text("body").endswith(f"--allowhost {NAME}")


@pytest.mark.parametrize(
    ("block", "path"),
    [
        pytest.param(manuals_block().replace("location /", "location /llm/"), "/llm/", id="kept"),
        pytest.param(bare_block("/a/llm"), "/a/llm", id="kept, without the slash"),
        pytest.param(bare_block("/llm/", "/"), "/llm/", id="stripped"),
        pytest.param(bare_block("/llm", "/"), "/llm", id="stripped, without the slash"),
    ],
)
def test_the_page_and_the_reference_work_under_a_sub_path(
    proxy, new_context, admitting, block, path
):
    url = proxy(block, admitting).url + path
    chats(user := Visitor(new_context(), url))
    links = set()
    for ending in ("docs", "docs/", "api"):
        user.page.goto(f"{url.rstrip('/')}/{ending}")
        links.add(user.page.get_by_role("link", name="openapi.json").evaluate("x => x.href"))
    user.page.goto(url)
    user.page.wait_for_selector(".composer")
    for link in links:
        assert user.page.evaluate("x => fetch(x).then(r => r.json()).then(d => d.openapi)", link)


def test_a_login_in_the_link_works_and_one_that_has_lapsed_is_named(proxy, new_context, admitting):
    nginx = proxy(manuals_block(with_login=True), admitting)
    link = nginx.url.replace("://", "://{username}:{password}@".format(**LOGIN))
    context = new_context(http_credentials=LOGIN)
    # In a tab of its own: under a link with a login, a test's import is a second copy of a module.
    Visitor(context, nginx.url).model_will_say("Hello")
    chats(user := Visitor(context, link))
    nginx.set_password("another")
    user.draft.fill("Still there?")
    user.draft.press("Enter")
    user.sees("The proxy needs a login. Reload the page")


def test_a_login_and_a_password_work_together(proxy, new_context, model):
    with Server(model, "--allowhost", NAME, "--password", "sésame") as server:
        nginx = proxy(manuals_block(with_login=True), server)
        user = Visitor(new_context(http_credentials=LOGIN), nginx.url)
        user.page.get_by_label("This server needs its password.").fill("sésame")
        user.press("Unlock")
        chats(user)
        server.stop()
        user.draft.fill("Still there?")
        user.draft.press("Enter")
        user.sees("The server cannot be reached. Start Pannier again.")
