import json
from pathlib import Path

import numpy as np
import pytest

from runtime.errors import EngineError, UsageError
from runtime.speech import vits
from runtime.speech.piper import PiperVoice
from runtime.speech.piper_config import read_piper_config
from tests.speech_models import piper_voice

SENTENCE = "The old keeper climbed the stairs."


def write_config(folder, **changes):
    fields = json.loads(Path(f"{piper_voice()}.json").read_bytes()) | changes
    path = folder / "voice.onnx.json"
    path.write_text(json.dumps(fields))
    return path


@pytest.fixture(scope="module")
def steady_config(tmp_path_factory):
    """Without noise, so that a sentence always has the same samples."""
    return write_config(
        tmp_path_factory.mktemp("voice"), inference={"noise_scale": 0, "noise_w": 0}
    )


@pytest.fixture(scope="module")
def voice(steady_config):
    return PiperVoice(piper_voice(), steady_config, threads=1)


def speak(voice, text=SENTENCE, speed=1.0):
    return list(voice.speak(text, 0, speed, "", lambda: True))


def test_a_sentence_comes_in_pieces_and_ends_in_a_pause(voice):
    *pieces, pause = speak(voice)
    sound = np.concatenate(pieces)
    assert (voice.sample_rate, voice.speakers) == (22050, ("ljspeech",))
    assert len(pieces) > 1 and sound.dtype == np.float32
    assert 1.5 < len(sound) / voice.sample_rate < 3.5
    assert 0.2 < np.abs(sound).max() <= 1
    assert len(pause) and not pause.any()


def test_a_voice_with_noise_speaks_alike_after_each_load():
    voices = (PiperVoice(piper_voice(), Path(f"{piper_voice()}.json"), 1) for _ in range(2))
    np.testing.assert_array_equal(*(np.concatenate(speak(each)) for each in voices))


def test_the_pieces_join_into_what_one_pass_makes(voice, monkeypatch):
    in_pieces = np.concatenate(speak(voice))
    monkeypatch.setattr(vits, "_FIRST_WINDOW_FRAMES", 10_000)
    np.testing.assert_allclose(in_pieces, np.concatenate(speak(voice)), atol=1e-3)


@pytest.mark.parametrize("speed", [0.25, 4])
def test_speed_changes_the_length(voice, speed):
    plain, changed = (sum(map(len, speak(voice, "Good morning.", x))) for x in (1, speed))
    assert plain / changed == pytest.approx(speed, rel=0.2)


def test_it_stops_when_it_is_no_longer_wanted(voice):
    pieces = []
    for piece in voice.speak(SENTENCE * 3, 0, 1, "", lambda: not pieces):
        pieces.append(piece)
    assert len(pieces) == 1


def test_text_that_it_cannot_pronounce_gives_no_samples(voice):
    assert not speak(voice, "你好。")


@pytest.mark.parametrize("kept_bytes", [0, 3_000_000])
def test_a_cut_off_model_is_refused(tmp_path, steady_config, kept_bytes):
    with piper_voice().open("rb") as file:
        (tmp_path / "cut.onnx").write_bytes(file.read(kept_bytes))
    with pytest.raises(EngineError, match=r"cut\.onnx is damaged"):
        PiperVoice(tmp_path / "cut.onnx", steady_config, threads=1)


@pytest.mark.parametrize(
    ("changes", "accent"),
    [
        ({}, "gb"),
        ({"espeak": {"voice": "en-us"}}, "us"),
        ({"espeak": {"voice": "uk"}, "phoneme_type": "text"}, None),
    ],
)
def test_the_accent_is_that_of_the_phonemes_in_training(tmp_path, changes, accent):
    assert read_piper_config(write_config(tmp_path, **changes)).accent == accent


def test_speakers_are_listed_in_the_model_s_order(tmp_path):
    path = write_config(tmp_path, num_speakers=3, speaker_id_map={"cy": 2, "al": 0, "out": 3})
    config = read_piper_config(path)
    assert (config.speakers, config.speaker_ids) == (("al", "cy"), (0, 2))


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"espeak": {"voice": "de"}, "language": {"name_english": "German"}}, "voice for German"),
        ({"phoneme_type": "pinyin"}, "type pinyin"),
        ({"audio": {}}, "has no 'sample_rate'"),
        ({"audio": {"sample_rate": 0}}, "sample rate is 0"),
        ({"phoneme_id_map": []}, "not a Piper voice's settings"),
        ({"inference": {"length_scale": 1e9}}, "length_scale"),
    ],
)
def test_settings_that_cannot_be_used_are_refused(tmp_path, changes, cause):
    with pytest.raises(UsageError, match=cause):
        read_piper_config(write_config(tmp_path, **changes))


def test_missing_settings_are_named(tmp_path):
    with pytest.raises(UsageError, match=r"none\.onnx\.json, cannot be read"):
        read_piper_config(tmp_path / "none.onnx.json")
