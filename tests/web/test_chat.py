import re
import shutil

import pytest
from playwright.sync_api import expect

from tests.support import pannier
from tests.support.page import IS_FIREFOX, PHONE, chat_file, needs_chromium, pdf_file
from tests.support.tiny_companions import file_of, noise


def test_a_new_user_gets_a_reply_and_sees_the_models_figures(user):
    user.set(chatTokens=40)
    user.page.keyboard.type("What is the capital of France?")
    user.finish(lambda: user.page.keyboard.press("Enter"))
    expect(user.messages.last).to_have_text(re.compile(r"\w+ \w+"))
    figures = re.compile(r"SmolLM2.*\d tokens/s.*\d+ of 4,096 tokens")
    expect(user.page.locator(".figures")).to_have_text(figures)
    expect(user.listed).to_have_text(["What is the capital of France?"])


def test_on_a_router_the_user_picks_the_model_and_keeps_it(visit, model, companions, tmp_path):
    for name in ("one", "two"):
        shutil.copy(model, tmp_path / f"{name}.gguf")
    shutil.copy(companions["embedder"], tmp_path)
    with pannier.Server("--nomodel", "--routermode", "--admindir", tmp_path) as server:
        user = visit(server)
        user.sees("Choose a model at the top")
        picker = user.page.get_by_role("combobox", name="Model")
        expect(picker.get_by_role("option")).to_have_text(
            ["Choose a model", "one.gguf", "two.gguf"]
        )
        picker.select_option("two.gguf")
        user.sees("Context of")
        server.generate(model="one")
        user.page.reload()
        expect(picker).to_have_value("two.gguf")
        user.say("Hi", reply="Hello")
        expect(user.messages.last).to_have_text("Hello")
        assert server.http.get("/api/v1/model").json()["result"] == "koboldcpp/two"
        other = visit(server)
        expect(other.page.get_by_role("combobox", name="Model")).to_have_value("two.gguf")
        server.generate(model="one")
        other.say("Hi", reply="Hello")
        assert server.http.get("/api/v1/model").json()["result"] == "koboldcpp/two"


def test_stop_keeps_what_came_and_frees_the_server(user, starter_server):
    user.model_will_go_on()
    user.draft.fill("Go")
    user.press("Send")
    expect(user.messages.last).to_have_text(re.compile("[a-z ]{12}"))
    user.page.keyboard.press("Escape")
    expect(user.button("Send")).to_be_visible()
    user.page.wait_for_function("fetch('api/extra/perf').then(x => x.json()).then(x => x.idle)")
    expect(user.messages.last).to_have_text(re.compile("[a-z ]{12}"))


def test_regenerate_edit_and_continue_keep_every_version(user):
    user.say("Hi", "One")
    user.write_on("Two", "Regenerate")
    assert user.sent["messages"] == [{"role": "user", "content": "Hi"}]
    user.press("Earlier version")
    expect(user.messages).to_have_text(["Hi", "One"])
    user.write_on(" more")
    assert user.sent["messages"][-1] == {"role": "assistant", "content": "One"}
    user.page.get_by_role("button", name="Edit").first.click()
    user.page.get_by_label("The message's text").fill("Hello")
    user.write_on("Three", "Save and resend")
    assert user.sent["messages"] == [{"role": "user", "content": "Hello"}]
    user.page.reload()
    expect(user.messages).to_have_text(["Hello", "Three"])
    user.press("Earlier version")
    expect(user.messages).to_have_text(["Hi", "One more"])
    user.press("Later version")
    expect(user.messages).to_have_text(["Hi", "Two"])
    user.press("Delete", "Undo")
    expect(user.messages).to_have_count(2)


def test_the_system_prompt_is_sent_and_reasoning_is_folded_away(user):
    user.press("Notes")
    user.page.get_by_label("System prompt").fill("Be brief.")
    user.press("Close")
    user.say("Hi", "<think>Hm, well.</think>Yes")
    assert user.sent["messages"][0] == {"role": "system", "content": "Be brief."}
    expect(user.messages.last).to_have_text("Yes")
    expect(user.page.get_by_text("Hm, well.")).to_be_hidden()
    user.page.get_by_text("Reasoning").last.click()
    expect(user.page.get_by_text("Hm, well.")).to_be_visible()


@pytest.mark.parametrize("is_secure", [True, False])
@needs_chromium
def test_code_is_highlighted_and_copied_exactly(user, is_secure):
    user.context.grant_permissions(["clipboard-read", "clipboard-write"])
    user.page.evaluate("window.board = navigator.clipboard")
    if not is_secure:
        user.page.evaluate("delete Navigator.prototype.clipboard")
    user.say("Code", "**So**:\n```python\nif a < b:\n\tpass\n```")
    expect(user.page.locator(".hljs-keyword").first).to_have_text("if")
    user.page.locator(".code-head button").click()
    user.sees("Copied")
    assert user.page.evaluate("board.readText()") == "if a < b:\n\tpass"


def test_hostile_text_stays_text_wherever_it_stands(user):
    tag = "<img src=x onerror=window.ran=1>"
    text = (
        f"{tag} <script>window.ran=1</script> ![a](http://127.0.0.1:9/a.png) [b](javascript:ran=1)"
    )
    file = chat_file(text, f"{text}\n```{tag}\n{tag}\n```", title=tag, characterName=tag)
    user.import_file(f"{tag}.json", file)
    expect(user.messages.last).to_contain_text("<script>")
    expect(user.listed).to_have_text([tag])
    assert user.page.locator("main img, main script, a[href^=javascript]").count() == 0
    assert user.page.evaluate("window.ran") is None


@needs_chromium
def test_the_policy_stops_what_would_get_past_the_sanitiser(user):
    user.page.evaluate("document.body.insertAdjacentHTML('beforeend', '<img src=x onerror=ran=1>')")
    with user.page.expect_console_message(lambda line: "img-src" in line.text):
        user.page.evaluate("new Image().src = 'http://127.0.0.1:9/a.png'")
    assert user.page.evaluate("window.ran") is None
    user.page.wait_for_timeout(200)
    user.errors.clear()
    user.requests.clear()


@needs_chromium
def test_enter_confirms_an_input_methods_candidate_and_sends_nothing(user):
    devtools = user.context.new_cdp_session(user.page)
    devtools.send(
        "Input.imeSetComposition", {"text": "にほん", "selectionStart": 3, "selectionEnd": 3}
    )
    devtools.send(
        "Input.dispatchKeyEvent",
        {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 229},
    )
    devtools.send("Input.insertText", {"text": "日本"})
    user.page.keyboard.press("Shift+Enter")
    expect(user.draft).to_have_value("日本\n")
    expect(user.messages).to_have_count(0)


def test_an_image_is_sent_only_where_the_model_sees(user, visit, full_server):
    user.attach("b.png", file_of(noise()), "image/png")
    user.sees("b.png was not attached: this model cannot see images")
    seeing = visit(full_server)
    seeing.sees("Context of")
    picker = seeing.page.locator(".composer input[type=file]")
    picker.set_input_files({"name": "a.png", "mimeType": "image/png", "buffer": b"no"})
    seeing.sees("a.png was not attached: it is not an image")
    picker.set_input_files({"name": "b.png", "mimeType": "image/png", "buffer": file_of(noise())})
    expect(seeing.page.locator(".thumbnail")).to_be_visible()
    seeing.say("What?", "Noise")
    assert seeing.sent["messages"][0]["content"][0]["image_url"]["url"].startswith("data:image/")
    expect(seeing.messages.last).to_have_text("Noise")


def test_a_long_chat_shows_its_end_and_earlier_messages_on_request(user):
    user.import_file("long.json", chat_file(*(f"Message {number}" for number in range(2000))))
    expect(user.messages.last).to_be_in_viewport()
    expect(user.messages).to_have_count(50)
    user.page.locator(".scroller").evaluate("x => x.scrollTo(0, 0)")
    expect(user.messages).to_have_count(100)
    expect(user.page.get_by_text("Message 1950")).to_be_in_viewport()


def test_maths_and_the_users_own_markdown_are_rendered(user):
    user.say("**Why** is $x^2$ $5 or $6? $5, or 10$", r"\[ \frac{a}{b} \] and \(\nosuchmacro\)")
    asked, answered = user.messages.all()
    expect(asked.locator("strong")).to_have_text("Why")
    expect(asked.locator("math msup")).to_have_count(1)
    expect(asked).to_contain_text("$5 or $6? $5, or 10$")
    expect(answered.locator("math mfrac")).to_be_visible()
    expect(answered).to_contain_text(r"\nosuchmacro")


def test_code_can_be_copied_while_the_reply_goes_on(user):
    if not IS_FIREFOX:
        user.context.grant_permissions(["clipboard-read", "clipboard-write"])
    user.set(samplers={"grammar": 'root ::= "```\\nx\\n```\\n" on\non ::= [a-z] on'})
    user.draft.fill("Go")
    user.press("Send")
    expect(user.messages.last).to_have_text(re.compile("[a-z]{9}"))
    user.page.locator(".code-head button").click(delay=400)
    user.sees("Copied")
    user.press("Stop")


def test_a_reply_has_its_figures_and_a_mark_for_each_cut(user):
    user.say("Hi", "Yes")
    marks = user.page.locator(".marks").last
    expect(marks).to_have_text(re.compile(r"^\d+ tokens?.* · context \d+ of 4,096$"))
    user.import_file("long.json", chat_file("word " * 5000, "Well", "Short", "Yes"))
    user.model_will_go_on()
    user.set(chatTokens=5)
    user.say("Go on")
    user.page.reload()
    expect(marks).to_have_text(re.compile("its beginning was not read.*cut off.*5 tokens"))
    user.write_on(".")
    expect(marks).not_to_contain_text("cut off")
    expect(user.draft).to_be_focused()


def test_text_and_pdf_files_go_with_a_message_and_show_their_cost(user):
    user.attach("a.py", "\ufeffprint('```')\r\n".encode())
    user.attach("b.pdf", pdf_file("First page", "Second page"), "application/pdf")
    files = user.page.locator(".file summary")
    expect(files).to_have_text([re.compile(r"a.py \d+ tokens"), re.compile(r"b.pdf \d+ tokens")])
    for name, content, words in (
        ("c.bin", b"\0\1", "not a PDF, or text in UTF-8"),
        ("d.pdf", pdf_file("Cut")[:90], "damaged or cut off"),
        ("e.pdf", pdf_file(""), "no text, as with a scan"),
        ("f.txt", b"a" * (5 << 20), "over 4 MiB"),
    ):
        user.attach(name, content)
        expect(user.page.locator(".problem").last).to_have_text(re.compile(f"{name}.*{words}"))
    user.attach("long.txt", b"word " * 5000)
    user.sees("more than the context of 4,096")
    user.press("Remove long.txt")
    user.page.reload()
    user.say("Look", "Seen")
    assert user.sent["messages"][0]["content"] == (
        "a.py:\n````\nprint('```')\n````\n\nb.pdf:\n```\nFirst page\n\nSecond page\n```\n\nLook"
    )
    expect(user.page.locator(".message .file")).to_have_count(2)


def test_on_a_phone_notices_show_in_the_open_drawer_with_the_latest_in_view(visit, server):
    user = visit(server, **PHONE)
    user.press("Conversations")
    for number in range(8):
        user.import_file(f"bad{number}.json", b"{")
    expect(user.page.get_by_text("bad7.json")).to_be_in_viewport(ratio=0.9)
    user.press("Dismiss all 8 notices")
    expect(user.page.locator(".notice")).to_have_count(0)


def test_on_a_phone_nothing_is_wider_than_the_screen(visit, starter_server):
    user = visit(starter_server, **PHONE, color_scheme="dark")
    wide = f"{'w' * 300}\n\n```\n{'x ' * 200}\n```\n\n|{'a|' * 40}\n|{'-|' * 40}"
    user.import_file("wide.json", chat_file("v" * 300, wide, title="t" * 200))
    for part in ("html", ".scroller", "main > header"):
        assert user.page.locator(part).evaluate("x => x.scrollWidth <= x.clientWidth")
    assert (
        user.page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(31, 32, 36)"
    )
    user.press("Conversations", "New story")
    expect(user.button("Continue")).to_be_in_viewport(ratio=1)
    expect(user.page.locator("nav")).to_be_hidden()
