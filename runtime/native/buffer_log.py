"""Reads buffer sizes from llama.cpp's log.

The engine has a function for them, but it returns a C++ map, whose layout differs between
compilers, and it knows nothing of layers. log_checks.py makes a missing line an error.
"""

import re
import sys
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from ctypes import CFUNCTYPE, c_char_p, c_int, c_void_p

from runtime.native.devices import buffer_name
from runtime.native.library import bind, mtmd_library, start_backends
from runtime.protocol import CPU, CacheReport, MemoryUse

_MIB = 1 << 20
BUFFER = re.compile(r"\w+: +(\S+) +(?P<purpose>[\w ]+?) buffer size = +([\d.]+) MiB")
CACHE_LAYER = re.compile(r"llama_(?:kv_cache|memory_recurrent)[:,] layer +(\d+): dev = ")
CACHE_SIZE = re.compile(
    r"llama_(?:(?P<attention>kv_cache)|memory_recurrent): "
    r"size = +(?P<all>[\d.]+) MiB \( *(?P<cells>\d+) cells"
    r"(?(attention).*K \(\w+\): +(?P<keys>[\d.]+) MiB, V \(\w+\): +(?P<values>[\d.]+) MiB)"
)
PROJECTOR_WEIGHTS = re.compile(r"\w+: model size: +([\d.]+) MiB")
_WARM_UP_SIDE = re.compile(r"\w+: warmup with image size = (\d+)")
_UNUSED_TENSOR = re.compile(r"model has unused tensor (\S+)")
_PURPOSES = {
    "model": "weights_bytes",
    "KV": "cache_bytes",
    "RS": "cache_bytes",
    "compute": "compute_bytes",
}
# The engine has one logger for the whole process.
_captures: list[list[str]] = []


@contextmanager
def captured_log(
    of_projector: bool = False, hear: Callable[[str], None] = lambda _: None
) -> Iterator[list[str]]:
    """The lines still go to stderr, where the parent needs them if we abort."""
    start_backends()
    lines: list[str] = []

    def keep(_level: int, text: bytes, _user_data: object) -> None:
        lines.append(text.decode(errors="replace"))
        hear(lines[-1])
        sys.stderr.buffer.write(text)
        sys.stderr.buffer.flush()

    callback = CFUNCTYPE(None, c_int, c_char_p, c_void_p)(keep)
    set_logger = (
        CFUNCTYPE(None, c_void_p, c_void_p)(("mtmd_log_set", mtmd_library()._libmtmd))
        if of_projector
        else bind("llama_log_set", None, c_void_p, c_void_p)
    )
    set_logger(callback, None)
    _captures.append(lines)
    try:
        yield lines
    finally:
        _captures.pop()
        set_logger(None, None)


def from_now_on() -> Callable[[], list[str] | None]:
    """What it returns gives the lines that have come since, or None if none are being captured."""
    if not _captures:
        return lambda: None
    lines, start = _captures[-1], len(_captures[-1])
    return lambda: lines[start:]


def allocations(lines: Iterable[str], gpus: Iterable[str]) -> dict[str, MemoryUse]:
    """By device. A dry run tells the truth only about compute and output buffers."""
    owners = {buffer_name(gpu): gpu for gpu in gpus}
    sizes: dict[str, Counter[str]] = defaultdict(Counter)
    compute: dict[str, int] = {}
    for buffer, purpose, mib in (match.groups() for match in map(BUFFER.match, lines) if match):
        size = _bytes(mib)
        if purpose == "compute":
            # Logged anew whenever the graph is sized again, as after a LoRA is applied.
            size, compute[buffer] = size - compute.get(buffer, 0), size
        device = owners.get(re.sub("_(Mapped|Private)$", "", buffer), CPU)
        sizes[device][_PURPOSES.get(purpose, "other_bytes")] += size
    return {device: MemoryUse(**purposes) for device, purposes in sizes.items()}


def caches(lines: Iterable[str]) -> Iterator[CacheReport]:
    layers: list[int] = []
    for line in lines:
        if match := CACHE_LAYER.match(line):
            layers.append(int(match[1]))
        elif match := CACHE_SIZE.match(line):
            keys, values = _bytes(match["keys"] or "0"), _bytes(match["values"] or "0")
            state = 0 if match["keys"] else _bytes(match["all"])
            yield CacheReport(tuple(layers), int(match["cells"]), keys, values, state)
            layers = []


def unused_tensors(lines: Iterable[str]) -> frozenset[str]:
    return frozenset(match[1] for match in map(_UNUSED_TENSOR.search, lines) if match)


def lacks_flash_attention(lines: Iterable[str]) -> bool:
    return any("Flash Attention not supported" in line for line in lines)


def is_pipelined(lines: Iterable[str]) -> bool:
    return any("pipeline parallelism enabled" in line for line in lines)


def projector_weights_bytes(lines: Iterable[str]) -> int:
    return max((_bytes(x[1]) for x in map(PROJECTOR_WEIGHTS.match, lines) if x), default=0)


def warm_up_side(lines: Iterable[str]) -> int:
    """Of the square image for which a projector has reserved its compute buffer."""
    return next((int(x[1]) for x in map(_WARM_UP_SIDE.match, lines) if x), 0)


def _bytes(mib: str) -> int:
    return round(float(mib) * _MIB)
