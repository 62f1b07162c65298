"""Recordings as people and programs really save them."""

import random

import numpy as np
import pytest

from runtime.audio import decoding
from runtime.audio.decoding import SAMPLE_RATE
from runtime.audio.encoding import AudioEncoder
from runtime.audio.silence import is_silent
from runtime.errors import BadRequest
from tests.support.recordings import encoded, kennedy, samples_of, wav_of

FORMATS = {
    "8 bits at 8 kHz": ("wav", "pcm_u8", 8000),
    "24 bits in stereo": ("wav", "pcm_s24le", 44100, "stereo"),
    "floats on six channels": ("wav", "pcm_f32le", 96000, "5.1"),
    "a telephone's": ("wav", "pcm_mulaw", 8000),
    "mp3": ("mp3", "mp3", 44100, "stereo"),
    "flac": ("flac", "flac", 48000),
    "opus": ("ogg", "libopus", 48000),
    "webm": ("webm", "libopus", 48000),
    "m4a": ("ipod", "aac", 44100),
}


@pytest.fixture(scope="module")
def speech():
    return samples_of(kennedy())[: 3 * SAMPLE_RATE]


def likeness(heard, speech):
    """Of their loudness over time, which no codec's delay or rounding changes much."""
    outlines = (x[: len(speech) - 1600].reshape(-1, 1600).std(axis=1) for x in (heard, speech))
    return np.corrcoef(*outlines)[0, 1]


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_gives_the_same_sound(name, speech):
    heard = samples_of(encoded(speech, *FORMATS[name]))
    assert len(heard) == pytest.approx(len(speech), abs=0.1 * SAMPLE_RATE)
    assert likeness(heard, speech) > 0.98


def test_files_that_do_not_know_their_length_are_whole(speech):
    live = encoded(speech, "webm", "libopus", 48000, live="1")
    tagless = encoded(speech, "mp3", "mp3", 44100, write_xing="0")
    piped = (
        wav_of(speech)[:4] + b"\xff" * 4 + wav_of(speech)[8:40] + b"\xff" * 4 + wav_of(speech)[44:]
    )
    for data in (live, tagless, piped):
        assert likeness(samples_of(data), speech) > 0.9


def test_joined_files_may_change_their_rate(speech):
    parts = (encoded(speech, "mp3", "mp3", rate, write_xing="0") for rate in (44100, 22050))
    assert len(samples_of(b"".join(parts))) == pytest.approx(2 * len(speech), rel=0.05)


@pytest.mark.parametrize("name", ["24 bits in stereo", "mp3", "flac", "webm", "m4a"])
def test_a_cut_off_file_is_refused_before_any_of_it_is_heard(name, speech):
    data = encoded(speech, *FORMATS[name])
    with pytest.raises(BadRequest, match=r"cut off|not a whole"):
        next(decoding.read_audio(data[: len(data) // 2]))


def test_what_is_not_audio_is_refused_and_a_playlist_opens_nothing(tmp_path, speech):
    (tmp_path / "other.wav").write_bytes(wav_of(speech))
    playlists = (
        f"ffconcat version 1.0\nfile {tmp_path / 'other.wav'}\n",
        f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{tmp_path / 'other.wav'}\n#EXT-X-ENDLIST\n",
    )
    for data in (b"", b"Dear diary", b"\x89PNG\r\n\x1a\n" + bytes(99), *map(str.encode, playlists)):
        with pytest.raises(BadRequest, match="not a whole audio file"):
            samples_of(data)


def test_a_recording_past_the_limit_is_refused_by_its_header(speech):
    with pytest.raises(BadRequest, match="longer than 12 hours"):
        next(decoding.read_audio(wav_of(speech, rate=1)))


def test_damage_anywhere_gives_sound_or_a_refusal(speech):
    rng, outcomes = random.Random(1), set()
    for arguments in FORMATS.values():
        whole = encoded(speech[:4000], *arguments)
        for _ in range(15):
            data = bytearray(whole)
            for _ in range(rng.choice((1, 8))):
                data[rng.randrange(min(len(data), rng.choice((80, 10**6))))] = rng.randrange(256)
            try:
                assert np.isfinite(samples_of(bytes(data))).all()
                outcomes.add("sound")
            except BadRequest:
                outcomes.add("refusal")
    assert outcomes == {"sound", "refusal"}


@pytest.mark.parametrize("audio_format", ["wav", "mp3", "opus", "aac", "flac"])
def test_an_encoder_gives_bytes_at_once_and_they_make_one_file(audio_format, speech):
    encoder = AudioEncoder(audio_format, SAMPLE_RATE)
    first = encoder.encode(speech[:8000])
    assert len(first) > 1000
    assert (
        likeness(samples_of(first + encoder.encode(speech[8000:]) + encoder.finish()), speech) > 0.8
    )


def test_silence_hum_and_noise_are_told_from_speech_even_if_that_is_faint(speech):
    rng, time = np.random.default_rng(0), np.arange(len(speech)) / SAMPLE_RATE
    noise, click = rng.normal(0, 0.05, len(speech)), np.eye(1, len(speech), 999)[0]
    for sound in (0 * noise, noise, 0.3 * np.sin(2 * np.pi * 50 * time), click, speech[:100]):
        assert is_silent(sound.astype(np.float32))
    for sound in (speech, speech / 100, speech + noise):
        assert not is_silent(sound.astype(np.float32))
