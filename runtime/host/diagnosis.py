"""Turns a dead engine's log and exit status into a cause and a remedy."""

import re
import signal
from collections.abc import Sequence

_DOWNLOAD_AGAIN = "Download the file again."
_USE_LESS_MEMORY = (
    "Lower --contextsize or --gpulayers, close other programs, or choose a smaller model."
)
_TOO_NEW = (
    "The file is damaged, or newer than this engine. "
    "Download it again, try another GGUF of the model, or update Pannier."
)
_REPORT = "Start again. If it keeps happening, report it with the engine's log."

# llama.cpp's last word on a failure, as opposed to the lines that only repeat that it failed.
_REASON = re.compile(
    r"error loading model: (?:\w+: )?(.+)"
    r"|failed to initialize the context: (.+)"
    r"|^llama_init_from_model: (?!failed to init)(.*(?:requires?|not |cannot).*)"
    r"|^\S+\.(?:c|cpp|cu|h|m):\d+: (.+)"
    r"|^\s*what\(\):\s+(.+)"
    r"|^((?:\w+\.)*\w+Error: .+)"
)
_REMEDIES = (
    (
        r"unable to allocate|failed to allocate|out of memory|bad_alloc|MemoryError",
        _USE_LESS_MEMORY,
    ),
    (r"not within the file bounds|failed to load model from", _DOWNLOAD_AGAIN),
    (r"GGUF split|split file", "Put all parts of the model in one folder, and name the first."),
    (r"cache type|cache quantization|quantized V", "This model needs --quantkv f16."),
    (r"split.mode|SPLIT_MODE", "This model needs --splitmode layer."),
    (r"regex|Mismatched|Invalid .* in regular", "Correct the pattern in --overridetensors."),
    (r"metadata override|override type", "Correct --overridekv."),
    (
        r"^(Attribute|Import|ModuleNotFound|FileNotFound)Error|shared library",
        "Install Pannier again.",
    ),
    (r"unknown|wrong number of tensors|not found|missing tensor|wrong shape", _TOO_NEW),
)
_WINDOWS_ILLEGAL_INSTRUCTION = 0xC000001D
_SIGKILL = 9


def explain_exit(status: int, log: Sequence[str], loading: bool) -> tuple[str, str]:
    """The first of the pair continues a sentence such as "The engine stopped: "."""
    if status == -_SIGKILL:
        return (
            "it was killed (SIGKILL), which is also what the system does when memory runs out",
            _USE_LESS_MEMORY,
        )
    if status in (-signal.SIGILL, _WINDOWS_ILLEGAL_INSTRUCTION):
        return (
            "it uses an instruction that this CPU lacks",
            "Build the engine on this machine: delete .venv, and start run.py again.",
        )
    fallback = _TOO_NEW if loading else _REPORT
    for line in reversed(log[-50:]):
        if match := _REASON.search(line):
            reason = " ".join(match[match.lastindex or 0].split()).rstrip(".")
            remedies = (remedy for pattern, remedy in _REMEDIES if re.search(pattern, reason))
            return reason, next(remedies, fallback)
    if status < 0:
        return f"it ended on signal {-status} ({signal.strsignal(-status)})", fallback
    return f"it ended with status {status}", fallback
