"""The RAM for saved conversations. It is what a plan leaves over, so it never costs a layer."""

import math
from collections.abc import Mapping, Sequence

from launcher.planning.options import PromptCacheOptions
from launcher.planning.verdict import ASSUMED_RAM, DevicePlan
from launcher.units import MIB, size_text
from runtime.protocol import CPU

_FULL_CACHES = 2
_SHARE_OF_SPARE = 0.25
_MOST_BYTES = 8192 * MIB


def saved_ram_bytes(
    options: PromptCacheOptions,
    devices: Sequence[DevicePlan],
    ceilings: Mapping[str, int],
    notices: list[str],
) -> int:
    ram = devices[-1]
    if not options.reuse_prefix:
        return 0
    spare = math.inf if ram.description == ASSUMED_RAM else ram.spare_bytes - ram.reserve_bytes
    spare = max(0, min(spare, ceilings.get(CPU, math.inf) - ram.use.total_bytes))
    if (asked := options.ram_bytes) is None:
        cache = sum(device.use.cache_bytes for device in devices)
        return int(min(_FULL_CACHES * cache, spare * _SHARE_OF_SPARE, _MOST_BYTES))
    if asked > spare:
        notices.append(
            f"ramcache asks for {size_text(asked)}, but the model leaves only "
            f"{size_text(int(spare))} of RAM for it."
        )
    return int(min(asked, spare))
