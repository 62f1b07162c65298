"""What each sequence of the KV cache holds, and how much of it a new prompt can reuse."""

import itertools
from array import array
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import TypeVar

from runtime.engine.cache.checkpoints import latest_within, thin_out
from runtime.engine.cache.conversation_file import Entry
from runtime.engine.cache.copying import Copier
from runtime.engine.cache.moved_runs import REREAD_TOKENS, Move, find_move, kept_by_moving
from runtime.engine.cache.provenance import Owner, Provenance
from runtime.engine.cache.shifting import Shift, find_shift
from runtime.engine.cache.slots import (
    Checkpoint,
    SavedSlot,
    Slot,
    allowed_prefix,
    cells_used,
    common_prefix,
    supersedes,
    usable_prefix,
)
from runtime.engine.cache.store import Offer, Store
from runtime.engine.cache.waiting_runs import WaitingRuns
from runtime.engine.image_tokens import positions_taken
from runtime.native.batch import Chunk
from runtime.native.context import Context
from runtime.protocol import LoadSpec

# Of the RAM for saved conversations, in a model that has any.
_CHECKPOINT_SHARE = 0.5
# Copying a state in must save at least this much reading, and this share of what it copies.
_WORTH_FETCHING_TOKENS = 32
_WORTH_FETCHING_SHARE = 0.02

OfferT = TypeVar("OfferT", Offer, Entry)


def can_shift(context: Context, spec: LoadSpec) -> bool:
    return spec.reuse_prefix and spec.shift_context and context.is_plain and context.can_shift


class Cache:
    def __init__(self, context: Context, spec: LoadSpec, store: Store) -> None:
        self._context = context
        self._reuse_prefix = spec.reuse_prefix
        self._store = store
        self._clock = itertools.count(1)
        self.slots = [Slot(sequence) for sequence in range(spec.sequences)]
        self.capacity = context.cache_cells
        self.copier = Copier(context, spec, store)
        # A sliding window cannot recycle shared cells, and recurrent state has no prefix to share.
        self.can_share = spec.reuse_prefix and context.is_plain
        self._can_shift = can_shift(context, spec)
        self._least_moved_tokens = spec.least_moved_tokens if self._can_shift else 0
        self.waiting = WaitingRuns(context)
        share = _CHECKPOINT_SHARE if spec.reuse_prefix and not context.is_plain else 0
        self._checkpoint_bytes = int(store.ram_bytes * share)
        store.budget_bytes -= self._checkpoint_bytes

    @property
    def free_cells(self) -> int:
        return self.capacity - cells_used(self.slots) - self.waiting.cells

    @property
    def takes_checkpoints(self) -> bool:
        return self._checkpoint_bytes > 0

    def reusable(self, slot: Slot, tokens: "array[int]", owner: Owner) -> int:
        if not self._reuse_prefix:
            return 0
        return self._reachable(slot, allowed_prefix(slot.tokens, slot.provenance, tokens, owner))

    def held_for(self, tokens: "array[int]", owner: Owner) -> int:
        """How much of them the owner's texts in the cache or in RAM begin with, usable or not."""
        held: list[Slot | Offer] = [*self.slots, *self._store.offers()]
        own = (x.tokens for x in held if x.provenance.owner == owner)
        return max((common_prefix(each, tokens) for each in own), default=0)

    def worth_reading(
        self, tokens: "array[int]", owner: Owner, idle: Collection[Slot], entries: Sequence[Entry]
    ) -> Entry | None:
        """The file that holds more of `tokens` than can be had without the disk."""
        if not entries:
            return None
        lengths = [
            *self._reuse(tokens, owner, idle).values(),
            *(shift.end for shift in self._shifts(tokens, owner, idle).values()),
        ]
        lengths += [x.kept_tokens for x in self._moves(tokens, owner, idle, max(lengths)).values()]
        if offer := self._best_offer(self._offers(idle), tokens, owner, max(lengths), idle):
            lengths.append(self._offered_length(offer, tokens, owner, max(lengths)))
        return self._best_offer(entries, tokens, owner, max(lengths), idle)

    def rewind(self, slot: Slot, tokens: "array[int]") -> None:
        self._truncate(slot, self._reachable(slot, usable_prefix(slot.tokens, tokens)))

    def take_back(self, slot: Slot, count: int) -> None:
        """Tokens of the last batch, which were drafted in vain."""
        if self._context.truncate(slot.sequence, slot.position - count):
            slot.position -= count
            del slot.tokens[len(slot.tokens) - count :]
        else:
            self._truncate(slot, self._reachable(slot, len(slot.tokens) - count))

    def checkpoint(self, slot: Slot) -> None:
        if self._context.state_bytes(slot.sequence, partial=True) <= self._checkpoint_bytes:
            state = self._context.save(slot.sequence, partial=True)
            slot.checkpoints.append(Checkpoint(len(slot.tokens), state))
            thin_out(self.slots, self._checkpoint_bytes)

    def claim(
        self,
        tokens: "array[int]",
        owner: Owner,
        idle: Collection[Slot],
        from_disk: SavedSlot | None = None,
    ) -> Slot:
        """An idle slot with as much of `tokens` as can be had, at the least loss to others."""
        offers = [*self._offers(idle)]
        if from_disk:
            offers.append(Offer.of(from_disk, lambda: from_disk))
        slot = self._prepared_slot(tokens, owner, idle, offers)
        slot.provenance = replace(slot.provenance, owner=owner, prompt_length=len(tokens))
        return slot

    def claim_empty(self, tokens: "array[int]", owner: Owner, idle: Collection[Slot]) -> Slot:
        slot = _least_valuable(idle)
        self._evict(slot)
        slot.provenance = Provenance(owner, len(tokens))
        return slot

    def _prepared_slot(
        self, tokens: "array[int]", owner: Owner, idle: Collection[Slot], offers: Sequence[Offer]
    ) -> Slot:
        reuse = self._reuse(tokens, owner, idle)
        source = max(reuse, key=lambda slot: (reuse[slot], slot in idle, -len(slot.tokens)))
        length = reuse[source]
        shifts = self._shifts(tokens, owner, idle)
        shifted = max(shifts, key=lambda slot: shifts[slot].end, default=None)
        to_beat = max(length, shifts[shifted].end if shifted else 0)
        moves = self._moves(tokens, owner, idle, to_beat + _WORTH_FETCHING_TOKENS)
        moved = max(moves, key=lambda slot: moves[slot].kept_tokens, default=None)
        to_beat = moves[moved].kept_tokens if moved else to_beat
        if offer := self._best_offer(offers, tokens, owner, to_beat, idle):
            slot = self.resume(offer.fetch(), idle)
            length = self.reusable(slot, tokens, owner)
            if self._can_shift and self._offered_length(offer, tokens, owner, 0) > length:
                # Now that it is in the cache, its text can be moved.
                return self._prepared_slot(tokens, owner, idle, ())
            self._truncate(slot, length)
            slot.stored_length = len(slot.tokens)
            return slot
        if moved:
            self._move(moved, moves[moved], tokens)
            return moved
        if shifted and shifts[shifted].end > length + _WORTH_FETCHING_TOKENS:
            self._shift(shifted, shifts[shifted], tokens)
            return shifted
        spare = _least_valuable(idle)
        lost = len(source.tokens) - length
        # Keep the rest of the source if that costs nothing, or if it is mostly another text.
        is_other_text = lost > length and (self.can_share or length < _WORTH_FETCHING_TOKENS)
        spare_is_better = lost > 0 and (is_other_text or (self.can_share and not spare.tokens))
        if source is spare or (source in idle and not spare_is_better):
            if source.provenance.owner.salt != owner.salt or not supersedes(tokens, source.tokens):
                self.copier.keep(source)
            self._truncate(source, length)
            return source
        self._evict(spare)
        if self.can_share and length:
            self._share(source, spare, length)
        return spare

    def release(self, slot: Slot) -> None:
        slot.last_used = next(self._clock)
        self.waiting.drop(slot)
        if not self._reuse_prefix:
            self.clear(slot)

    def evict_one(self, idle: Iterable[Slot]) -> bool:
        holding = [slot for slot in idle if slot.tokens]
        if holding:
            self._evict(_least_valuable(holding))
        return bool(holding)

    def park(self, slot: Slot) -> SavedSlot:
        """With no RAM for its state, the copy is empty and the tokens are read again."""
        saved = self.copier.pinned(slot) or SavedSlot(array("i"), (), slot.provenance)
        self.clear(slot)
        return saved

    def resume(self, saved: SavedSlot, idle: Collection[Slot]) -> Slot:
        """If the state cannot be restored, the slot is empty and its tokens are read again."""
        slot = _least_valuable(idle)
        self._evict(slot)
        while self.free_cells < len(saved.tokens) and self.evict_one(idle):
            pass
        slot.provenance = saved.provenance
        if self.copier.restore(slot.sequence, saved):
            slot.extend(saved.tokens)
            slot.checkpoints = list(saved.checkpoints)
        else:
            self.clear(slot)
        return slot

    def clear(self, slot: Slot) -> None:
        self._truncate(slot, 0)

    def _evict(self, slot: Slot) -> None:
        self.copier.keep(slot)
        self.clear(slot)

    def _can_cut(self, slot: Slot, length: int) -> bool:
        if self._context.has_recurrent_state and length < len(slot.tokens):
            return False
        if window := self._context.window_tokens:
            oldest_needed = max(0, positions_taken(slot.tokens[:length]) - window + 1)
            return self._context.oldest_position(slot.sequence) <= oldest_needed
        return True

    def _reachable(self, slot: Slot, length: int) -> int:
        if self._can_cut(slot, length):
            return length
        checkpoint = latest_within(slot.checkpoints, length)
        return checkpoint.length if checkpoint else 0

    def _reuse(self, tokens: "array[int]", owner: Owner, idle: Collection[Slot]) -> dict[Slot, int]:
        return {
            x: self.reusable(x, tokens, owner) for x in (self.slots if self.can_share else idle)
        }

    def _offers(self, idle: Collection[Slot]) -> list[Offer]:
        """The store's; and copies of running requests, where cells cannot be shared."""
        running = [] if self.can_share else [slot for slot in self.slots if slot not in idle]
        copies = (Offer.of(slot, partial(self.copier.whole, slot)) for slot in running)
        return [*self._store.offers(), *copies] if self._reuse_prefix else []

    def _best_offer(
        self,
        offers: Sequence[OfferT],
        tokens: "array[int]",
        owner: Owner,
        to_beat: int,
        idle: Collection[Slot],
    ) -> OfferT | None:
        room = (
            self.capacity - cells_used(x for x in self.slots if x not in idle) - self.waiting.cells
        )
        best, best_gain = None, 0
        for offer in (x for x in offers if len(x.tokens) <= room):
            gain = self._offered_length(offer, tokens, owner, to_beat) - to_beat
            least = max(_WORTH_FETCHING_TOKENS, len(offer.tokens) * _WORTH_FETCHING_SHARE)
            if gain >= least and gain > best_gain:
                best, best_gain = offer, gain
        return best

    def _offered_length(
        self, offer: Offer | Entry, tokens: "array[int]", owner: Owner, to_beat: int
    ) -> int:
        length = allowed_prefix(offer.tokens, offer.provenance, tokens, owner)
        if self._can_shift and offer.provenance.owner == owner:
            may_gain = len(tokens) - REREAD_TOKENS > max(length, to_beat)
            least_tokens = self._least_moved_tokens if may_gain else 0
            kept = kept_by_moving(offer.tokens, offer.provenance, tokens, least_tokens)
            return kept if kept > length + _WORTH_FETCHING_TOKENS else length
        if self._context.is_plain or length == len(offer.tokens):
            return length
        return max((each for each in offer.checkpoint_lengths if each <= length), default=0)

    def _shifts(
        self, tokens: "array[int]", owner: Owner, idle: Collection[Slot]
    ) -> dict[Slot, Shift]:
        own = (slot for slot in idle if self._can_shift and slot.provenance.owner == owner)
        return {slot: shift for slot in own if (shift := self._possible_shift(slot, tokens, idle))}

    def _possible_shift(
        self, slot: Slot, tokens: "array[int]", idle: Collection[Slot]
    ) -> Shift | None:
        shift = find_shift(slot.tokens, tokens)
        return shift if shift and self._may_move(slot, shift, tokens, idle) else None

    def _may_move(
        self, slot: Slot, last: Shift, tokens: "array[int]", idle: Collection[Slot]
    ) -> bool:
        # A cell has one position, for all the sequences that it is part of.
        in_use = any(n > last.head and other not in idle for other, n in slot.shared.items())
        matched, later = last.source + last.run, tokens[last.end :]
        return not in_use and slot.provenance.is_carried_on(slot.tokens, matched, later)

    def _moves(
        self, tokens: "array[int]", owner: Owner, idle: Collection[Slot], to_beat: int
    ) -> dict[Slot, Move]:
        if not self._least_moved_tokens or len(tokens) - REREAD_TOKENS <= to_beat:
            return {}
        own = (slot for slot in idle if slot.provenance.owner == owner)
        found = {x: find_move(x.tokens, tokens, self._least_moved_tokens) for x in own}
        return {
            slot: move
            for slot, move in found.items()
            if move and move.kept_tokens > to_beat and self._may_move(slot, move.last, tokens, idle)
        }

    def _move(self, slot: Slot, move: Move, tokens: "array[int]") -> None:
        self._unshare(slot, move.last.head)
        shifted_to = move.last.applied_to(slot.provenance).shifted_to
        self.waiting.take_from(slot, move.runs, tokens, shifted_to)
        self._cut(slot, move.last.head)
        self.waiting.give_due(slot)

    def _unshare(self, slot: Slot, head: int) -> None:
        for other, length in list(slot.shared.items()):
            if length > head:
                is_own = other.provenance.owner == slot.provenance.owner
                if not (is_own and supersedes(slot.tokens, other.tokens)):
                    self.copier.keep(other)
                self._truncate(other, head)

    def _shift(self, slot: Slot, shift: Shift, tokens: "array[int]") -> None:
        self._unshare(slot, shift.head)
        # The run waits there while the tokens before it are read.
        aside = self._context.spare_sequence
        start = positions_taken(slot.tokens[: shift.source])
        self._context.share(slot.sequence, aside, start + shift.run, start)
        self._truncate(slot, shift.head)
        bridge = tokens[shift.head : shift.target]
        if not bridge or self._context.read([Chunk(slot.sequence, slot.position, bridge, False)]):
            slot.extend(bridge)
            self._context.shift(aside, slot.position - start)
            self._context.share(aside, slot.sequence, slot.position + shift.run)
            slot.extend(tokens[shift.target : shift.end])
            slot.provenance = shift.applied_to(slot.provenance)
        self._context.truncate(aside, 0)

    def _truncate(self, slot: Slot, length: int) -> None:
        self.waiting.drop(slot)
        self._cut(slot, length)

    def _cut(self, slot: Slot, length: int) -> None:
        """`length` is one that the slot can reach."""
        if length and length == len(slot.tokens):
            return
        slot.position = positions_taken(slot.tokens[:length])
        checkpoint = latest_within(slot.checkpoints, length)
        is_ready = (
            not checkpoint
            or self._can_cut(slot, length)
            or self._context.restore(slot.sequence, checkpoint.state, partial=True)
        )
        if not (is_ready and self._context.truncate(slot.sequence, slot.position)):
            length = slot.position = 0
            self._context.truncate(slot.sequence, 0)
        del slot.tokens[length:]
        slot.provenance = slot.provenance.cut_to(length)
        slot.checkpoints = [each for each in slot.checkpoints if each.length <= length]
        slot.stored_length = min(slot.stored_length, length)
        for other, shared in slot.shared.items():
            slot.shared[other] = other.shared[slot] = min(shared, length)

    def _share(self, source: Slot, target: Slot, length: int) -> None:
        target.extend(source.tokens[:length])
        target.provenance = source.provenance.cut_to(length)
        self._context.share(source.sequence, target.sequence, target.position)
        for other, shared in [*source.shared.items(), (source, length)]:
            if other is not target:
                target.shared[other] = other.shared[target] = min(shared, length)


def _least_valuable(slots: Iterable[Slot]) -> Slot:
    return min(slots, key=lambda slot: (bool(slot.tokens), slot.last_used))
