import json
import os
import re
import signal

import pytest
from playwright.sync_api import expect

from tests.support import pannier
from tests.support.page import chat_file, needs_chromium, story_file


def test_the_list_searches_renames_and_deletes_with_undo(user):
    user.import_file("a.json", chat_file("About Émus", "Birds"))
    user.import_file("b.json", story_file("A ship"))
    user.page.get_by_label("Title").fill("Voyage")
    expect(user.listed).to_have_text(["Voyage", "About Émus"])
    for words, found in (("birds émus", ["About Émus"]), ("voy", ["Voyage"]), ("zebra", [])):
        user.page.get_by_role("searchbox").fill(words)
        expect(user.listed).to_have_text(found)
    user.page.get_by_role("searchbox").fill("")
    expect(user.page.locator("nav li").last).to_have_text(re.compile(r"ÉmusBirdsChat · \d+:\d\d"))
    user.press("More", "Delete")
    expect(user.listed).to_have_text(["About Émus"])
    user.press("Undo")
    expect(user.story).to_have_text("A ship")
    expect(user.listed).to_have_count(2)


def test_a_reload_in_the_middle_keeps_all_that_had_arrived_and_the_draft(user):
    user.model_will_go_on()
    user.draft.fill("Go")
    user.press("Send")
    expect(user.messages.last).to_have_text(re.compile("[a-z ]{20}"))
    user.draft.fill("Next")
    arrived = user.messages.last.text_content().strip()
    user.page.reload()
    expect(user.messages.last).to_contain_text(arrived)
    expect(user.draft).to_have_value("Next")
    assert len(user.stored()) == 1


def test_a_reply_goes_on_while_another_conversation_is_open(user):
    user.model_will_say("word " * 40 + "end")
    user.draft.fill("Go")
    user.press("Send", "New story")
    user.listed.first.click()
    expect(user.messages.last).to_contain_text("word end")


def test_two_tabs_follow_each_other_and_a_rename_during_a_reply_is_merged(
    user, visit, starter_server
):
    user.say("Hi", "One")
    other = visit(starter_server, beside=user)
    other.say("More", "Two")
    expect(user.messages).to_have_text(["Hi", "One", "More", "Two"])
    user.model_will_go_on()
    user.draft.fill("Mine")
    user.press("Send")
    expect(other.messages).to_have_count(6)
    user.page.get_by_label("Title").focus()
    other.page.get_by_label("Title").press_sequentially("Theirs", delay=200)
    expect(user.page.get_by_label("Title")).to_have_value("Theirs")
    user.press("Stop")
    expect(other.messages.last).to_have_text(user.messages.last.text_content())
    expect(user.listed).to_have_text(["Theirs"])


def test_two_tabs_that_change_the_same_text_keep_both(user, visit, starter_server):
    user.import_file("s.json", story_file("Once", title="Tale"))
    other = visit(starter_server, beside=user)
    user.model_will_go_on()
    user.press("Continue")
    expect(other.story).to_have_text(re.compile("Once[a-z ]{9}"))
    other.story.press_sequentially("MINE", delay=300)
    expect(user.listed).to_have_count(2)
    user.press("Stop")
    other.current()
    assert any("MINE" in each["text"] for each in user.stored())
    assert user.current()["text"] == user.story_text()


@needs_chromium
def test_full_storage_is_explained_and_the_text_can_still_be_exported(visit, starter_server):
    user = visit(starter_server, quota_bytes=200_000)
    large = os.urandom(400_000).hex()
    user.import_file("small.json", chat_file("Hi"))
    user.import_file("large.json", story_file(large))
    user.sees("large.json was not imported: The browser's storage is full")
    user.draft.fill(large)
    user.sees("are not saved")
    assert [x["draft"]["text"] for x in user.stored()] == [""]
    assert json.loads(user.export())["conversations"][0]["draft"]["text"] == large
    # A shorter draft would not surely do: Chromium may go on counting a write that it refused.
    user.set_quota(50_000_000)
    expect(user.page.get_by_text("are not saved")).to_have_count(0)
    assert [x["draft"]["text"] for x in user.stored()] == [large]


def test_the_page_tells_of_each_state_of_the_server_and_keeps_the_draft(visit, model):
    port, flags = pannier.free_port(), ("--password", "pässwörd", "--adminunloadtimeout", 2)
    with pannier.Server(model, *flags, port=port) as running:
        user = visit(running)
        user.sees("needs its password")
        user.say("Hi", "Yes")
        expect(user.draft).to_have_value("Hi")
        for typed, words in (("wrong", "not the password"), ("pässwörd", "is asleep")):
            user.page.locator("[type=password]").fill(typed)
            user.press("Unlock")
            user.sees(words)
        running.wait_for_log("the one sent is wrong")
        expect(user.draft).to_be_focused()
        user.press("Send")
        os.kill(engine := running.engine().pid, signal.SIGSTOP)
        user.sees("is loading")
        os.kill(engine, signal.SIGCONT)
        expect(user.messages).to_have_text(["Hi", "Yes"])
    user.say("Again")
    user.sees("Start Pannier again")
    expect(user.draft).to_have_value("Again")
    with pannier.Server(model, port=port):
        expect(user.page.locator(".banner")).to_be_hidden()
        user.press("Send")
        expect(user.messages).to_have_text(["Hi", "Yes", "Again", "Yes"])


def test_a_late_undo_adds_its_message_and_takes_nothing_away(user):
    user.import_file("a.json", chat_file("q1", "a1", "q2", "a2"))
    user.press("Delete", "Delete", "New chat")
    user.listed.first.click()
    user.say("precious", "kept")
    user.page.get_by_role("button", name="Undo").first.click()
    user.press("Undo")
    expect(user.draft).to_be_focused()
    user.page.reload()
    expect(user.messages).to_have_text(["q1", "a1", "q2", "a2", "precious", "kept"])


@needs_chromium
def test_an_open_edit_outlasts_a_reload_and_a_reply(user):
    user.import_file("a.json", chat_file("q1", "a1"))
    user.press("Edit")
    (edit := user.page.get_by_label("The message's text")).fill("half done")
    user.page.reload()
    expect(edit).to_have_value("half done")
    user.model_will_go_on()
    user.draft.fill("Go")
    user.button("Send").dblclick()
    expect(user.messages.last).to_have_text(re.compile("[a-z ]{20}"))
    edit.press("Escape")
    user.press("Save")
    expect(user.messages.nth(1)).to_have_text("half done")


def test_what_a_retry_replaced_comes_back_after_a_detour_or_a_reload(user):
    user.import_file("s.json", story_file("Once GOOD", fresh=[4, 9]))
    for detour in (lambda: (user.press("New chat"), user.listed.click()), user.page.reload):
        user.write_on(" bad", "Retry")
        detour()
        user.press("Undo")
        expect(user.story).to_have_text("Once GOOD")


def test_a_reload_straight_after_a_change_keeps_it(user):
    user.import_file("s.json", story_file("Once"))
    for count in range(1, 5):
        user.story.press("!")
        user.page.wait_for_timeout(count % 4 * 230)
        user.page.reload()
        expect(user.story).to_have_text("Once" + "!" * count)
    assert len(user.stored()) == 1


@pytest.mark.parametrize(
    "fail", [lambda route: route.abort(), lambda route: route.fulfill(body='{"cut sh')]
)
def test_a_request_that_the_user_did_not_ask_for_fails_in_silence(user, fail):
    failed = []
    user.context.route("**/preloadstory", lambda route: failed.append(fail(route)))
    user.page.reload()
    user.until(lambda: failed)
    user.say("Hi", "Yes")
    expect(user.messages).to_have_text(["Hi", "Yes"])
    expect(user.page.locator(".notice")).to_have_count(0)
