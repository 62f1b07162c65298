"""The page listens and speaks, with real weights. Chromium's microphone plays a file in a loop."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.support.page import chat_file, needs_chromium
from tests.support.pannier import Server
from tests.support.recordings import kennedy, samples_of, wav_of

pytestmark = needs_chromium
# The sound is played in real time and its noise suppressed, so Whisper's words vary between runs.
# The API's tests hold it to the exact ones.
SAID = re.compile("and so|fellow|americ", re.IGNORECASE)
# Each thing that the page shows or does about speech, in order, with whether a reply was open.
_WATCH = """() => {
  window.seen = [];
  const playing = new Set();
  new MutationObserver(([{ target }]) => {
    if (target.textContent === "Hearing you…") seen.push(`hearing over ${playing.size} sounds`);
  }).observe(document.querySelector(".hands-free [role=status]"), { childList: true });
  const isWriting = () => document.querySelector(".composer .primary").textContent === "Stop";
  for (const name of ["start", "stop"]) {
    const own = AudioBufferSourceNode.prototype[name];
    AudioBufferSourceNode.prototype[name] = function (...given) {
      const isLoud = this.buffer.getChannelData(0).some((x) => Math.abs(x) > 0.1);
      if (isLoud) seen.push(name + (isWriting() ? " while writing" : ""));
      playing[name === "start" ? "add" : "delete"](this);
      this.addEventListener("ended", () => playing.delete(this));
      return own.apply(this, given);
    };
  }
  const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
  navigator.mediaDevices.getUserMedia = async (x) => (window.microphone = await open(x));
}"""
# By what the microphone gives, as its file falls behind the clock on a busy machine.
_UNTIL_THE_WORDS_END = """async () => {
  const context = new AudioContext();
  const meter = new AnalyserNode(context, { fftSize: 32768 });
  context.createMediaStreamSource(microphone).connect(meter);
  const samples = new Float32Array(meter.fftSize);
  for (const wantsSound of [true, false]) {
    do {
      await new Promise((resolve) => setTimeout(resolve, 50));
      meter.getFloatTimeDomainData(samples);
    } while (samples.some((x) => Math.abs(x) > 0.05) !== wantsSound);
  }
  await context.close();
}"""


@pytest.fixture(scope="module")
def microphone(tmp_path_factory):
    path = tmp_path_factory.mktemp("microphone") / "sound.wav"
    pauses = np.zeros(8000), np.zeros(16000 * 7)
    path.write_bytes(wav_of(np.concatenate([pauses[0], samples_of(kennedy())[:43000], pauses[1]])))
    return path


@pytest.fixture(scope="module")
def chromium_flags(microphone):
    return ["--use-fake-device-for-media-stream", f"--use-file-for-fake-audio-capture={microphone}"]


@pytest.fixture(scope="module")
def talker(starter, whisper, voice):
    flags = ("--whispermodel", whisper, "--ttsmodel", voice, "--nospeculation")
    with Server(starter, "--contextsize", 4096, "--threads", 1, *flags) as server:
        yield server


@pytest.fixture
def speaker(visit, talker):
    visitor = visit(talker, permissions=["microphone"])
    expect(visitor.button("Hands-free")).to_be_visible()
    visitor.page.evaluate(_WATCH)
    return visitor


def seen(visitor):
    return visitor.page.evaluate("seen")


def is_listening(visitor):
    return visitor.page.evaluate("microphone.active")


def test_dictation_adds_to_the_draft_and_survives_a_lost_request(speaker):
    speaker.draft.fill("Note:")
    speaker.press("Dictate")
    expect(speaker.button("Done")).to_be_visible()
    speaker.page.evaluate(_UNTIL_THE_WORDS_END)
    speaker.page.route("**/transcribe", lambda route: route.abort(), times=1)
    speaker.press("Done")
    speaker.sees("The recording was not written down.")
    assert not is_listening(speaker)
    with speaker.page.expect_response("**/transcribe") as answer:
        speaker.press("Try again")
    heard = answer.value.json()["text"]
    assert SAID.search(heard)
    expect(speaker.draft).to_have_value(f"Note: {heard}")
    lost, repeated = (x.post_data for x in speaker.requests if x.url.endswith("/transcribe"))
    assert lost == repeated


def test_read_aloud_ends_by_itself_or_when_another_begins(speaker):
    speaker.import_file("chat.json", chat_file("**Hello** there.", "The dragon slept. " * 200))
    speaker.press_on(1, "Read aloud")
    speaker.until(lambda: "start" in seen(speaker))
    speaker.press_on(0, "Read aloud")
    expect(speaker.button("Stop reading")).to_have_count(0)
    assert "stop" in seen(speaker) and seen(speaker)[-1] == "start"
    asked = [x.post_data_json["input"] for x in speaker.requests if "audio/speech" in x.url]
    assert asked[-1] == "**Hello** there." and len("".join(asked)) < 1000


def test_words_in_another_alphabet_are_explained_and_the_rest_is_read(speaker):
    speaker.import_file("chat.json", chat_file("Hi", "你好。" * 400 + "\n\nGood evening."))
    speaker.press_on(1, "Read aloud")
    speaker.sees("this voice cannot read")
    speaker.until(lambda: "start" in seen(speaker))


def test_hands_free_speaks_while_the_reply_is_written_and_stops_for_the_user(speaker):
    endless = 'root ::= "The dragon slept on a mountain of gold. " root'
    speaker.set(samplers={"grammar": endless}, preset="", chatTokens=3500)
    speaker.press("Hands-free")
    expect(speaker.messages.first).to_have_text(SAID)
    speaker.until(lambda: "start while writing" in seen(speaker))

    def hearings():
        since = seen(speaker)[seen(speaker).index("start while writing") :]
        return {x for x in since if x.startswith("hearing")}

    speaker.until(hearings)
    assert hearings() == {"hearing over 0 sounds"}
    expect(speaker.messages.nth(2)).to_have_text(SAID)
    speaker.press("Hands-free")
    assert not is_listening(speaker)


def test_a_refused_microphone_is_explained_and_a_plain_server_has_no_buttons(visit, talker, server):
    refuser = visit(talker, permissions=[])
    for name in ("Dictate", "Hands-free"):
        refuser.press(name)
        refuser.sees("does not let this page use the microphone")
    expect(refuser.button("Hands-free")).to_have_attribute("aria-pressed", "false")
    plain = visit(server)
    plain.import_file("chat.json", chat_file("Hi", "Hello"))
    plain.sees("Hello")
    for name in ("Dictate", "Hands-free", "Read aloud"):
        expect(plain.button(name)).to_have_count(0)
