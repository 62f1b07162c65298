"""Voices for tests."""

from pathlib import Path

from huggingface_hub import hf_hub_download

from build_spec.steps import cache_folder

_PIPER_VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def piper_voice() -> Path:
    """The `.onnx` of a real voice, with its `.onnx.json` beside it. Downloaded once a machine."""
    folder = cache_folder() / "test-voices"
    for name in (_PIPER_VOICE, f"{_PIPER_VOICE}.json"):
        if not (folder / name).exists():
            hf_hub_download("rhasspy/piper-voices", name, local_dir=folder)
    return folder / _PIPER_VOICE
