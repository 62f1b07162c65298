"""What the engine must have logged once it has made something, or sizes would read as 0.

Each check is called by the code that has just made the thing, and so knows which lines are due.
Where the log is not being captured, nothing reads it, and there is nothing to check.
"""

from collections.abc import Sequence

from runtime.errors import EngineError
from runtime.native import buffer_log
from runtime.native.library import other_engine

_CACHE_PURPOSES = ("KV", "RS")


def unreadable_log(missing: str) -> EngineError:
    return other_engine(f"The engine's log does not give {missing}")


def check_model(lines: Sequence[str] | None) -> None:
    if lines is not None:
        _require_buffers(lines, "model")


def check_context(lines: Sequence[str] | None, has_cache: bool) -> None:
    """An encoder has no cache, and a device with no work has no buffer."""
    if lines is None:
        return
    _require_buffers(lines, "output", "compute")
    _check_each_cache(lines)
    if has_cache and not any(buffer_log.caches(lines)):
        raise unreadable_log("the size of the cache")


def check_projector(lines: Sequence[str] | None, sees_images: bool) -> None:
    if lines is None:
        return
    _require_buffers(lines, "compute")
    if not any(map(buffer_log.PROJECTOR_WEIGHTS.match, lines)):
        raise unreadable_log("the size of the projector")
    if sees_images and not buffer_log.warm_up_side(lines):
        raise unreadable_log("the size of the projector's trial image")


def _require_buffers(lines: Sequence[str], *purposes: str) -> None:
    logged = {match["purpose"] for match in map(buffer_log.BUFFER.match, lines) if match}
    for purpose in purposes:
        if purpose not in logged:
            raise unreadable_log(f"the size of the {purpose} buffer")


def _check_each_cache(lines: Sequence[str]) -> None:
    """A context may have several. Each logs its layers, then its buffers, and then its size."""
    has_layers = has_buffers = False
    for line in lines:
        if buffer_log.CACHE_LAYER.match(line):
            if has_buffers:
                raise unreadable_log("the size of each cache")
            has_layers = True
        elif (buffer := buffer_log.BUFFER.match(line)) and buffer["purpose"] in _CACHE_PURPOSES:
            has_buffers = True
        elif size := buffer_log.CACHE_SIZE.match(line):
            # One that serves no layer logs only its size of 0.
            is_used = has_layers or has_buffers or float(size["all"]) > 0
            if is_used and not (has_layers and has_buffers):
                raise unreadable_log("the layers and buffers of each cache")
            has_layers = has_buffers = False
    if has_layers or has_buffers:
        raise unreadable_log("the size of each cache")
