"""A real recording, files in the formats that clients upload, and a count of wrong words."""

import io
import re
import wave
from functools import cache

import av
import numpy as np

from build_spec import whisper_source
from runtime.audio.decoding import SAMPLE_RATE, read_audio

# From John F. Kennedy's inaugural address, which is in the public domain.
KENNEDY = (
    "And so my fellow Americans, ask not what your country can do for you, "
    "ask what you can do for your country."
)
# Written for these tests, and before any was tried.
SENTENCES = (
    "The morning train was late again, so we walked to the office.",
    "Please put the kettle on while I look for the good cups.",
    "She opened the letter slowly and read it twice.",
    "There is a small village on the other side of the mountain.",
    "Would you like to come to the market with me tomorrow?",
    "The children built a castle out of sand and shells.",
    "He forgot his keys and had to climb through the window.",
    "A cold wind blew across the empty field.",
    "Our neighbor keeps three dogs and a very loud parrot.",
    "I have never seen such a beautiful garden.",
    "The doctor said that I should drink more water.",
    "They sailed along the coast until the sun went down.",
    "Nobody knew where the old map had come from.",
    "Turn left at the church and follow the river.",
    "My brother is learning to play the piano.",
    "The library closes early on Friday evenings.",
    "What a strange thing to find in a kitchen!",
    "We need more bread, some cheese, and a bag of apples.",
    "The dragon slept on a mountain of gold.",
    "Thank you for waiting so patiently.",
)


@cache
def kennedy(suffix="wav"):
    return whisper_source.read_file(f"samples/jfk.{suffix}")


def samples_of(data):
    return np.concatenate([np.zeros(0, np.float32), *read_audio(data)])


def wav_of(samples, rate=SAMPLE_RATE):
    with wave.open(file := io.BytesIO(), "wb") as wav:
        wav.setparams((1, 2, rate, 0, "NONE", ""))
        wav.writeframes((np.clip(samples, -1, 1) * 32767).astype("<i2"))
    return file.getvalue()


def encoded(samples, container, codec, rate, layout="mono", **options):
    with av.open(file := io.BytesIO(), "w", container, container_options=options) as output:
        stream = output.add_stream(codec, rate, layout=layout)
        frame = av.AudioFrame.from_ndarray(samples[None], "flt", "mono")
        frame.sample_rate, frame.pts = SAMPLE_RATE, 0
        output.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def words_of(text):
    return re.findall(r"[\w']+", text.lower())


def wrong_words(meant, heard):
    """The share that must be changed, added or dropped."""
    meant, heard = words_of(meant), words_of(heard)
    costs = list(range(len(heard) + 1))
    for word in meant:
        above, costs = costs, [costs[0] + 1]
        for at, other in enumerate(heard):
            costs.append(min(costs[-1] + 1, above[at + 1] + 1, above[at] + (word != other)))
    return costs[-1] / len(meant)


def assert_hears_what_it_says(machine, whisper, voice):
    """For an executable: MP3 and Opus each need a library of their own."""
    with machine.serve("--whispermodel", whisper, "--ttsmodel", voice) as server:
        for form, said in zip(("mp3", "opus"), SENTENCES[-2:], strict=True):
            body = {"input": said, "response_format": form}
            audio = server.http.post("/v1/audio/speech", json=body).raise_for_status().content
            reply = server.http.post("/v1/audio/transcriptions", files={"file": audio})
            assert wrong_words(said, reply.json()["text"]) < 0.5, reply.text
