"""Names what a file is, when it is not the GGUF that it was taken for."""

import re
from pathlib import Path

from launcher.models.names import joined_name
from runtime.errors import EngineError

_FIND_GGUF = "Download a GGUF version of the model."
_DIRECT_LINK = "Download it again by its direct link: on Hugging Face, /resolve/ and not /blob/."
# The old magic, then one of Whisper's three sizes of vocabulary, then its 1,500 frames of audio.
WHISPER_START = re.compile(rb"lmgg[\x98-\x9a]\xca\0\0\xdc\x05\0\0")

# By how the file begins.
_KINDS = (
    (rb"\Z", "empty", "Download the file again."),
    (rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)", "a web page", _DIRECT_LINK),
    (rb"version https://git-lfs", "a Git LFS pointer", f"Run 'git lfs pull'. Or: {_DIRECT_LINK}"),
    (
        rb'\s*\{\s*"error"|Entry not found|Access to |Invalid user',
        "a server's error message",
        "Check the link, and whether the model needs a login; then download it again.",
    ),
    (rb"\x1f\x8b", "a gzip archive", "Unpack it."),
    (WHISPER_START.pattern, "a Whisper model, for speech to text", "Give it to --whispermodel."),
    (
        rb"(?s)\x08.\x12\x07pytorch",
        "an ONNX model",
        "If it is a Piper voice, give it to --ttsmodel.",
    ),
    (rb"lmgg|fmgg|tjgg|algg", "in the GGML format that GGUF replaced in 2023", _FIND_GGUF),
    (
        rb'(?s).{4}\0{4}\{\s*"',
        "a safetensors file",
        f"{_FIND_GGUF} Or make one: pannier convert FOLDER",
    ),
    (rb"PK\x03\x04", "a zip archive or a PyTorch checkpoint", f"Unpack it. Or: {_FIND_GGUF}"),
    (
        rb"(\xef\xbb\xbf)?\s*\{",
        "JSON text",
        "If it is a config, name it .kcpps or pass it to --config.",
    ),
    (rb"\0{16}", "all zeros where its header belongs", "Let the download finish, or repeat it."),
)


class InPieces(EngineError):
    def __init__(self, piece: Path) -> None:
        self.piece = piece
        super().__init__(
            f"{piece.name} is one piece of a file that was cut up.",
            f"Put all its pieces in one folder, and join them: pannier convert {piece.name}",
        )


def kind_by_signature(start: bytes) -> str:
    """Empty if it is not known."""
    kinds = (kind for pattern, kind, _ in _KINDS if re.match(pattern, start))
    return "a GGUF file" if start.startswith(b"GGUF") else next(kinds, "")


def explain_not_gguf(path: Path, start: bytes) -> EngineError:
    for pattern, kind, remedy in _KINDS:
        if re.match(pattern, start):
            return EngineError(f"{path.name} is not a GGUF model: it is {kind}.", remedy)
    if joined_name(path.name):
        return InPieces(path)
    return EngineError(
        f"{path.name} is not a GGUF model: it does not begin with 'GGUF'.", _FIND_GGUF
    )
