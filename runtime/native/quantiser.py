"""llama.cpp's quantiser."""

import ctypes
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any

import llama_cpp.llama_cpp as llama

from runtime.errors import EngineError
from runtime.native import buffer_log, log_checks
from runtime.native.library import bind
from runtime.native.model import metadata_overrides, zero_ended
from runtime.native.paths import path_to_read, path_to_write
from runtime.protocol import Quantise, TensorTypes

_STEP = re.compile(r"\[ *(\d+)/ *(\d+)\] (\S+)")
_NEW_TYPE = re.compile(r"size = .* MiB -> .* MiB \((\w+)\)")
_SAME_TYPE = re.compile(r"size = +[\d.]+ MiB$")
_FAILURE = re.compile(r"llama_model_quantize: failed to quantize: (.*)")
_BUFFER_BYTES = 512 << 20


class _Override(ctypes.Structure):
    _fields_ = (("pattern", ctypes.c_char_p), ("type", ctypes.c_int))


class _Importance(ctypes.Structure):
    _fields_ = (("name", ctypes.c_char_p), ("data", ctypes.c_char_p), ("size", ctypes.c_size_t))


def quantise(order: Quantise, on_progress: Callable[[float], None]) -> TensorTypes:
    parameters = llama.llama_model_quantize_default_params()
    parameters.nthread, parameters.ftype = order.threads, order.file_type
    parameters.allow_requantize, parameters.dry_run = True, order.target is None
    parameters.max_buf_size = _BUFFER_BYTES
    arrays: dict[str, Any] = {}
    if order.importance:
        entries = [(name.encode(), data, len(data) // 4) for name, data in order.importance.items()]
        arrays["imatrix"] = zero_ended(_Importance, entries)
    if order.target:
        # Overrides are ignored unless the base is quantised. So it is, and the label is set after.
        parameters.ftype = llama.LLAMA_FTYPE_MOSTLY_Q8_0
        arrays["tt_overrides"] = zero_ended(_Override, _rules(order.types))
        arrays["kv_overrides"] = metadata_overrides({"general.file_type": order.file_type})
    field_types: dict[str, Any] = dict(parameters._fields_)
    for name, array in arrays.items():
        setattr(parameters, name, ctypes.cast(array, field_types[name]))

    changed, current = {}, ""

    def hear(line: str) -> None:
        nonlocal current
        if step := _STEP.match(line):
            current = step[3]
            on_progress((int(step[1]) - 1) / int(step[2]))
        elif new_type := _NEW_TYPE.match(line):
            changed[current] = new_type[1]

    source = path_to_read(order.source)
    run = bind("llama_model_quantize", ctypes.c_uint32, *[ctypes.c_char_p] * 2, ctypes.c_void_p)
    with (
        path_to_write(order.target) if order.target else nullcontext(b"") as target,
        buffer_log.captured_log(hear=hear) as lines,
    ):
        failed = run(source, target, ctypes.byref(parameters))
    if failed:
        reason = next((x[1] for x in map(_FAILURE.match, lines) if x), "it gave no reason")
        is_write = "iostream" in reason
        raise EngineError(
            f"The engine could not quantise {order.source.name}: "
            f"{'the file could not be written' if is_write else reason.rstrip('.')}.",
            "Check free space and permissions." if is_write else "Try pannier inspect on it.",
        )
    if not order.target:
        _check_every_tensor_is_told(lines)
    return TensorTypes(changed)


def _check_every_tensor_is_told(lines: Sequence[str]) -> None:
    """A line that we failed to read would look like a tensor that keeps its type."""
    steps = [step for step in map(_STEP.match, lines) if step]
    outcomes = [line for line in lines if _NEW_TYPE.match(line) or _SAME_TYPE.match(line)]
    if not steps or len(outcomes) != len(steps):
        raise log_checks.unreadable_log("the type of each tensor")


def _rules(types: Mapping[str, int]) -> list[tuple[bytes, int]]:
    """Every tensor is tried against the rules in turn, so the commonest type is the catch-all."""
    ((commonest, _),) = Counter(types.values()).most_common(1)
    exact = (
        ("^" + re.sub(r"([.^$*+?()[\]{}|\\])", r"\\\1", name) + "$", kind)
        for name, kind in types.items()
        if kind != commonest
    )
    return [(pattern.encode(), kind) for pattern, kind in (*exact, (".", commonest))]
