import json

import pytest
from playwright.sync_api import expect

from tests.support.page import PHONE, chat_file, needs_chromium, on_server, story_file


@pytest.fixture
def desk(visit, keeper):
    desk = visit(keeper)
    desk.sees("Context of")
    desk.import_file("s.json", story_file("Once", title="Tale"))
    desk.press("More", "Keep on the server")
    desk.sees("It is kept on the server")
    return desk


@pytest.fixture
def laptop(visit, keeper, desk):
    laptop = visit(keeper)
    laptop.listed.dblclick()
    expect(laptop.story).to_have_text("Once")
    return laptop


def texts(server):
    return {title: each["text"] for title, each in on_server(server).items()}


def refuse(user, route):
    body = json.dumps({"detail": {"msg": "The disk is full."}})
    user.context.route(f"**/conversations/{route}", lambda x: x.fulfill(status=400, body=body))


def test_a_story_opens_on_a_phone_and_neither_overwrites_the_other(visit, keeper, desk):
    phone = visit(keeper, **PHONE)
    phone.press("Conversations")
    phone.listed.click()
    phone.write_on(" upon")
    phone.until(lambda: texts(keeper) == {"Tale": "Once upon"})
    desk.page.reload()
    expect(desk.story).to_have_text("Once upon")

    desk.context.route("**/conversations/*", lambda route: route.abort())
    phone.write_on(" a time")
    phone.come_back()
    desk.write_on(" a hill")
    desk.context.unroute("**/conversations/*")
    desk.come_back()
    desk.sees("changed on another device too")
    expect(desk.story).to_have_text("Once upon a hill")
    assert texts(keeper) == {"Tale": "Once upon a time", "Tale (copy)": "Once upon a hill"}


def test_a_rename_here_and_new_text_there_make_no_copy(keeper, desk, laptop):
    desk.page.get_by_label("Title").fill("Saga")
    laptop.story.press("!")
    for each in (desk, laptop, desk):
        each.come_back()
        expect(each.listed).to_have_text(["Saga"])
    assert texts(keeper) == {"Saga": "Once!"}
    expect(desk.story).to_have_text("Once!")


def test_one_switch_keeps_them_all_and_search_and_export_find_those_never_opened(
    visit, keeper, desk
):
    lore = [{"keys": ["boat"], "text": "Crimson"}]
    many = [{"kind": "story", "text": f"Story {number}"} for number in range(14)]
    desk.import_file("many.json", {"pannier": {"format": 1}, "conversations": many})
    desk.import_file("c.json", chat_file("Hi", title="Talk", memory="Zoë keeps it", lore=lore))
    other = visit(keeper)
    expect(other.listed).to_have_text(["Tale"])
    desk.press("Settings")
    desk.sees("everyone who can open this page can read")
    desk.page.get_by_label("Keep all conversations on the server").check()
    desk.press("Close")
    desk.open("Tale")
    desk.story.press("!")
    desk.come_back()
    assert (len(texts(keeper)), texts(keeper)["Tale"]) == (16, "Once!")
    exported = json.loads(other.export(everything=True))["conversations"]
    assert (len(exported), exported[0]["text"]) == (16, "Once!")
    other.page.get_by_role("searchbox").fill("zoe crimson")
    expect(other.listed).to_have_text(["Talk"])


def test_a_refusal_is_told_and_changes_nothing(keeper, desk):
    refuse(desk, "remove")
    desk.press("More", "Delete")
    desk.sees("“Tale” was not deleted. The disk is full.")
    desk.press("More", "Take off the server")
    desk.sees("It is still on the server. The disk is full.")
    refuse(desk, "save")
    desk.story.press("!")
    desk.sees("Not in sync with the server. “Tale”: The disk is full.")
    desk.sees("not yet sent")
    desk.context.unroute_all()
    desk.come_back()
    assert texts(keeper) == {"Tale": "Once!"}


def test_a_delete_reaches_other_devices_and_so_does_its_undo(keeper, desk, laptop):
    laptop.press("New chat")
    desk.press("More", "Delete")
    desk.sees("here and on the server")
    laptop.come_back()
    expect(laptop.listed).to_have_count(0)
    desk.press("Undo")
    desk.story.press("!")
    desk.until(lambda: texts(keeper) == {"Tale": "Once!"})
    laptop.come_back()
    expect(laptop.listed).to_have_text(["Tale"])


def test_what_is_taken_off_the_server_stays_on_each_device(keeper, desk, laptop):
    desk.set(keepsAllOnServer=True)
    desk.press("More", "Take off the server")
    desk.sees("It is off the server")
    for each in (laptop, desk):
        each.come_back()
        expect(each.listed).to_have_text(["Tale"])
    assert texts(keeper) == {}


def test_an_imported_export_is_still_the_servers_conversation(visit, keeper, desk):
    other = visit(keeper)
    other.import_file("all.json", desk.export(everything=True))
    other.story.press("!")
    other.until(lambda: texts(keeper) == {"Tale": "Once!"})


def test_a_change_made_offline_reaches_the_server_later(keeper, desk):
    desk.context.set_offline(True)
    desk.story.press("!")
    desk.sees("cannot be reached")
    desk.press("New chat")
    desk.context.set_offline(False)
    desk.until(lambda: texts(keeper) == {"Tale": "Once!"})


@needs_chromium
def test_a_save_whose_answer_is_lost_makes_no_copy(keeper, desk):
    desk.context.route("**/conversations/save", lambda x: (x.fetch(), x.abort()), times=1)
    for mark in "!?":
        desk.story.press(mark)
        desk.come_back()
    assert texts(keeper) == {"Tale": "Once!?"}
