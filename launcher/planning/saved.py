"""The RAM for saved conversations. It is what a plan leaves over, so it never costs a layer."""

import math
from collections.abc import Sequence

from launcher.planning.inputs import PlanInputs
from launcher.planning.verdict import ASSUMED_RAM, DevicePlan
from launcher.settings.options.reuse import RAM_CACHE
from launcher.settings.options.text import NO_PREFIX_REUSE
from launcher.units import MIB, size_text
from runtime.protocol import CPU

_FULL_CACHES = 2
_SHARE_OF_SPARE = 0.25
_MOST_BYTES = 8192 * MIB


def saved_ram_bytes(inputs: PlanInputs, devices: Sequence[DevicePlan], notices: list[str]) -> int:
    settings, ram = inputs.settings, devices[-1]
    if settings[NO_PREFIX_REUSE]:
        return 0
    spare = math.inf if ram.description == ASSUMED_RAM else ram.spare_bytes - ram.reserve_bytes
    spare = max(0, min(spare, inputs.ceilings.get(CPU, math.inf) - ram.use.total_bytes))
    if (asked := settings[RAM_CACHE] * MIB) < 0:
        cache = sum(device.use.cache_bytes for device in devices)
        return int(min(_FULL_CACHES * cache, spare * _SHARE_OF_SPARE, _MOST_BYTES))
    if asked > spare:
        notices.append(
            f"ramcache asks for {size_text(asked)}, but the model leaves only "
            f"{size_text(int(spare))} of RAM for it."
        )
    return int(min(asked, spare))
