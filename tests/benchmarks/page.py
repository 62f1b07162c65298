"""How smooth the web page is with a long chat and a long story: python -m tests.benchmarks.page"""

import random
import shutil
import statistics
import time

from playwright.sync_api import sync_playwright

from launcher.cli.console.progress import TerminalProgress
from launcher.launching.fetching import fetch_starter
from tests.support.page import Visitor, chat_file, story_file
from tests.support.pannier import Server

_WATCH_FRAMES = """() => {
  window.gaps = [];
  let last = performance.now();
  const tick = (now) => { gaps.push(now - last); last = now; requestAnimationFrame(tick); };
  requestAnimationFrame(tick);
}"""


def paragraph(dice, words):
    vocabulary = (
        "the",
        "old",
        "keeper",
        "watched",
        "a",
        "grey",
        "boat",
        "cross",
        "water",
        "slowly",
    )
    return " ".join(dice.choices(vocabulary, k=words)).capitalize() + "."


def report(user, what, action):
    user.page.evaluate("gaps.length = 0")
    action()
    gaps = user.page.evaluate("gaps")
    print(f"  {what}: {1000 / statistics.mean(gaps):.0f} frames/s, longest {max(gaps):.0f} ms")


def measure(user, name, file, field, go):
    user.import_file(f"{name}.json", file)
    started_at = time.perf_counter()
    user.page.reload()
    field.wait_for()
    print(f"{name}: opens in {time.perf_counter() - started_at:.2f} s")
    user.page.evaluate(_WATCH_FRAMES)
    report(user, "typing", lambda: user.page.keyboard.type("And then it sank. " * 5, delay=40))
    user.set(samplers={"ban_eos_token": True}, chatTokens=300, storyTokens=300)
    report(user, "a reply", lambda: user.finish(lambda: user.page.keyboard.press(go)))
    user.page.mouse.move(700, 300)

    def scroll():
        for _ in range(100):
            user.page.mouse.wheel(0, -400)

    report(user, "scrolling", scroll)


def main():
    dice = random.Random(0)
    chat = chat_file(*(f"**{number}** {paragraph(dice, 100)}" for number in range(2000)))
    story = story_file("\n\n".join(paragraph(dice, 100) for _ in range(2000)))
    # One thread, so that the browser has a core.
    server = Server(fetch_starter(TerminalProgress()), "--contextsize", 2048, "--threads", 1)
    with server, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        user = Visitor(browser.new_context(), server.url)
        measure(user, "2,000 messages", chat, user.draft, "Enter")
        measure(user, "200,000 words", story, user.story, "Control+Enter")


if __name__ == "__main__":
    main()
