"""Whisper models and voices as users have them, and files that are taken for such."""

import io
import shutil
import struct

import gguf
import numpy as np
import pytest

from build_spec import whisper_source
from launcher.converting.whisper import mel_filters
from launcher.launching.requests import small_requests
from launcher.models.reading import read_layout
from launcher.models.voices import read_voice
from launcher.models.whisper import read_whisper
from runtime.errors import PannierError
from tests.support.settings import settings_of

pytestmark = pytest.mark.slow


def gguf_of(path, architecture, name="model"):
    writer = gguf.GGUFWriter(path, architecture)
    writer.add_name(name)
    writer.add_tensor("weight", np.ones((4, 4), np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def start_of(path, size_bytes, copy):
    with path.open("rb") as file:
        copy.write_bytes(file.read(size_bytes))
    return copy


def tokens_of(data):
    file = io.BytesIO(data)

    def number():
        return int.from_bytes(file.read(4), "little")

    return [file.read(number()) for _ in range(number())]


def test_a_converted_file_begins_as_whisper_cpps_own_does(whisper):
    """That one has the header, OpenAI's mel filters and the vocabulary, but no weights."""
    theirs, ours = whisper_source.read_file("models/for-tests-ggml-tiny.bin"), whisper.read_bytes()
    assert ours[:56] == theirs[:56]
    filters = np.frombuffer(theirs, "<f4", 80 * 201, 56)
    assert np.allclose(mel_filters(80).ravel(), filters, atol=1e-7)
    pairs = zip(*(tokens_of(x[56 + filters.nbytes :]) for x in (theirs, ours)), strict=False)
    # Theirs has lost the tokens that are part of a character.
    assert [x for x, y in pairs if x != y and x.decode() != y.decode(errors="replace")] == []
    assert len(read_whisper(whisper).tensors) == 167


@pytest.mark.parametrize("size_bytes", [20, 50, 1000, 100_000, 3_000_000])
def test_a_cut_off_whisper_model_is_called_incomplete(whisper, tmp_path, size_bytes):
    with pytest.raises(PannierError, match="incomplete"):
        read_whisper(start_of(whisper, size_bytes, tmp_path / "cut.bin"))


def test_each_file_in_the_wrong_place_is_told_where_it_belongs(whisper, voice, model, tmp_path):
    (old := tmp_path / "llama.bin").write_bytes(b"lmgg" + struct.pack("<2i", 32000, 4096))
    (page := tmp_path / "page.bin").write_text("<!DOCTYPE html>")
    for read, path, words in (
        (read_whisper, model, "not a whisper.cpp model: it is a GGUF file"),
        (read_whisper, voice, "it is an ONNX model"),
        (read_whisper, old, "GGML format"),
        (read_whisper, page, "a web page"),
        (read_voice, whisper, "not a voice: it is a Whisper model"),
        (read_layout, whisper, "Give it to --whispermodel"),
        (read_layout, voice, "give it to --ttsmodel"),
        (read_voice, start_of(voice, 1 << 20, tmp_path / "cut.onnx"), "incomplete"),
    ):
        with pytest.raises(PannierError, match=words):
            read(path)


def test_a_voices_config_is_found_under_the_names_that_it_gets(voice, tmp_path):
    shutil.copy(voice, copy := tmp_path / "my [voice].onnx")
    with pytest.raises(PannierError, match="needs its config"):
        read_voice(copy)
    for name in (f"en_en_US_{copy.name}.json", "my [voice].json", f"{copy.name}.json"):
        shutil.copy(f"{voice}.json", config := tmp_path / name)
        assert read_voice(copy).parts == (copy, config)
    assert read_voice(config).parts == (copy, config)


def test_koboldcpps_voices_are_named_as_such_and_left_out(model, tmp_path):
    codec = gguf_of(tmp_path / "codec.gguf", "wavtokenizer-dec")
    for flags, words in (
        (f"'{gguf_of(tmp_path / 'k.gguf', 'kokoro')}'", "k.gguf is a KoboldCpp voice (Kokoro"),
        (f"'{gguf_of(tmp_path / 'o.gguf', 'qwen2', 'OuteTTS 0.3')}'", "KoboldCpp voice (OuteTTS"),
        (f"'{model}' --ttswavtokenizer '{codec}'", "codec.gguf is a KoboldCpp voice"),
        (f"'{model}'", "speaks only with an mmproj"),
    ):
        notices = []
        assert small_requests(settings_of(f"--ttsmodel {flags}"), notices.extend) == ()
        (notice,) = notices
        assert words in notice and "--ttsmodel recommended" in notice
