"""The web page in a real browser, used as a person would."""

import base64
import json
import re

from PIL import Image, PngImagePlugin
from playwright.sync_api import expect

from tests.support.pannier import PATIENCE_S, forcing
from tests.support.tiny_companions import file_of

PHONE = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}

expect.set_options(timeout=PATIENCE_S * 250)


class Visitor:
    def __init__(self, context, url):
        self.context, self.url = context, url
        self.page = page = context.new_page()
        page.set_default_timeout(PATIENCE_S * 250)
        self.errors, self.requests = [], []
        page.on("pageerror", lambda error: self.errors.append(str(error)))
        page.on(
            "console", lambda line: "Security Policy" in line.text and self.errors.append(line.text)
        )
        page.on("request", lambda request: self.requests.append(request))
        page.goto(url)
        self.draft = page.get_by_role("textbox", name="Message", exact=True)
        self.story = page.get_by_role("textbox", name="The story")
        self.messages = page.locator(".message .text")
        self.listed = page.locator("nav li button span")
        page.wait_for_selector(".composer")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True).last

    def press(self, *names):
        for name in names:
            self.button(name).click()

    def sees(self, words):
        expect(self.page.locator("body")).to_contain_text(words)

    def set(self, **changes):
        self.page.evaluate(
            "x => import('./web/settings.js').then(m => m.changeSettings(x))", changes
        )

    def model_will_say(self, text):
        """The real engine writes it, held to it by a grammar."""
        self.set(samplers={"grammar": forcing(text)}, preset="", storyTokens=2000)

    def model_will_go_on(self):
        self.set(samplers={"grammar": "root ::= [a-z ] root"}, preset="", storyTokens=2000)

    def finish(self, action):
        """Does what begins a reply, and waits for that to end."""
        with self.page.expect_request(re.compile("completions")):
            action()
        expect(self.button("Stop")).to_have_count(0)

    def say(self, text, reply=None):
        if reply:
            self.model_will_say(reply)
        self.draft.fill(text)
        self.finish(lambda: self.draft.press("Enter"))

    def write_on(self, text, button="Continue"):
        self.model_will_say(text)
        self.finish(lambda: self.press(button))

    @property
    def sent(self):
        return next(x for x in reversed(self.requests) if "completions" in x.url).post_data_json

    def import_file(self, name, content, media_type="application/json"):
        data = content if isinstance(content, bytes) else json.dumps(content).encode()
        file = {"name": name, "mimeType": media_type, "buffer": data}
        self.page.locator("nav input[type=file]").set_input_files(file)
        self.sees(name)

    def export(self, form="JSON", everything=False):
        self.press(*(["Export all"] if everything else ["More", "Export"]))
        with self.page.expect_download() as download:
            self.press(form)
        return download.value.path().read_bytes()

    def stored(self):
        script = (
            "() => import('./web/store/database.js').then(m => Array.fromAsync(m.everything()))"
        )
        return self.page.evaluate(script)


def chat_file(*texts, **more):
    roles = ("user", "assistant")
    messages = [
        {"role": roles[number % 2], "versions": [{"text": text}]}
        for number, text in enumerate(texts)
    ]
    return {"pannier": {"format": 1}, "conversations": [{"messages": messages, **more}]}


def story_file(text, **more):
    return {"pannier": {"format": 1}, "conversations": [{"kind": "story", "text": text, **more}]}


def card_image(**cards):
    chunks = PngImagePlugin.PngInfo()
    for keyword, card in cards.items():
        chunks.add_text(
            keyword, base64.b64encode(json.dumps(card, ensure_ascii=False).encode()).decode()
        )
    return file_of(Image.new("RGB", (40, 60), "teal"), pnginfo=chunks)
