"""Finds the fastest placement that fits."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, combinations

from launcher.planning.placement import Placement, Rig
from launcher.planning.split import counts_by_shares
from launcher.planning.weights import Piece, Weights
from launcher.units import MIB

# A smaller matrix saves less time than its trip to the GPU takes.
_LEAST_PIECE_BYTES = 4 * MIB
_MOST_PIECES = 7


class Placer:
    def __init__(self, rig: Rig, weights: Weights, attached_bytes: Sequence[int]) -> None:
        """`attached_bytes` is what goes wherever a layer goes: its cache and its LoRA."""
        self._rig = rig
        self._weights = weights
        self._whole = [a + b for a, b in zip(weights.by_layer, attached_bytes, strict=True)]
        self._layer_count = len(self._whole)
        self._nowhere = Placement((0,) * len(rig.budgets), tuple(sorted(rig.required)))

    def automatic(self, may_move_pieces: bool, expert_limit_bytes: float) -> Placement:
        if whole := self.exactly(self._layer_count):
            return whole
        if may_move_pieces and self._weights.experts:
            return self._with_experts_apart(expert_limit_bytes)
        placement = self._most(self._whole, self._nowhere)
        return self._trimmed(
            self._with_parts_of_layers(placement) if may_move_pieces else placement
        )

    def exactly(self, layers: int) -> Placement | None:
        placement = self._exactly(layers, self._whole, self._nowhere)
        return self._trimmed(placement) if placement else None

    def forced(self, layers: int) -> Placement:
        """For layers that do not fit: every GPU is overdrawn in proportion."""
        rig = self._rig
        budgets = [
            (max(budget, 1) if card in rig.ranking else 0)
            for card, budget in enumerate(rig.budgets)
        ]
        aim = replace(self._nowhere, all_layers=layers == self._layer_count)
        return self._by_shares(rig.shares or budgets, layers, aim)

    def _exactly(self, layers: int, sizes: Sequence[int], base: Placement) -> Placement | None:
        aim = replace(base, all_layers=layers == self._layer_count)
        if self._rig.shares:
            options = iter([self._by_shares(self._rig.shares, layers, aim)])
        else:
            options = self._on_the_fewest_cards(layers, sizes, aim)
        return next((x for x in options if x.layers == layers and self._fits(x, sizes)), None)

    def _most(self, sizes: Sequence[int], base: Placement) -> Placement:
        """Short of all layers, which the caller has tried."""
        limit = self._layer_count - 1
        if self._rig.shares:
            options = (self._exactly(layers, sizes, base) for layers in range(limit, 0, -1))
            return next(filter(None, options), self._nowhere)
        cards = self._able_cards(base)
        placement = self._from_the_end(base.with_cards(cards), cards, sizes, limit)
        return placement if placement.layers else self._nowhere

    def _on_the_fewest_cards(
        self, layers: int, sizes: Sequence[int], base: Placement
    ) -> Iterator[Placement]:
        ranking = self._able_cards(base)
        groups = [[card] for card in ranking] + [ranking[:n] for n in range(2, len(ranking) + 1)]
        for group in groups:
            aim = base.with_cards(group)
            yield self._slowest_takes_the_rest(aim, group, sizes, layers)
            yield self._from_the_end(aim, group, sizes, layers)

    def _slowest_takes_the_rest(
        self, aim: Placement, group: Sequence[int], sizes: Sequence[int], layers: int
    ) -> Placement:
        slowest = group[-1]
        after = [card for card in group if card > slowest]
        counts = list(self._from_the_end(aim, after, sizes, layers).counts)
        remaining = sizes[self._layer_count - layers : self._layer_count - sum(counts)]
        for card in sorted(card for card in group if card < slowest):
            counts[card] = _how_many_fit(remaining, self._rig.room(card, aim))
            remaining = remaining[counts[card] :]
        counts[slowest] = len(remaining)
        return replace(aim, counts=tuple(counts))

    def _from_the_end(
        self, aim: Placement, cards: Sequence[int], sizes: Sequence[int], limit: int
    ) -> Placement:
        counts = [0] * len(aim.counts)
        remaining = sizes[::-1][:limit]
        for card in sorted(cards, reverse=True):
            room = self._rig.room(card, aim)
            counts[card] = _how_many_fit(remaining, room)
            remaining = remaining[counts[card] :]
        return replace(aim, counts=tuple(counts))

    def _by_shares(self, shares: Sequence[float], layers: int, aim: Placement) -> Placement:
        counts = counts_by_shares(shares, layers)
        holders = (card for card, count in enumerate(counts) if count)
        return replace(aim.with_cards(holders), counts=tuple(counts))

    def _with_experts_apart(self, limit_bytes: float) -> Placement:
        """Every token needs all of attention but few of the experts, so those go to RAM first."""
        experts = self._weights.experts
        sizes = list(self._whole)
        for (block, _), size in experts.items():
            sizes[block] -= size
        base = replace(self._nowhere, experts_apart=True)
        able_cards = self._able_cards(base)
        base = base.with_cards(able_cards)
        placement = self._exactly(self._layer_count, sizes, base) or self._most(sizes, base)
        if not placement.layers:
            return placement
        moved: dict[Piece, int | None] = dict.fromkeys(experts)
        for card in able_cards if placement.all_layers else ():
            spare = self._spare(card, placement, sizes)
            for piece in sorted(experts, reverse=True):
                if moved[piece] is None and experts[piece] <= min(spare, limit_bytes):
                    moved[piece] = card
                    spare -= experts[piece]
                    limit_bytes -= experts[piece]
        return self._trimmed(replace(placement, moved=moved))

    def _with_parts_of_layers(self, placement: Placement) -> Placement:
        """Each GPU fills what it has left with feed-forward matrices from the next two blocks."""
        moved: dict[Piece, int | None] = {}
        block = self._layer_count - placement.layers - 1
        spares = {card: self._spare(card, placement, self._whole) for card in placement.cards}
        # The emptiest first, since the blocks may run out.
        for card in sorted(spares, key=lambda card: -spares[card]) if placement.layers else ():
            # At most a layer's worth, so that more memory never means fewer weights on the GPU.
            room = min(spares[card], self._weights.by_layer[block])
            if pieces := _fullest(self._movable(block) | self._movable(block - 1), room):
                moved |= dict.fromkeys(pieces, card)
                block = min(pieces)[0] - 1
        return replace(placement, moved=moved)

    def _movable(self, block: int) -> dict[Piece, int]:
        """Attention's matrices would draw attention away from its cache's device.

        The engine would take that for a lack of support, and turn flash attention off everywhere.
        """
        return {
            piece: size
            for piece, size in self._weights.pieces.items()
            if piece[0] == block and piece[1].startswith("ffn_") and size >= _LEAST_PIECE_BYTES
        }

    def _able_cards(self, base: Placement) -> list[int]:
        """Those that can afford a compute buffer, even as the first GPU."""
        rig = self._rig
        return [x for x in rig.ranking if rig.room(x, replace(base, cards=(x,))) > 0]

    def _trimmed(self, placement: Placement) -> Placement:
        """Without idle GPUs, unless that would push their duties onto another."""
        busy = {card for card, count in enumerate(placement.counts) if count}
        busy |= self._rig.required | {card for card in placement.moved.values() if card is not None}
        trimmed = replace(placement, cards=tuple(sorted(busy)))
        room = self._rig.room
        costs_room = any(room(x, trimmed) < room(x, placement) for x in busy)
        return placement if costs_room else trimmed

    def _fits(self, placement: Placement, sizes: Sequence[int]) -> bool:
        # What the user's own rules overdraw is reported later, and is no reason to give up here.
        judged = (x for x in placement.cards if placement.counts[x] or x not in self._rig.required)
        return all(self._spare(card, placement, sizes) >= 0 for card in judged)

    def _spare(self, card: int, placement: Placement, sizes: Sequence[int]) -> int:
        end = self._layer_count - sum(placement.counts[card + 1 :])
        held = sum(sizes[end - placement.counts[card] : end])
        return self._rig.room(card, placement) - held


def _how_many_fit(sizes: Sequence[int], room: int) -> int:
    return sum(total <= room for total in accumulate(sizes))


def _fullest(sizes: Mapping[Piece, int], room: int) -> tuple[Piece, ...]:
    pieces = sorted(sizes, key=sizes.__getitem__, reverse=True)[:_MOST_PIECES]
    subsets = (subset for count in range(len(pieces) + 1) for subset in combinations(pieces, count))
    totals = {subset: sum(sizes[piece] for piece in subset) for subset in subsets}
    return max((x for x in totals if totals[x] <= room), key=totals.__getitem__, default=())
