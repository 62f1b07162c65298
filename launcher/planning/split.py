"""The engine's own rule for turning tensor_split into layer counts."""

import struct
from bisect import bisect_right
from collections.abc import Sequence
from itertools import accumulate


def counts_by_shares(shares: Sequence[float], layers: int) -> list[int]:
    """In float32 like the engine, because a boundary can fall exactly on a layer."""
    sums = list(accumulate(map(_float32, shares), lambda a, b: _float32(a + b)))
    bounds = [_float32(each / sums[-1]) for each in sums]
    counts = [0] * len(shares)
    for index in range(layers):
        counts[bisect_right(bounds, _float32(index / layers))] += 1
    return counts


def _float32(number: float) -> float:
    return float(struct.unpack("f", struct.pack("f", number))[0])
