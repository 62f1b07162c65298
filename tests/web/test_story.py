import pytest
from playwright.sync_api import expect

from tests.support.page import needs_chromium, story_file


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
        {"always": True, "keys": ["huge"], "text": "word " * 3000},
        {"keys": ["dragon"], "text": "DRAGON"},
        {"keys": ["rag"], "text": "INSIDE A WORD"},
        {"keys": ["龍"], "text": "UNSPACED"},
        {"keys": ["dragon"], "alsoKeys": ["cave"], "text": "NO CAVE"},
        {"keys": ["dragon"], "enabled": False, "text": "OFF"},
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


@needs_chromium
def test_an_input_method_composes_in_the_story(writer):
    devtools = writer.context.new_cdp_session(writer.page)
    for text in ("z", "zhong"):
        ends = dict.fromkeys(("selectionStart", "selectionEnd"), len(text))
        devtools.send("Input.imeSetComposition", {"text": text, **ends})
    devtools.send("Input.insertText", {"text": "中"})
    expect(writer.story).to_have_text("Once中")


def test_the_editor_goes_on_after_an_undo_and_after_a_shorter_retry(writer):
    writer.write_on(" upon a very long time ago")
    writer.press("Undo")
    writer.write_on(" more and more and more")
    writer.write_on(" x", "Retry")
    writer.write_on(" y")
    writer.press("New chat")
    writer.open("Once x y")
    writer.page.keyboard.type("!")
    expect(writer.story).to_have_text("Once x y!")


def test_a_retry_spares_typed_words_and_every_version_outlasts_a_reload(writer):
    writer.write_on(" one two")
    for _ in range(4):
        writer.page.keyboard.press("ArrowLeft")
    writer.page.keyboard.type(" MINE")
    writer.page.keyboard.press("Control+f")
    writer.page.get_by_role("textbox", name="Find").press_sequentially("tw")
    writer.page.get_by_role("textbox", name="Replace").press_sequentially("TW")
    writer.press("replace all")
    for text in (" three", " four"):
        writer.write_on(text, "Retry")
        assert writer.sent["prompt"] == "Once one MINE"
    writer.page.reload()
    for ending in ("three", "TWo", "four"):
        writer.press("Earlier version")
        expect(writer.story).to_have_text(f"Once one MINE {ending}")


def test_tokens_that_a_stop_string_held_back_stay_apart_and_outlast_an_undo(writer):
    writer.page.keyboard.type(" upon a time, there")
    writer.page.get_by_role("checkbox").check()
    tokens = writer.page.locator(".tokens button")
    writer.set(samplers={"temperature": 0}, storyTokens=4)
    writer.finish(lambda: writer.press("Continue"))
    plain = tokens.all_text_contents()
    writer.set(samplers={"temperature": 0, "stop_sequence": ["".join(plain[:3]) + "#"]})
    writer.finish(lambda: writer.press("Retry"))
    writer.write_on("!")
    writer.press("Undo")
    assert tokens.all_text_contents() == plain
    tokens.nth(2).click()
    writer.finish(writer.page.locator(".choices button").first.click)
    assert writer.sent["prompt"] == "Once upon a time, there" + "".join(plain[:3])


def test_the_end_of_a_reply_is_in_view_above_the_alternatives(user):
    user.import_file("s.json", story_file("A line.\n" * 100))
    user.page.get_by_role("checkbox").check()
    user.write_on("word word word\n" * 30 + "END")
    expect(user.page.locator(".fresh").last).to_be_in_viewport(ratio=1)
    expect(user.page.locator(".fresh").last).to_have_text("END")


def test_keywords_are_found_as_people_type_and_entries_can_be_reordered(user):
    lore = [{"keys": ["O'Brien"], "text": "ONE"}, {"keys": ["red boat"], "text": "TWO"}]
    user.import_file("s.json", story_file("O\u2019Brien has a red\nboat", lore=lore))
    user.press("Notes")
    user.page.get_by_text("red boat", exact=True).click()
    user.press("Move up", "Close")
    user.write_on(".")
    assert user.sent["prompt"].startswith("TWO\n\nONE\n\n")


def test_each_line_has_its_own_direction_and_find_can_be_read_in_the_dark(user):
    user.set(theme="dark")
    user.import_file("s.json", story_file("Hello\nשלום עולם"))
    lines = user.page.locator(".cm-line")
    expect(lines.first).to_have_css("direction", "ltr")
    expect(lines.last).to_have_css("direction", "rtl")
    user.story.press("Control+f")
    field = user.page.get_by_role("textbox", name="Find")
    expect(field).to_have_css("background-color", "rgb(31, 32, 36)")
    expect(field).to_have_css("color", "rgb(236, 235, 232)")


def test_a_fault_in_the_page_is_told_and_leaves_the_story_open_to_typing(writer):
    writer.page.evaluate("""import('./web/story/editor.js').then(({ Editor }) => {
        Editor.prototype.showReply = () => { throw new Error('Broken') } })""")
    writer.write_on(" upon a time there was a fault")
    writer.sees("The page hit an internal error: Error: Broken")
    writer.page.keyboard.type("!")
    expect(writer.story).to_have_text("Once upon a time there was a fault!")
    writer.errors.clear()
