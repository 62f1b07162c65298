"""Chooses a context where the user set none: the largest that costs no speed to speak of."""

from bisect import bisect_left
from collections.abc import Callable
from typing import Protocol

from launcher.planning.placement import Placement
from launcher.planning.weights import Weights

_STEP_TOKENS = 1024
# Experts fill any GPU, so without some give, such a model would never get more than the least
# context. Those in RAM set its speed, and this share more of them may go there.
_EXPERT_ALLOWANCE = 0.1


class Place(Protocol):
    def __call__(self, context: int, expert_limit_bytes: float = ...) -> Placement: ...


def choose_context(
    least: int,
    most: int,
    place: Place,
    weights: Weights,
    overdraws: Callable[[Placement, int], bool],
) -> tuple[int, Placement]:
    def moved_to_gpus(placement: Placement) -> int:
        return sum(weights.pieces[x] for x, card in placement.moved.items() if card is not None)

    baseline = place(least)
    if least == most:
        return least, baseline
    if baseline.experts_apart:
        in_ram = sum(weights.experts.values()) - moved_to_gpus(baseline)
        baseline = place(least, moved_to_gpus(baseline) - in_ram * _EXPERT_ALLOWANCE)

    def loses(placement: Placement) -> bool:
        return (
            placement.layers < baseline.layers
            or placement.experts_apart > baseline.experts_apart
            or moved_to_gpus(placement) < moved_to_gpus(baseline)
        )

    def too_costly(context: int) -> bool:
        placement = place(context)
        return loses(placement) or overdraws(placement, context)

    contexts = [*range(least, most, _STEP_TOKENS), most]
    index = bisect_left(contexts, True, lo=1, key=too_costly) - 1
    context = contexts[index]
    if baseline.experts_apart and context < most and loses(place(contexts[index + 1])):
        # An expert in the gap before the context's next step would be given up again as soon as
        # there is a little more memory.
        return context, place(context, moved_to_gpus(baseline))
    return context, place(context)
