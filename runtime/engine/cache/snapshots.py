"""Copies of the cache that an administrator keeps in RAM, and brings back."""

from collections.abc import Collection

from runtime.engine.cache.kv_cache import Cache
from runtime.engine.cache.slots import SavedSlot, Slot, cells_used
from runtime.native.context import Context
from runtime.protocol import SNAPSHOTS, CacheSize, Failed, RequestEvent, Snapshot, Snapshots


class SavedStates:
    def __init__(self, cache: Cache, context: Context) -> None:
        self._cache = cache
        self._context = context
        self._kept: dict[int, SavedSlot] = {}

    def obey(self, request_id: int, order: Snapshot, idle: Collection[Slot]) -> RequestEvent:
        if order.action == "clear":
            self._kept.clear()
        elif order.action == "save":
            if not self._latest.tokens:
                return Failed(request_id, "The cache holds no text to save.", "Ask for a reply.")
            if not self._save(order):
                size = f"{self._cache.copier.whole_bytes(self._latest) / (1 << 20):.1f} MiB"
                cause = f"The state takes {size}, and the loaded models leave no RAM for it."
                return Failed(request_id, cause, "Clear the saved states, or close other programs.")
        elif order.action == "load":
            if not (saved := self._kept.get(order.number)):
                return Failed(request_id, f"Slot {order.number} is empty.", "Save to it first.")
            busy = cells_used(slot for slot in self._cache.slots if slot not in idle)
            if not idle or busy + len(saved.tokens) > self._cache.capacity:
                return Failed(request_id, "Running requests fill the cache.", "Try again.")
            self._cache.release(self._cache.resume(saved, idle))
        latest, kept = self._latest, map(self._kept.get, range(SNAPSHOTS))
        return Snapshots(
            request_id,
            CacheSize(len(latest.tokens), self._context.state_bytes(latest.sequence)),
            tuple(
                CacheSize(len(x.tokens), sum(len(span.state) for span in x.spans))
                if x
                else CacheSize()
                for x in kept
            ),
        )

    def _save(self, order: Snapshot) -> bool:
        """What the slot held is kept if the new state does not fit, even in its place."""
        old = self._kept.get(order.number)
        beyond = order.spare_ram_bytes + (old.size_bytes if old else 0)
        if saved := self._cache.copier.pinned(self._latest, beyond):
            self._kept[order.number] = saved
        return bool(saved)

    @property
    def _latest(self) -> Slot:
        return max(self._cache.slots, key=lambda slot: slot.last_used)
