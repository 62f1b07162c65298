import json

import pytest
from playwright.sync_api import expect

from tests.support.pannier import Server

pytestmark = pytest.mark.slow


def kept(released, name):
    return (released.folder / "files" / name).read_bytes()


def assert_holds_the_export(user, released):
    exported = json.loads(kept(released, "export.json"))["conversations"]
    expect(user.listed).to_have_count(len(exported))
    today = {x["id"]: x for x in json.loads(user.export(everything=True))["conversations"]}
    for conversation in exported:
        assert conversation.items() <= today[conversation["id"]].items()


def test_the_browsers_storage_opens_with_its_settings(released, visit, model, tmp_path):
    slots = released.restore("slots.jsondb", tmp_path / "slots.jsondb")
    with Server(model, "--threads", 1, "--savedatafile", slots) as server:
        storage = json.loads(kept(released, "browser.json")) | {"origin": server.url}
        user = visit(server, storage_state={"cookies": [], "origins": [storage]})
        assert_holds_the_export(user, released)
        expect(user.page.locator("html")).to_have_attribute("data-theme", "dark")
        user.listed.get_by_text("Tale").click()
        user.finish(lambda: user.press("Continue"))
        assert (user.sent["top_k"], user.sent["max_tokens"]) == (7, 77)

        elsewhere = visit(server)
        elsewhere.listed.get_by_text("Tale").click()
        expect(elsewhere.story).to_contain_text("Once upon")


def test_an_export_is_imported_whole(released, visit, server):
    user = visit(server)
    user.import_file("export.json", kept(released, "export.json"))
    assert_holds_the_export(user, released)
