"""The files of a voice: Piper's model and config, or a GGUF and its mmproj."""

import glob
from pathlib import Path

from launcher.models.file_signatures import kind_by_signature
from launcher.models.layout import ModelLayout, Tensor
from launcher.models.reading import read_layout
from runtime.errors import EngineError
from runtime.long_paths import openable
from runtime.speech import gguf_voices
from runtime.speech.piper_config import read_piper_config

PIPER = "piper"
A_VOICE_THAT_WORKS = (
    "A Piper voice works: --ttsmodel recommended downloads one, and so does pannier pull voice."
)
# An ONNX file begins with the version of its format, as field 1 of a protocol buffer.
_ONNX_START = b"\x08"
_GRAPH_FIELD = 7


def read_voice(path: Path) -> ModelLayout:
    """Of a Piper voice, the second part is its config."""
    if path.name.lower().endswith(".onnx.json") and path.with_suffix("").is_file():
        path = path.with_suffix("")
    try:
        with openable(path).open("rb") as file:
            start = file.read(512)
    except OSError as error:
        raise EngineError(f"Cannot read {path}: {error.strerror}.", "Check the file.") from None
    if start.startswith(b"GGUF"):
        _check_not_koboldcpps(model := read_layout(path))
        return model
    if not start.startswith(_ONNX_START):
        kind = kind_by_signature(start) or "a file of another kind"
        raise EngineError(f"{path.name} is not a voice: it is {kind}.", A_VOICE_THAT_WORKS)
    size_bytes = path.stat().st_size
    if _graph_end(start) > size_bytes:
        raise EngineError(
            f"The voice {path.name} is incomplete.",
            "Let the download finish, or download it again.",
        )
    read_piper_config(config := _piper_config_of(path))
    weights = Tensor("weights", 0, (size_bytes // 4,), size_bytes, None, "")
    return ModelLayout((path, config), {"general.architecture": PIPER}, (weights,))


def check_voice_projector(voice: ModelLayout, projector: ModelLayout | None) -> None:
    if projector:
        _check_not_koboldcpps(projector)
    if not (projector and gguf_voices.is_voice_projector(projector.metadata)):
        fault = f"{projector.path.name} is not one" if projector else "none is named"
        raise EngineError(
            f"{voice.path.name} speaks only with an mmproj for audio, and {fault}.",
            "A text model cannot speak. If this is a speech model, give --ttswavtokenizer the "
            f"mmproj that was published with it. {A_VOICE_THAT_WORKS}",
        )


def _check_not_koboldcpps(model: ModelLayout) -> None:
    if maker := gguf_voices.koboldcpp_kind(model.metadata):
        raise EngineError(
            f"{model.path.name} is a KoboldCpp voice ({maker}), which Pannier's engine cannot run.",
            A_VOICE_THAT_WORKS,
        )


def _piper_config_of(model: Path) -> Path:
    # A browser puts the repository's folders before the name of the config, and not the model's.
    saved_by_browser = sorted(model.parent.glob(f"*_{glob.escape(model.name)}.json"))
    for path in (
        model.with_name(f"{model.name}.json"),
        model.with_suffix(".json"),
        *saved_by_browser,
    ):
        if path.is_file():
            return path
    raise EngineError(
        f"The voice {model.name} needs its config, {model.name}.json, which is not beside it.",
        "Download that from where the voice came from, into the same folder.",
    )


def _graph_end(start: bytes) -> int:
    """Where the file says that its weights end. A few short fields come before them."""
    position = 0

    def number() -> int:
        nonlocal position
        value = 0
        for index, byte in enumerate(start[position : position + 10]):
            value |= (byte & 0x7F) << 7 * index
            if byte < 0x80:
                position += index + 1
                return value
        raise EOFError

    try:
        while True:
            (field, kind), value = divmod(number(), 8), number()
            # The value of this kind is a length.
            position += value if kind == 2 else 0
            if field == _GRAPH_FIELD:
                return position
    except EOFError:
        return 0
