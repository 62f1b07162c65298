"""Has models read a text: to learn which weights matter, or what quantising or a GPU changes."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from runtime.errors import EngineError
from runtime.native.batch import Chunk
from runtime.native.context import Context, Logits
from runtime.native.inputs import InputSquares
from runtime.native.model import Model
from runtime.protocol import (
    TEXT_CHUNK_TOKENS,
    Compare,
    Comparison,
    ComputeLogits,
    LoadSpec,
    MeasureImportance,
    Reading,
)

_LEAST_TOKENS = 32
_ROWS_AT_ONCE = 16


def measure_importance(
    order: MeasureImportance, on_progress: Callable[[float], None]
) -> dict[str, bytes]:
    spec, squares = _spec(order.model, order.reading), InputSquares()
    model = Model(spec)
    context = Context(model, spec, watcher=squares.callback)
    for tokens in _chunks(model, order.reading, on_progress):
        _read(context, tokens)
    context.free()
    model.free()
    return squares.means()


def compare(order: Compare, on_progress: Callable[[float], None]) -> Comparison:
    specs = [_spec(path, order.reading) for path in (order.source, order.other)]
    models = list(map(Model, specs))
    contexts = list(map(Context, models, specs))
    scores = []
    for tokens in _chunks(models[0], order.reading, on_progress):
        source, other = (_read(context, tokens) for context in contexts)
        following = np.array(tokens[-len(source) :])
        for start in range(0, len(source), _ROWS_AT_ONCE):
            rows = slice(start, start + _ROWS_AT_ONCE)
            scores.append(_scores(source[rows], other[rows], following[rows]))
    for context, model in zip(contexts, models, strict=True):
        context.free()
        model.free()
    source_loss, loss, divergence, agreement = np.hstack(scores)
    if not np.isfinite(divergence).all():
        raise EngineError("A model computed values that are not numbers.", "Try a larger type.")
    return Comparison(
        tokens=len(loss),
        source_perplexity=math.exp(min(source_loss.mean(), 700)),
        perplexity=math.exp(min(loss.mean(), 700)),
        kl_divergence=float(divergence.mean()),
        kl_error=float(divergence.std() / math.sqrt(len(loss))),
        same_top_token=float(agreement.mean()),
    )


def compute_logits(order: ComputeLogits) -> bytes:
    model = Model(order.spec)
    context, position, rows = Context(model, order.spec), 0, []
    for tokens in order.batches:
        results = context.read([Chunk(0, position, [*tokens], wants_logits=True)])
        assert results and results[0] is not None
        rows.append(results[0].tobytes())
        position += len(tokens)
    context.free()
    model.free()
    return b"".join(rows)


def _spec(path: Path, reading: Reading) -> LoadSpec:
    """Mapped, so that two models need not fit in RAM together."""
    return LoadSpec(
        path,
        TEXT_CHUNK_TOKENS,
        reading.threads,
        reading.threads,
        sequences=1,
        mmap=True,
        repack=False,
        draft_tokens=TEXT_CHUNK_TOKENS // 2,
    )


def _chunks(
    model: Model, reading: Reading, on_progress: Callable[[float], None]
) -> Iterator[list[int]]:
    vocabulary = model.vocabulary
    opening = [vocabulary.bos] if vocabulary.adds_bos and vocabulary.bos is not None else []
    tokens = vocabulary.tokenize(reading.text)[: reading.most_tokens]
    if len(tokens) < _LEAST_TOKENS:
        raise EngineError(
            f"The text has only {len(tokens)} tokens.", "Give it some pages of ordinary text."
        )
    step = TEXT_CHUNK_TOKENS - len(opening)
    for start in range(0, len(tokens) - _LEAST_TOKENS + 1, step):
        on_progress(start / len(tokens))
        yield opening + tokens[start : start + step]


def _read(context: Context, tokens: list[int]) -> Logits:
    """The predictions of the second half, each of which has some text to go by."""
    context.truncate(0, 0)
    results = context.read([Chunk(0, 0, tokens[:-1], True, len(tokens) // 2 - 1)])
    assert results and results[0] is not None
    return results[0]


def _scores(source: Logits, other: Logits, following: np.ndarray) -> np.ndarray:
    wanted, got = _logprobs(source), _logprobs(other)
    rows = np.arange(len(following))
    return np.array(
        [
            -wanted[rows, following],
            -got[rows, following],
            (np.exp(wanted) * (wanted - got)).sum(1),
            wanted.argmax(1) == got.argmax(1),
        ]
    )


def _logprobs(logits: Logits) -> np.ndarray:
    shifted = logits.astype(np.float64) - logits.max(1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(1, keepdims=True)))
