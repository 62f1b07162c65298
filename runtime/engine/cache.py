"""What each sequence of the KV cache holds, and how much of it a new prompt can reuse."""

import itertools
from array import array
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

import numpy as np

from runtime.engine.image_tokens import outside_images, positions_taken
from runtime.native.context import Context


@dataclass(eq=False)
class Slot:
    sequence: int
    tokens: "array[int]" = field(default_factory=lambda: array("i"))
    last_used: int = 0
    # How many leading cells this slot has in common with others.
    shared: dict["Slot", int] = field(default_factory=dict)
    # The next token's. It falls behind their count where an image has more cells than positions.
    position: int = 0

    def extend(self, tokens: "array[int]") -> None:
        self.tokens.extend(tokens)
        self.position += positions_taken(tokens)


@dataclass(frozen=True)
class SavedSlot:
    tokens: "array[int]"
    state: bytearray


def common_prefix(first: "array[int]", second: "array[int]") -> int:
    length = min(len(first), len(second))
    if not length:
        return 0
    differs = np.frombuffer(first, np.intc, length) != np.frombuffer(second, np.intc, length)
    return int(differs.argmax()) if differs.any() else length


def cells_used(slots: Iterable[Slot]) -> int:
    """Shared cells count once."""
    counted: set[Slot] = set()
    cells = 0
    for slot in slots:
        shared = (length for other, length in slot.shared.items() if other in counted)
        cells += len(slot.tokens) - max(shared, default=0)
        counted.add(slot)
    return cells


class Cache:
    def __init__(self, context: Context, sequences: int, reuse_prefix: bool) -> None:
        self._context = context
        self._reuse_prefix = reuse_prefix
        self._clock = itertools.count(1)
        self.slots = [Slot(sequence) for sequence in range(sequences)]
        self.capacity = context.cache_cells
        # A sliding window cannot recycle shared cells, and recurrent state has no prefix to share.
        self.can_share = (
            reuse_prefix and not context.window_tokens and not context.has_recurrent_state
        )

    @property
    def free_cells(self) -> int:
        return self.capacity - cells_used(self.slots)

    def reusable(self, slot: Slot, tokens: "array[int]") -> int:
        return self._keepable(slot, tokens) if self._reuse_prefix else 0

    def rewind(self, slot: Slot, tokens: "array[int]") -> None:
        self._truncate(slot, self._keepable(slot, tokens))

    def _keepable(self, slot: Slot, tokens: "array[int]") -> int:
        """The last token is always read again, because its logits are needed."""
        length = min(common_prefix(slot.tokens, tokens), len(tokens) - 1)
        length = outside_images(tokens, outside_images(slot.tokens, length))
        if self._context.has_recurrent_state and length < len(slot.tokens):
            return 0
        if window := self._context.window_tokens:
            oldest_needed = max(0, positions_taken(tokens[:length]) - window + 1)
            if self._context.oldest_position(slot.sequence) > oldest_needed:
                return 0
        return length

    def claim(self, tokens: "array[int]", idle: Collection[Slot]) -> Slot:
        """An idle slot that holds as much of `tokens` as any does, at the least loss to others."""
        reuse = {
            slot: self.reusable(slot, tokens) for slot in (self.slots if self.can_share else idle)
        }
        source = max(reuse, key=lambda slot: (reuse[slot], slot in idle, -len(slot.tokens)))
        length = reuse[source]
        spare = _least_valuable(idle)
        lost = len(source.tokens) - length
        # Keep the rest of the source if that costs nothing, or if it is mostly another text.
        spare_is_better = lost > 0 and (lost > length or (self.can_share and not spare.tokens))
        if source is spare or (source in idle and not spare_is_better):
            self._truncate(source, length)
            return source
        self.clear(spare)
        if self.can_share and length:
            self._share(source, spare, length)
        return spare

    def release(self, slot: Slot) -> None:
        slot.last_used = next(self._clock)
        if not self._reuse_prefix:
            self.clear(slot)

    def evict_one(self, idle: Iterable[Slot]) -> bool:
        holding = [slot for slot in idle if slot.tokens]
        if holding:
            self.clear(_least_valuable(holding))
        return bool(holding)

    def save(self, slot: Slot) -> SavedSlot:
        return SavedSlot(slot.tokens[:], self._context.save(slot.sequence))

    def park(self, slot: Slot) -> SavedSlot:
        saved = self.save(slot)
        self.clear(slot)
        return saved

    def resume(self, saved: SavedSlot, idle: Collection[Slot]) -> Slot:
        """If the state cannot be restored, the slot is empty and its tokens are read again."""
        slot = _least_valuable(idle)
        self.clear(slot)
        while self.free_cells < len(saved.tokens) and self.evict_one(idle):
            pass
        if saved.tokens and self._context.restore(slot.sequence, saved.state):
            slot.extend(saved.tokens)
        else:
            self.clear(slot)
        return slot

    def clear(self, slot: Slot) -> None:
        self._truncate(slot, 0)

    def _truncate(self, slot: Slot, length: int) -> None:
        if length and length == len(slot.tokens):
            return
        slot.position = positions_taken(slot.tokens[:length])
        if not self._context.truncate(slot.sequence, slot.position):
            length = slot.position = 0
            self._context.truncate(slot.sequence, 0)
        del slot.tokens[length:]
        for other, shared in slot.shared.items():
            slot.shared[other] = other.shared[slot] = min(shared, length)

    def _share(self, source: Slot, target: Slot, length: int) -> None:
        target.extend(source.tokens[:length])
        self._context.share(source.sequence, target.sequence, target.position)
        for other, shared in [*source.shared.items(), (source, length)]:
            if other is not target:
                target.shared[other] = other.shared[target] = min(shared, length)


def _least_valuable(slots: Iterable[Slot]) -> Slot:
    return min(slots, key=lambda slot: (bool(slot.tokens), slot.last_used))
