"""The real engine on random weights. That shows the plumbing, and nothing of how a voice sounds."""

import numpy as np
import pytest

from launcher.models.header import read_header
from runtime.errors import EngineError
from runtime.native.speech import MtmdVoice
from runtime.protocol import LoadSpec, ProjectorSpec
from runtime.speech.gguf_voices import is_voice_model, is_voice_projector, koboldcpp_kind
from tests.support import tiny_companions, tiny_models
from tests.support.tiny_voices import write_kokoro, write_soprano

PHONEME_SAMPLES = 600


def load(model, projector):
    return MtmdVoice(LoadSpec(model, 256, 1, 1, sequences=1, projector=ProjectorSpec(projector, 0)))


def sound(voice, text, speaker=0, speed=1.0, language=""):
    *pieces, pause = voice.speak(text, speaker, speed, language, lambda: True)
    assert not pause.any()
    return np.concatenate([np.zeros(0, np.float32), *pieces])


@pytest.fixture(scope="module")
def soprano_files(tmp_path_factory):
    return write_soprano(tmp_path_factory.mktemp("soprano"))


@pytest.fixture(scope="module")
def kokoro_files(tmp_path_factory):
    return write_kokoro(tmp_path_factory.mktemp("kokoro"))


@pytest.fixture(scope="module")
def soprano(soprano_files):
    return load(*soprano_files)


@pytest.fixture(scope="module")
def kokoro(kokoro_files):
    return load(*kokoro_files)


def test_a_model_that_never_ends_stops_at_its_context_and_starts_afresh(soprano):
    # Most of the context goes to the prompt.
    text = "one " * 60
    first = sound(soprano, text)
    assert (soprano.sample_rate, soprano.speakers) == (32000, ("default",))
    assert first.dtype == np.float32 and 0 < np.abs(first).max() <= 1
    assert 0 < len(first) < 20 * 2048
    np.testing.assert_array_equal(first, sound(soprano, "1 " * 60))


def test_it_stops_between_frames_when_it_is_no_longer_wanted(soprano):
    answers = iter([True] * 3)
    assert not list(soprano.speak("Hello.", 0, 1, "", lambda: next(answers, False)))


def test_the_template_gets_the_text_the_dictionary_and_the_speaker(kokoro):
    assert kokoro.speakers == ("af_ann", "bm_bob")
    assert len(sound(kokoro, "Hello, world!", language="ja")) == (7 + 2) * PHONEME_SAMPLES
    assert len(sound(kokoro, "Hello, world!", speaker=1)) == (14 + 2) * PHONEME_SAMPLES


def test_text_with_no_phonemes_is_silence(kokoro):
    assert not len(sound(kokoro, "你好\ud800"))


def test_speed_changes_the_length(kokoro):
    slow = sound(kokoro, "Hello, world!", speed=0.5)
    assert len(slow) == pytest.approx(2 * (7 + 2) * PHONEME_SAMPLES, rel=0.1)


@pytest.mark.parametrize(
    ("template", "cause"),
    [
        (None, "without its pronunciation dictionary"),
        ("{% if %}", "tts template of kokoro.gguf failed"),
        ("{{ raise_exception('no') }}", "tts template of kokoro.gguf failed"),
    ],
)
def test_a_voice_without_a_working_template_is_refused(tmp_path, template, cause):
    with pytest.raises(EngineError, match=cause):
        load(*write_kokoro(tmp_path, template))


def test_files_that_do_not_belong_together_are_refused(tmp_path, soprano_files):
    model, projector = soprano_files
    with pytest.raises(EngineError, match="mmproj makes no sound"):
        load(model, tiny_companions.write_projector(tmp_path / "eyes.gguf"))
    with pytest.raises(EngineError, match="cannot speak with text"):
        load(tiny_models.write_model(tmp_path / "text.gguf", blocks=1), projector)


def test_the_engine_s_own_files_are_known_by_their_metadata(kokoro_files):
    model, projector = (read_header(path).metadata for path in kokoro_files)
    assert is_voice_model(model) and not koboldcpp_kind(model) and not is_voice_projector(model)
    assert is_voice_projector(projector)
    assert not is_voice_projector({**projector, "clip.gen.audio.projector_type": "yue2_gen"})


@pytest.mark.parametrize(
    ("architecture", "name", "kind"),
    [
        ("kokoro", "", "Kokoro for TTS.cpp"),
        ("qwen3-tts-tokenizer", "", "Qwen3-TTS for qwen3-tts.cpp"),
        ("qwen2", "OuteTTS 0.2 500M", "OuteTTS"),
        ("dia", "", "Dia for TTS.cpp"),
        ("qwen3tts", "", None),
    ],
)
def test_koboldcpp_s_voices_are_named(architecture, name, kind):
    metadata = {"general.architecture": architecture, "general.name": name}
    assert koboldcpp_kind(metadata) == kind
    assert is_voice_model(metadata) == (kind is None)
