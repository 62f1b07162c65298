"""Where a model's layers and single matrices go, and the GPUs that are there to take them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from launcher.planning.weights import Piece


@dataclass(frozen=True)
class Placement:
    """The engine offloads the last layers, and gives each GPU in turn an unbroken run of them."""

    # GPUs are known by their index.
    counts: tuple[int, ...]
    # The GPUs that the engine is given. One may hold pieces alone.
    cards: tuple[int, ...]
    all_layers: bool = False
    experts_apart: bool = False
    # Pieces that leave their layer: for a GPU, or for RAM (None).
    moved: Mapping[Piece, int | None] = field(default_factory=dict)

    @property
    def layers(self) -> int:
        return sum(self.counts)

    def with_cards(self, cards: Iterable[int]) -> "Placement":
        return replace(self, cards=tuple(sorted({*self.cards, *cards})))


@dataclass(frozen=True)
class Rig:
    # What weights, cache and compute may take on each GPU, less what the user's rules put there.
    budgets: Sequence[int]
    # The GPUs that may take layers, the fastest first.
    ranking: Sequence[int]
    # GPUs that the engine gets in any case.
    required: frozenset[int]
    # The user's tensor_split, if any.
    shares: Sequence[float]
    # A GPU's compute buffer in a placement, whose counts are not read.
    compute_bytes: Callable[[int, Placement], int]

    def room(self, card: int, placement: Placement) -> int:
        return self.budgets[card] - self.compute_bytes(card, placement)
