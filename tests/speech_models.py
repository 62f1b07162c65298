"""A real Whisper model and a real Piper voice, for tests."""

from pathlib import Path

from huggingface_hub import hf_hub_download

from build_spec.steps import cache_folder, cached_folder
from launcher.converting import whisper
from tests.support import pannier

_PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def piper_voice() -> Path:
    """The `.onnx` of a real voice, with its `.onnx.json` beside it. Downloaded once a machine."""
    folder = cache_folder() / "test-voices"
    for name in (_PIPER_VOICE, f"{_PIPER_VOICE}.json"):
        if not (folder / name).exists():
            hf_hub_download("rhasspy/piper-voices", name, local_dir=folder)
    return folder / _PIPER_VOICE


def recommended_repositories() -> dict[str, dict[str, Path]]:
    """For a stand-in for Hugging Face, with the tiny Whisper model in place of the base one."""
    whisper_tiny()
    checkpoint, voice = _checkpoints() / "openai" / "whisper-tiny", piper_voice()
    return {
        "openai/whisper-base": {x.name: x for x in checkpoint.iterdir() if x.is_file()},
        "rhasspy/piper-voices": {
            _PIPER_VOICE: voice,
            f"{_PIPER_VOICE}.json": Path(f"{voice}.json"),
        },
    }


def _checkpoints() -> Path:
    return cache_folder() / "test-checkpoints"


def whisper_tiny() -> Path:
    """OpenAI's real weights, converted by the real command. Once a machine, for each converter."""

    def convert(folder: Path) -> None:
        folder.mkdir()
        source = ("openai/whisper-tiny", "--downloaddir", _checkpoints())
        result = pannier.run("convert", *source, folder / "whisper-tiny.bin")
        assert result.returncode == 0, result.stderr

    recipe = Path(whisper.__file__).read_bytes()
    return cached_folder("test-whisper", recipe, convert) / "whisper-tiny.bin"
