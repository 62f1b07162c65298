"""Chooses and loads an engine's backends where they are plug-ins, as in the executable."""

import ctypes
import os
import re
from collections.abc import Callable
from pathlib import Path

from runtime.errors import EngineError
from runtime.protocol import CPU_LIMIT_VARIABLE, NO_GPU_VARIABLE, EngineBuild

_PLUGIN = re.compile(r"(?:lib)?ggml-(?P<backend>[a-z]+)(?:-(?P<variant>[\w.]+))?\.(?:so|dll)")
_LOAD_WITH_ALTERED_SEARCH_PATH = 8
_GPU_BACKENDS = ("cuda", "hip", "metal", "vulkan")
_LIMITED_VARIANTS = {
    "failsafe": ("x64",),
    "noavx2": ("x64", "sse42", "sandybridge", "ivybridge", "piledriver"),
}


def load_plugins(folder: Path, register: Callable[[Path], bool]) -> EngineBuild:
    """ggml's own search could not be told to leave anything out, and keeps quiet about failures."""
    found = [(match, path) for path in folder.iterdir() if (match := _PLUGIN.fullmatch(path.name))]
    variants = {x["variant"]: path for x, path in found if x["backend"] == "cpu" and x["variant"]}
    if not variants:
        return EngineBuild()
    plain = {x["backend"]: path for x, path in found if not x["variant"]}
    gpu_backend = next((name for name in _GPU_BACKENDS if name in plain), "")
    failure = ""
    if gpu_backend and NO_GPU_VARIABLE not in os.environ and not register(plain[gpu_backend]):
        failure = _why_not(plain[gpu_backend])
    if "rpc" in plain:
        register(plain["rpc"])
    variant = _best_variant(variants)
    if not (variant and register(variants[variant])):
        reason = _why_not(variants.get(variant or "x64") or next(iter(variants.values())))
        raise EngineError(f"No part of the engine runs on this CPU: {reason}.", "Report it.")
    return EngineBuild(variant, gpu_backend, failure)


def open_plugin(path: Path) -> ctypes.CDLL:
    # On Windows, ctypes would not look on the PATH for what it needs, such as CUDA's libraries.
    return ctypes.CDLL(str(path), winmode=_LOAD_WITH_ALTERED_SEARCH_PATH)


def _best_variant(variants: dict[str, Path]) -> str | None:
    allowed = _LIMITED_VARIANTS.get(os.environ.get(CPU_LIMIT_VARIABLE, ""), ())
    # The limits mean nothing on other architectures.
    names = [name for name in variants if name in allowed] or variants
    scores = {name: _score(variants[name]) for name in names}
    return max((name for name in names if scores[name]), key=scores.__getitem__, default=None)


def _score(path: Path) -> int:
    """Zero if it needs an instruction that this processor lacks."""
    try:
        return int(open_plugin(path).ggml_backend_score())
    except OSError:
        return 0


def _why_not(path: Path) -> str:
    try:
        open_plugin(path)
    except OSError as error:
        return str(error)
    return "it did not start"
