import pytest
from playwright.sync_api import expect

from tests.support.page import story_file


@pytest.fixture
def writer(user):
    user.press("New story")
    user.page.keyboard.type("Once")
    return user


def preview(user):
    user.press("More", "What is sent")
    text = user.page.locator(".sent").text_content()
    return text, user.page.locator(".preview").text_content()


def test_continue_retry_undo_and_redo_work_a_reply_at_a_time(writer):
    fresh = writer.page.locator(".fresh")
    writer.write_on(" upon a time there was")
    expect(fresh).to_have_text(" upon a time there was")
    writer.write_on(" upon a hill", "Retry")
    assert writer.sent["prompt"] == "Once"
    expect(fresh).to_have_text(" upon a hill")
    for button, text in (
        ("Undo", "Once upon a time there was"),
        ("Undo", "Once"),
        ("Redo", "Once upon a time there was"),
    ):
        writer.press(button)
        expect(writer.story).to_have_text(text)
    expect(fresh).to_have_text(" upon a time there was")
    writer.story.press("Control+End")
    writer.page.keyboard.type(" I\nam")
    writer.model_will_say(".")
    writer.finish(lambda: writer.story.press("Control+Enter"))
    writer.page.reload()
    expect(writer.story).to_have_text("Once upon a time there was Iam.")
    assert writer.stored()[0]["text"] == "Once upon a time there was I\nam."


def test_a_retry_that_fails_loses_nothing(writer):
    writer.write_on(" upon")
    writer.set(samplers={"grammar": "broken"})
    writer.finish(lambda: writer.press("Retry"))
    writer.sees("must be valid GBNF")
    expect(writer.story).to_have_text("Once upon")


def test_the_view_shows_exactly_what_is_sent_and_what_no_longer_fits(user):
    lore = [
        {"keys": ["dragon"], "text": "DRAGON"},
        {"keys": ["rag"], "text": "INSIDE A WORD"},
        {"keys": ["龍"], "text": "UNSPACED"},
        {"keys": ["dragon"], "alsoKeys": ["cave"], "text": "NO CAVE"},
        {"keys": ["dragon"], "enabled": False, "text": "OFF"},
        {"always": True, "keys": ["huge"], "text": "word " * 3000},
    ]
    text = "".join(f"Line {number} of the tale.\n" for number in range(40_000)) + "Dragons and 青龍"
    user.import_file("s.json", story_file(text, memory="MEMORY", note="NOTE", lore=lore))
    user.model_will_say("!")
    shown, whole = preview(user)
    assert shown.startswith("MEMORY\n\nDRAGON\n\nUNSPACED\n\nLine ")
    assert "\n[Author's note: NOTE]\nLine" in shown[-400:]
    assert "No longer fits" in whole and "does not fit: huge" in whole
    user.press("Close")
    user.write_on("!")
    assert user.sent["prompt"] == shown
    expect(user.page.locator(".fresh")).to_be_in_viewport()
    counted = int(whole.split(" tokens")[0].replace(",", ""))
    perf = user.page.request.get(f"{user.url}/api/extra/perf").json()
    assert perf["last_input_count"] == counted > 1500
    user.write_on("?")
    assert user.sent["prompt"][:3000] == shown[:3000]


def test_a_memory_that_leaves_no_room_is_named(user):
    user.import_file("s.json", story_file("Once", memory="word " * 5000))
    user.press("Continue")
    user.sees("leave no room for the story")


def test_a_branch_goes_on_from_the_chosen_alternative(writer):
    writer.page.keyboard.type(" upon a time, there")
    writer.page.get_by_role("checkbox").check()
    writer.set(samplers={"temperature": 0}, storyTokens=6)
    writer.finish(lambda: writer.press("Continue"))
    tokens = writer.page.locator(".tokens button")
    before = tokens.all_text_contents()
    assert len(before) == 6
    tokens.nth(2).click()
    choice = writer.page.locator(".choices button").nth(1)
    other = choice.evaluate("x => x.firstChild.data")
    writer.finish(choice.click)
    assert writer.sent["prompt"] == "Once upon a time, there" + "".join(before[:2]) + other
    assert tokens.all_text_contents()[:3] == [*before[:2], other]
    writer.press("Undo")
    expect(writer.story).to_have_text("Once upon a time, there" + "".join(before))


def test_an_input_method_composes_in_the_story(writer):
    devtools = writer.context.new_cdp_session(writer.page)
    for text in ("z", "zhong"):
        ends = dict.fromkeys(("selectionStart", "selectionEnd"), len(text))
        devtools.send("Input.imeSetComposition", {"text": text, **ends})
    devtools.send("Input.insertText", {"text": "中"})
    expect(writer.story).to_have_text("Once中")
