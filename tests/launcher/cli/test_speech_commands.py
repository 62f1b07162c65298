"""`pannier transcribe`, `speak`, and `pull` for their models."""

import wave
from pathlib import Path

import pytest

from tests.support import pannier
from tests.support.recordings import kennedy, words_of

pytestmark = pytest.mark.slow


def test_what_is_spoken_into_a_file_is_transcribed_from_it(speech_hub, whisper, voice, tmp_path):
    """The first use downloads the recommended voice, here from a stand-in for the hub."""
    out = tmp_path / "größe 1.wav"
    spoken = pannier.run("speak", "-", out, input="\ufeff- **Good** morning, and thank you.\r\n")
    assert spoken.stdout.strip() == str(out), spoken.stderr
    with wave.open(str(out)) as wav:
        assert 2 * wav.getnframes() + 44 == out.stat().st_size
    heard = pannier.run("transcribe", out, "--whispermodel", whisper, "--format", "vtt")
    assert heard.stdout.startswith("WEBVTT\n\n00:00:00.000 --> ")
    assert words_of(heard.stdout.splitlines()[3]) == words_of("Good morning, and thank you.")
    pulled = pannier.json_of("pull", "voice")
    assert (pulled["role"], Path(pulled["path"]).name) == ("speech", voice.name)


def test_mistakes_are_explained_and_nothing_is_overwritten(whisper, model, tmp_path):
    (cut := tmp_path / "cut.wav").write_bytes(kennedy()[:9999])
    for arguments, code, words in (
        (("transcribe", cut, "--whispermodel", whisper), 2, "cut.wav is cut off"),
        (("transcribe", cut, "--whispermodel", model), 3, "not a whisper.cpp model"),
        (("transcribe", cut, "--whispermodel", "small"), 2, "openai/whisper-small"),
        (("transcribe", tmp_path / "none.wav"), 2, "does not exist"),
        (("speak", "Hello", "there", "out.wav"), 2, "a text in quotes"),
        (("speak", "Hello", cut), 2, "exists"),
        (("speak", cut, tmp_path / "new.wav"), 2, "takes the text itself"),
        (("speak", "Hello", tmp_path / "new.wav", "--speed", "1,5"), 2, "--speed cannot be 1,5"),
    ):
        pannier.assert_explained(pannier.run(*arguments), code, words)
    assert [x.name for x in tmp_path.iterdir()] == ["cut.wav"]
    assert cut.read_bytes() == kennedy()[:9999]


def test_a_koboldcpp_template_gets_its_whisper_model_and_starts_without_its_voice(
    hub, model, whisper
):
    hub.add("koboldcpp/whisper", {"whisper-tiny.bin": whisper.read_bytes()})
    link = "https://huggingface.co/koboldcpp/{}/resolve/main/{}".format
    flags = ("--whispermodel", link("whisper", "whisper-tiny.bin"))
    flags += ("--ttsmodel", link("tts", "Kokoro_no_espeak_Q4.gguf"))
    with pannier.Server(model, "--contextsize", 256, *flags) as server:
        found = server.http.get("/api/extra/version").json()
        assert (found["llm"], found["transcribe"], found["tts"]) == (True, True, False)
        assert "is a KoboldCpp voice" in server.log and "--ttsmodel recommended" in server.log
