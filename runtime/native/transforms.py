"""The samplers that llama.cpp lacks.

Each takes the candidates' logits, the likeliest first, and returns those of the ones that stay.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

Values = NDArray[np.float64]
Transform = Callable[[Values], Values]

# Dividing the logits by less than this can overflow.
LEAST_TEMPERATURE = 1e-4
_LARGEST_LOGIT = 1e30


def top_a(share: float, logits: Values) -> Values:
    probabilities = _softmax(logits)
    return logits[: max(1, int(np.count_nonzero(probabilities >= share * probabilities[0] ** 2)))]


def tail_free(limit: float, logits: Values) -> Values:
    bends = np.abs(np.diff(_softmax(logits), 2))
    if not (total := bends.sum()):
        return logits
    (beyond,) = (np.cumsum(bends / total) > limit).nonzero()
    return logits[: max(1, beyond[0])] if len(beyond) else logits


def dynamic_temperature(middle: float, reach: float, exponent: float, logits: Values) -> Values:
    """llama.cpp has this too, but its temperature can fall so low that the logits overflow."""
    if len(logits) == 1:
        return logits
    probabilities = _softmax(logits)
    entropy = -float(probabilities @ np.log(np.maximum(probabilities, 1e-300)))
    low, high = max(0.0, middle - reach), middle + reach
    doubt = min(max(entropy / math.log(len(logits)), 0.0), 1.0)
    return logits / max(low + (high - low) * math.pow(doubt, exponent), LEAST_TEMPERATURE)


def smoothing(factor: float, curve: float, logits: Values) -> Values:
    gap = logits - logits[0]
    bent = logits[0] - factor * gap**2 * (3 - curve) / 2 + factor * gap**3 * (curve - 1) / 2
    return np.asarray(np.clip(bent, -_LARGEST_LOGIT, _LARGEST_LOGIT))


def unchanged(logits: Values) -> Values:
    return logits


def _softmax(logits: Values) -> Values:
    weights = np.exp(logits - logits[0])
    return np.asarray(weights / weights.sum())
