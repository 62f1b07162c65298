"""Where to keep a state that cannot be wound back, so that a later prompt can start from there."""

from array import array
from collections.abc import Collection, Sequence

from runtime.engine.cache.slots import Checkpoint, Slot
from runtime.engine.image_tokens import outside_images

# Templates write the reply's opening otherwise once the reply has been given.
_OPENING_TOKENS = 8
# People edit the last paragraph of a story, and clients move their note near its end.
_PARAGRAPH_TOKENS = 256
# Each costs a pass over the weights, which fewer tokens than these would not repay.
_LEAST_GAP_TOKENS = 32
_MOST_FOR_A_SLOT = 8


def checkpoint_places(
    prompt: "array[int]", memory_tokens: int, turn_ends: Collection[int]
) -> list[int]:
    """After the system prompt or memory, before the last turn, and before the reply."""
    ends = [at + 1 for at, token in enumerate(prompt) if token in turn_ends]
    last_turn = ends[-2] if len(ends) > 1 else len(prompt) - _PARAGRAPH_TOKENS
    wanted = (memory_tokens or next(iter(ends), 0), last_turn, len(prompt) - _OPENING_TOKENS)
    places = [0]
    for place in sorted(outside_images(prompt, x) for x in wanted if 0 < x < len(prompt)):
        if place - places[-1] >= _LEAST_GAP_TOKENS:
            places.append(place)
    return places[1:]


def latest_within(checkpoints: Sequence[Checkpoint], length: int) -> Checkpoint | None:
    return next((each for each in reversed(checkpoints) if each.length <= length), None)


def thin_out(slots: Sequence[Slot], limit_bytes: int) -> None:
    """A slot's first and last are worth the most: its system prompt, and its next turn."""

    def drop_one(slot: Slot) -> None:
        del slot.checkpoints[1 if len(slot.checkpoints) > 2 else 0]

    for slot in slots:
        while len(slot.checkpoints) > _MOST_FOR_A_SLOT:
            drop_one(slot)
    while sum(len(each.state) for slot in slots for each in slot.checkpoints) > limit_bytes:
        drop_one(max(slots, key=lambda slot: (len(slot.checkpoints), -slot.last_used)))
