"""What it costs to copy a long conversation of the starter's to RAM and back."""

import statistics
import time
from array import array
from itertools import pairwise

from launcher.cli.console.progress import TerminalProgress
from launcher.launching.fetching import fetch_starter
from runtime.engine.cache.copying import Copier
from runtime.engine.cache.slots import Slot
from runtime.engine.cache.store import Store
from runtime.native.batch import Chunk
from tests.support.engine import Engine, small_spec

_TOKENS, _TURN_TOKENS, _ROUNDS = 7000, 100, 7


def timed(work, *arguments):
    started_at = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - started_at


def read(context, slot, count):
    for _ in range(count // _TURN_TOKENS):
        tokens = array("i", range(1000, 1000 + _TURN_TOKENS))
        context.read([Chunk(0, slot.position, tokens, False)])
        slot.extend(tokens)


def one_round(engine, slot):
    context, store = engine.context, Store(1 << 30, None)
    copier, moments = Copier(context, engine.spec, store), [time.perf_counter()]
    slot.stored_length = 0
    copier.keep(slot, lambda: moments.append(time.perf_counter()))
    times = {
        "The first copy, in spans": time.perf_counter() - moments[0],
        "Its longest span": max(b - a for a, b in pairwise(moments)),
        "A copy in one piece": timed(copier.whole, slot),
    }
    read(context, slot, _TURN_TOKENS)
    times["The copy after a turn"] = timed(copier.keep, slot)
    saved = {"in spans": next(store.offers()).fetch(), "in one piece": copier.whole(slot)}
    return times | {f"Back, {how}": timed(copier.restore, 0, x) for how, x in saved.items()}


def main():
    model = fetch_starter(TerminalProgress())
    engine, slot = Engine(small_spec(model, context_tokens=8192, batch_threads=2)), Slot(0)
    read(engine.context, slot, _TOKENS)
    print(f"{_TOKENS} tokens take {engine.context.state_bytes(0) / 1e6:.0f} MB.\n")
    rounds = [one_round(engine, slot) for _ in range(_ROUNDS)]
    for name in rounds[0]:
        print(f"| {name} | {statistics.median(x[name] for x in rounds) * 1000:.0f} ms |")


main()
