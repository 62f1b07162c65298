"""Keeps the place of conversations that have left the cache: in RAM, and long ones on disk."""

from array import array
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from weakref import WeakSet

from runtime.engine.cache.disk_store import DiskStore
from runtime.engine.cache.slots import SavedSlot, Span, common_prefix, supersedes

# Fewer are read about as fast as they are copied out and in.
LEAST_TOKENS = 128


@dataclass(frozen=True)
class Offer:
    tokens: "array[int]"
    checkpoint_lengths: Sequence[int]
    # None if it has turned out to be damaged.
    fetch: Callable[[], SavedSlot | None]


class Store:
    def __init__(self, ram_bytes: int, disk: DiskStore | None) -> None:
        self.budget_bytes = ram_bytes
        # Parked requests and saved states. Their owners hold them, and none is dropped for room.
        self._pinned: WeakSet[SavedSlot] = WeakSet()
        self._disk = disk
        # The least recently used first.
        self._in_ram: list[SavedSlot] = []

    @property
    def ram_bytes(self) -> int:
        """For conversations: what pinned copies leave."""
        return max(0, self.budget_bytes - sum(saved.size_bytes for saved in self._pinned))

    def pin(
        self, size_bytes: int, copy: Callable[[], SavedSlot], beyond_bytes: int
    ) -> SavedSlot | None:
        """It counts for as long as it is referred to. None if even an empty store lacks room."""
        if size_bytes > self.ram_bytes + beyond_bytes:
            return None
        self._shrink_to(self.ram_bytes - size_bytes)
        self._pinned.add(saved := copy())
        return saved

    def offers(self) -> Iterator[Offer]:
        for saved in reversed(self._in_ram):
            lengths = [each.length for each in saved.checkpoints]
            yield Offer(saved.tokens, lengths, partial(self._used, saved))
        if self._disk:
            for entry in self._disk.entries():
                yield Offer(entry.tokens, entry.checkpoint_lengths, partial(self._disk.read, entry))

    def spans_of(self, tokens: "array[int]") -> list[Span]:
        """Those in RAM that cover the most of its beginning."""
        lengths = {saved: common_prefix(saved.tokens, tokens) for saved in self._in_ram}
        best = max(lengths, key=lambda saved: lengths[saved], default=None)
        return [span for span in best.spans if span.end <= lengths[best]] if best else []

    def make_room(self, tokens: "array[int]", size_bytes: int) -> bool:
        """Before the copy is made, so that RAM never holds more than the plan has counted."""
        if size_bytes > self.ram_bytes:
            return False
        self._in_ram = [x for x in self._in_ram if not supersedes(tokens, x.tokens)]
        self._shrink_to(self.ram_bytes - size_bytes)
        return True

    def add(self, saved: SavedSlot) -> None:
        self._in_ram.append(saved)

    def write_out(self, thoroughly: bool) -> None:
        if self._disk:
            for saved in reversed(self._in_ram):
                self._disk.write(saved, thoroughly)

    def finish_writing(self) -> None:
        if self._disk:
            self._disk.wait()

    def _shrink_to(self, most_bytes: int) -> None:
        while self._in_ram and sum(saved.size_bytes for saved in self._in_ram) > most_bytes:
            del self._in_ram[0]

    def _used(self, saved: SavedSlot) -> SavedSlot:
        self._in_ram.remove(saved)
        self._in_ram.append(saved)
        return saved
