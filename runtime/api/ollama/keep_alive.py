"""How long a model stays loaded after a request, in the forms that Ollama takes."""

import math
import re

from runtime.chat.conversation import Json
from runtime.roles import TEXT, Role
from runtime.serving.core import ServingCore
from runtime.serving.resident import Lease

_UNITS_S = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)"
_TERM = re.compile(rf"({_NUMBER})({'|'.join(_UNITS_S)})", re.ASCII)
_DURATION = re.compile(rf"([-+]?)(?:({_NUMBER})|(?:{_TERM.pattern})+)", re.ASCII)
_MOST_CHARACTERS = 64
# Longer than any server runs, and short enough to be written as a date.
_FOR_EVER_S = 100 * 365 * 24 * 3600


def keep_alive_s(body: Json) -> float | None:
    """Seconds, or a duration of Go's such as 1h30m. A negative one is for ever.

    None for what is neither: the request is served all the same.
    """
    match body.get("keep_alive"):
        case bool():
            return None
        case int(seconds) | float(seconds):
            pass
        case str(text) if len(text) <= _MOST_CHARACTERS and (found := _DURATION.fullmatch(text)):
            terms = (float(number) * _UNITS_S[unit] for number, unit in _TERM.findall(text))
            seconds = float(found[2]) if found[2] else sum(terms)
            seconds = -seconds if found[1] == "-" else seconds
        case _:
            return None
    return seconds if 0 <= seconds < _FOR_EVER_S else math.inf


async def unload(core: ServingCore, asked_for: str, role: Role = TEXT) -> str:
    """Returns its name. One that is busy leaves when its requests have ended."""
    if not (resident := await core.models.resident_for(asked_for, role)):
        return asked_for
    resident.keep_alive_s = 0
    await core.models.pool.unload_expired()
    return resident.config.name


def honour_keep_alive(body: Json, lease: Lease) -> None:
    """As in Ollama, it holds until another request gives one, or the model is unloaded."""
    if (seconds := keep_alive_s(body)) is not None:
        lease.resident.keep_alive_s = seconds
