"""For --cachereuse: finds the runs of cached text that a prompt still holds, around new text."""

from array import array
from dataclasses import dataclass, replace

from runtime.engine.cache.provenance import Provenance, pieces
from runtime.engine.cache.shifting import SINK_TOKENS, Shift, find_shift
from runtime.engine.cache.slots import common_prefix

# The moved text has not seen the new, so the last turns are read again to bring the two together.
REREAD_TOKENS = 128
_PROBE_TOKENS = 12
_PLACES_TRIED = 4
_MOST_RUNS = 64
_QUICK_PROBES = 8


@dataclass(frozen=True)
class Move:
    runs: list[Shift]
    # As far as it matches, which may be into what is read again.
    last: Shift

    @property
    def kept_tokens(self) -> int:
        return self.last.head + _moved_tokens(self.runs)


def find_move(held: "array[int]", wanted: "array[int]", least_tokens: int) -> Move | None:
    chain, end = _best_chain(held, wanted, least_tokens), len(wanted) - REREAD_TOKENS
    runs = [replace(x, run=min(x.run, end - x.target)) for x in chain if x.target < end]
    return Move(runs, chain[-1]) if runs else None


def kept_by_moving(
    held: "array[int]", provenance: Provenance, wanted: "array[int]", least_tokens: int
) -> int:
    """What a shift or a move would keep of a saved conversation, if it were restored first."""
    # A file that holds no shifted text does not record its last turn.
    if not provenance.prompt_length:
        return 0
    found = [(shift, shift.end)] if (shift := find_shift(held, wanted)) else []
    searches = least_tokens and _looks_related(held, wanted)
    if searches and (move := find_move(held, wanted, least_tokens)):
        found.append((move.last, move.kept_tokens))
    allowed = (
        kept
        for last, kept in found
        if provenance.is_carried_on(held, last.source + last.run, wanted[last.end :])
    )
    return max(allowed, default=0)


def _looks_related(held: "array[int]", wanted: "array[int]") -> bool:
    """A caller may have many saved conversations, and a whole search takes milliseconds."""
    haystack = wanted.tobytes()
    places = (len(held) * n // _QUICK_PROBES for n in range(_QUICK_PROBES // 2, _QUICK_PROBES))
    return any(held[at : at + _PROBE_TOKENS].tobytes() in haystack for at in places)


def _best_chain(held: "array[int]", wanted: "array[int]", least_tokens: int) -> list[Shift]:
    """In the order that both have them: a cell that overtook another would have seen too much."""
    head = common_prefix(held, wanted)
    if min(wanted[head:], default=0) < 0 or min(held[head:], default=0) < 0:
        # Images.
        return []
    matches = _matches(held, wanted, max(head, SINK_TOKENS), max(least_tokens, _PROBE_TOKENS))
    longest = sorted(matches, key=lambda x: -x[2])[:_MOST_RUNS]
    # For each run, the chain that ends with it and saves the most.
    chains: list[list[Shift]] = []
    for target, source, length in sorted(longest):
        earlier = (x for x in chains if x[-1].source + x[-1].run < source + length - least_tokens)
        options = [[Shift(head, source, target, length)]]
        for chain in earlier:
            overlap = max(chain[-1].source + chain[-1].run - source, 0)
            rest = Shift(head, source + overlap, target + overlap, length - overlap)
            options.append([*chain, rest])
        chains.append(max(options, key=_moved_tokens))
    return max(chains, key=_moved_tokens, default=[])


def _moved_tokens(runs: list[Shift]) -> int:
    return sum(x.run for x in runs)


def _matches(
    held: "array[int]", wanted: "array[int]", start: int, least_tokens: int
) -> list[tuple[int, int, int]]:
    """Each is a place in `wanted`, one in `held`, and a length. They do not overlap in `wanted`."""
    places: dict[bytes, list[int]] = {}
    for at, piece in enumerate(pieces(held, _PROBE_TOKENS)[start:], start):
        places.setdefault(piece, []).append(at)
    matches, target = [], start
    while target <= len(wanted) - least_tokens:
        probe = wanted[target : target + _PROBE_TOKENS].tobytes()
        first = wanted[target : target + least_tokens]
        sources = [
            at
            for at in places.get(probe, [])[:_PLACES_TRIED]
            if held[at : at + len(first)] == first
        ]
        if not sources:
            target += 1
            continue
        length, source = max((common_prefix(held[at:], wanted[target:]), at) for at in sources)
        matches.append((target, source, length))
        target += length
    return matches
