"""Speech in and out, with real weights, through the real server and OpenAI's own client."""

import base64
import io
import re
import wave

import httpx
import numpy as np
import openai
import pytest

from runtime.protocol import Segment
from runtime.workers.transcription import spoken
from tests.support import pannier
from tests.support.recordings import (
    KENNEDY,
    SENTENCES,
    encoded,
    kennedy,
    samples_of,
    wav_of,
    words_of,
    wrong_words,
)
from tests.support.residents import processes

pytestmark = pytest.mark.slow
KEY = {"Authorization": "Bearer sesame"}


@pytest.fixture(scope="module")
def talker(model, whisper, voice):
    flags = ("--whispermodel", whisper, "--ttsmodel", voice, "--password", "sesame")
    with pannier.Server(model, "--contextsize", 256, "--threads", 1, *flags) as server:
        server.http.headers.update(KEY)
        yield server


@pytest.fixture
def client(talker):
    http = httpx.Client(trust_env=False, timeout=pannier.PATIENCE_S)
    return openai.OpenAI(base_url=f"{talker.url}/v1", api_key="sesame", http_client=http).audio


def upload(server, data, **fields):
    return server.http.post("/v1/audio/transcriptions", files={"file": data}, data=fields)


def test_a_real_recording_is_written_down_word_for_word(talker, client):
    audio_data = f"data:audio/wav;base64,{base64.b64encode(kennedy()).decode()}"
    reply = talker.http.post("/api/extra/transcribe", json={"prompt": "", "audio_data": audio_data})
    assert words_of(reply.json()["text"]) == words_of(KENNEDY)
    verbose = client.transcriptions.create(
        file=("a.mp3", kennedy("mp3")), model="whisper-1", response_format="verbose_json"
    )
    assert words_of(verbose.text) == words_of(KENNEDY)
    assert (verbose.language, round(verbose.duration)) == ("english", 11)
    assert 9 < verbose.segments[-1].end <= verbose.duration
    assert verbose.segments[0].no_speech_prob < 0.1 and -1 < verbose.segments[0].avg_logprob < 0


def test_subtitles_and_plain_text(client):
    webm = encoded(samples_of(kennedy())[:36000], "webm", "libopus", 48000, live="1")
    cue = r"00:00:00{0}000 --> 00:00:0\d{0}\d{{3}}\nAnd so,? my fellow Americans.?\n\n"
    for form, pattern in {
        "text": r"And so,? my fellow Americans.?\n",
        "srt": "1\n" + cue.format(","),
        "vtt": "WEBVTT\n\n" + cue.format(r"\."),
    }.items():
        text = client.transcriptions.create(
            file=("a.webm", webm), model="x", response_format=form, language="en-US"
        )
        assert re.fullmatch(pattern, text)


def test_a_long_recording_streams_and_loses_no_word_between_its_windows(client):
    said, pause = samples_of(kennedy()), np.zeros(16000 * 55)
    long = wav_of(np.concatenate([pause, said, said]))
    *deltas, done = client.transcriptions.create(file=("a.wav", long), model="x", stream=True)
    assert len(deltas) > 1 and "".join(x.delta for x in deltas) == done.text
    assert words_of(done.text) == words_of(KENNEDY) * 2


def test_silence_and_noise_give_no_words(talker):
    rng = np.random.default_rng(0)
    gusts = rng.normal(0, 0.05, 80000) * np.sin(np.arange(80000) / 9000)
    for samples in (np.zeros(0), np.zeros(160000), rng.normal(0, 0.01, 80000), gusts):
        assert upload(talker, wav_of(samples)).json() == {"text": ""}


@pytest.mark.parametrize(
    ("no_speech", "logprobs", "kept"),
    [
        (0.58, (-1.58, -0.34), 0),
        (0.54, (-3.77,), 0),
        (0.46, (-0.27,), 1),
        (0.15, (-1.06, -0.48), 2),
    ],
)
def test_words_that_are_unlikely_and_doubtful_are_left_out(no_speech, logprobs, kept):
    """Whisper base's scores for wind, knocks, speech after a grunt, and speech in loud noise."""
    assert len(spoken([Segment(0, 0, 1, " Words", (), x, no_speech) for x in logprobs])) == kept


def test_twenty_sentences_come_back_through_both(client):
    heard = []
    for start in range(0, len(SENTENCES), 5):
        text = " ".join(SENTENCES[start : start + 5])
        mp3 = client.speech.create(model="tts-1", voice="alloy", input=text).content
        heard.append(client.transcriptions.create(file=("a.mp3", mp3), model="x").text)
    assert wrong_words(" ".join(SENTENCES), " ".join(heard)) <= 0.1, heard


@pytest.mark.parametrize(
    ("form", "media_type", "start"),
    [
        ("mp3", "audio/mpeg", b"ID3"),
        ("wav", "audio/wav", b"RIFF"),
        ("opus", "audio/ogg", b"OggS"),
        ("flac", "audio/flac", b"fLaC"),
        ("aac", "audio/aac", b"\xff\xf1"),
    ],
)
def test_each_format_is_what_its_label_says(talker, form, media_type, start):
    reply = talker.http.post("/v1/audio/speech", json={"input": "Hello.", "response_format": form})
    assert (reply.headers["content-type"], reply.content[: len(start)]) == (media_type, start)
    assert samples_of(reply.content).std() > 0.01


def test_koboldcpps_and_xtts_clients_get_a_wav_that_knows_its_length(talker):
    (speaker,) = httpx.get(f"{talker.url}/speakers", trust_env=False).json()
    assert talker.http.get("/v1/audio/voices").json()["voices"][0]["id"] == speaker["voice_id"]
    assert samples_of(talker.http.get(speaker["preview_url"]).content).any()
    assert talker.http.post("/set_tts_settings", json={"speed": 1}).status_code == 200
    xtts = {"text": "Good evening to you.", "speaker_wav": speaker["voice_id"], "language": "en"}
    lengths = []
    for path, body in (("/tts_to_audio/", xtts), ("/api/extra/tts", xtts | {"speed": 2})):
        data = talker.http.post(path, json=body).content
        with wave.open(io.BytesIO(data)) as wav:
            assert 2 * wav.getnframes() == len(data) - 44
            lengths.append(wav.getnframes() / wav.getframerate())
    assert 0.3 < lengths[1] / lengths[0] < 0.75
    streamed = samples_of(talker.http.get("/tts_stream/", params=xtts).content)
    assert len(streamed) / 16000 == pytest.approx(lengths[0], rel=0.35)


def test_events_and_a_text_with_nothing_to_say(talker):
    body = {"input": "```\ncode\n```", "response_format": "wav", "stream_format": "sse"}
    *deltas, done = pannier.events(talker.http.post("/v1/audio/speech", json=body))
    samples = samples_of(b"".join(base64.b64decode(x["audio"]) for x in deltas))
    assert done["type"] == "speech.audio.done" and len(samples) and not samples.any()


def test_bad_input_is_refused_by_its_field(talker):
    post = talker.http.post
    for reply, words in (
        (upload(talker, b"Dear diary"), "file: is not a whole audio file"),
        (upload(talker, kennedy()[:99999], stream="true"), "file: is cut off"),
        (upload(talker, kennedy(), language="elvish"), "language: is not one that Whisper knows"),
        (upload(talker, kennedy(), response_format="diarized_json"), "response_format"),
        (post("/v1/audio/transcriptions", files={"audio": b"x"}), "file: must be an uploaded"),
        (post("/api/extra/transcribe", json={"audio_data": "AAAA"}), "audio_data: is not a whole"),
        (
            post("/api/extra/transcribe", json={"audio_data": "é"}),
            "audio_data: is not valid base64",
        ),
        (
            post("/v1/audio/speech", json={"input": "a" * 20001}),
            "input: String should have at most",
        ),
        (
            post("/v1/audio/speech", json={"input": "Привет, 3 кота. 你好。Καλημέρα."}),
            "cannot read",
        ),
        (post("/api/extra/tts", json={"text": ""}), "text: String should have at least"),
        (post("/v1/audio/speech", json={"input": "a", "speed": 9}), "speed"),
    ):
        assert reply.status_code == 400 and words in reply.json()["detail"]["msg"], reply.text


def test_the_password_guards_all_that_computes(talker):
    with httpx.Client(base_url=talker.url, trust_env=False) as stranger:
        for path in ("/v1/audio/speech", "/tts_to_audio/", "/api/extra/transcribe"):
            assert stranger.post(path, json={"input": "Hi"}).status_code == 401
        assert stranger.get("/tts_stream/?text=Hi").status_code == 401
        assert "ljspeech" not in stranger.get("/v1/audio/models").text


def test_the_flags_are_true_only_with_the_models(talker, server):
    for running, expected in ((talker, True), (server, False)):
        flags = running.http.get("/api/extra/version").json()
        assert (flags["transcribe"], flags["tts"]) == (expected, expected)
    refusal = server.http.post("/v1/audio/speech", json={"input": "Hi"})
    assert refusal.status_code == 501 and "--ttsmodel" in refusal.text
    assert server.http.get("/speakers_list").json() == []


def long_work(server, role):
    """Minutes of it, as a stream."""
    if role == "speech":
        body = {"input": " ".join(SENTENCES) * 19, "response_format": "pcm"}
        return server.http.stream("POST", "/v1/audio/speech", json=body)
    files = {"file": wav_of(np.tile(samples_of(kennedy()), 80))}
    return server.http.stream("POST", "/v1/audio/transcriptions", files=files, data={"stream": "1"})


def short_work(server, role):
    if role == "speech":
        return server.http.post("/api/extra/tts", json={"input": "Hi."})
    audio_data = base64.b64encode(wav_of(np.zeros(99))).decode()
    return server.http.post("/api/extra/transcribe", json={"audio_data": audio_data})


@pytest.mark.parametrize("role", ["speech", "transcription"])
def test_a_short_request_passes_a_long_one_and_a_hang_up_stops_that(talker, role):
    route = "/v1/audio/speech" if role == "speech" else "/v1/audio/transcriptions"
    with long_work(talker, role) as response:
        pieces = response.iter_bytes()
        next(pieces)
        assert short_work(talker, role).status_code == 200
        logged = talker.log.count(route)
    # Its line is written once the engine has told of its end.
    pannier.wait_for(lambda: talker.log.count(route) > logged)
    (worker,) = processes(talker, role)
    assert worker.cpu_percent(0.2) < 10


@pytest.mark.parametrize("role", ["speech", "transcription"])
def test_a_crash_is_not_taken_for_a_whole_answer_and_leaves_text_serving(talker, role):
    text_engine = talker.engine()
    with long_work(talker, role) as response:
        lines = response.iter_bytes()
        next(lines)
        processes(talker, role).pop().kill()
        if role == "speech":
            with pytest.raises(httpx.RemoteProtocolError):
                list(lines)
        else:
            assert b'"error"' in list(lines)[-1]
    assert talker.generate()["completion_tokens"] and talker.engine() == text_engine
    assert short_work(talker, role).status_code == 200
    assert "Traceback" not in talker.log
