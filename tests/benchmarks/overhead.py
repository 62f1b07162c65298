"""Our own time for each token, which would hold up a GPU: `python -m tests.benchmarks.overhead`.

The model has one block and Gemma's 262,144 tokens. The time is all that the engine's loop spends
outside llama.cpp's decode.
"""

import statistics
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import gguf
import numpy as np

from runtime.engine.job import Job
from runtime.engine.outbox import Outbox
from runtime.engine.scheduler import Scheduler
from runtime.protocol import GenerationRequest
from runtime.sampling import Dry, Sampling
from tests.support.engine import Engine, letters, small_spec
from tests.support.tiny_models import write_model

_VOCABULARY, _TOKENS, _ROUNDS, _TARGET_US = 262_144, 400, 11, 300
# SillyTavern 1.19's default request.
_TAVERN = Sampling(
    temperature=1,
    top_p=0.95,
    min_p=0.01,
    repeat_penalty=1.1,
    penalty_window_tokens=1,
    ban_end_tokens=True,
)
_SAMPLINGS = {
    "Greedy": Sampling(temperature=0, ban_end_tokens=True),
    "SillyTavern's default": _TAVERN,
    "The same with DRY and XTC": replace(_TAVERN, dry=Dry(multiplier=0.8), xtc_probability=0.5),
}
# A random model finds all tokens alike. A trained one's logits fall off as Zipf's law has it.
_ZIPF_EXPONENT = 1.6


def own_us(engine, sampling):
    ranks = np.random.default_rng(0).permutation(_VOCABULARY) + 1
    prior, native_s = (-_ZIPF_EXPONENT * np.log(ranks)).astype(np.float32), 0

    def read(chunks):
        nonlocal native_s
        started_at = time.perf_counter()
        results = type(engine.context).read(engine.context, chunks)
        for logits in (x for x in results if x is not None):
            # Other tokens each time. A reply that repeats is drafted, and a step then has several.
            logits += np.roll(prior, len(times))
        native_s = time.perf_counter() - started_at
        return results

    engine.context.read, times = read, []
    engine.context.truncate(-1, 0)
    scheduler = Scheduler(engine.context, engine.spec, _VOCABULARY, Outbox(lambda _: None))
    request = GenerationRequest(letters(1000, 0), reply_tokens=_TOKENS, sampling=sampling)
    scheduler.add(Job(0, request, engine.model.vocabulary, engine.spec.context_tokens))
    while not scheduler.idle:
        started_at = time.perf_counter()
        scheduler.step()
        times.append(time.perf_counter() - started_at - native_s)
    return statistics.median(times) * 1e6


def main(folder):
    # Small, as a GPU's weights would not push our code out of the processor's caches.
    sizes = {"blocks": 1, "vocabulary_size": _VOCABULARY}
    model = write_model(folder / "one.gguf", matrix_type=gguf.GGMLQuantizationType.Q4_0, **sizes)
    engine = Engine(small_spec(model, context_tokens=2048, draft_tokens=16))
    # In turns, as a shared machine's speed changes from second to second.
    rounds = [[own_us(engine, x) for x in _SAMPLINGS.values()] for _ in range(_ROUNDS)]
    quartiles = dict(zip(_SAMPLINGS, np.percentile(rounds, [25, 50, 75], axis=0).T, strict=True))
    for name, (low, median, high) in quartiles.items():
        print(f"| {name} | {median:.0f} µs ({low:.0f} to {high:.0f}) |")
    return quartiles["SillyTavern's default"][1] <= _TARGET_US


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sys.exit(0 if main(Path(scratch)) else 1)
