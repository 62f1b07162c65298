"""Totals of the request log's entries, since the server started."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Sequence

from runtime.logs.entries import Entry

FIRST_TOKEN_BOUNDS_S = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60, 120, 300)
TOKENS_PER_S_BOUNDS = (1, 2, 5, 10, 15, 20, 30, 50, 75, 100, 150, 250)
# Of Usage.
SUMMED = (
    *("choices", "prompt_tokens", "cached_tokens", "reply_tokens", "drafted_tokens"),
    *("accepted_drafts", "prompt_s", "reply_s"),
)
# Each name costs Prometheus some forty series, and a library may hold thousands of models.
MOST_MODELS = 64
OTHER_MODELS = "other"


class Histogram:
    def __init__(self, bounds: Sequence[float]) -> None:
        self.bounds = bounds
        # The last is of values beyond every bound.
        self.counts = [0] * (len(bounds) + 1)
        self.total = 0.0

    def observe(self, value: float | None) -> None:
        if value is not None:
            self.counts[bisect_left(self.bounds, value)] += 1
            self.total += value


class ModelTotals:
    def __init__(self) -> None:
        self.sums: defaultdict[str, float] = defaultdict(int)
        self.first_token_s = Histogram(FIRST_TOKEN_BOUNDS_S)
        self.tokens_per_s = Histogram(TOKENS_PER_S_BOUNDS)


class Metrics:
    """Used from the event loop alone."""

    def __init__(self) -> None:
        self.models: dict[str, ModelTotals] = {}
        # By model, event and status. The model is empty for a request that got none.
        self.errors: Counter[tuple[str, str, int]] = Counter()
        # For KoboldCpp's report.
        self.transcriptions = self.speeches = 0

    def label_of(self, model: str) -> str:
        """From now on it has totals, if only of zero."""
        if model not in self.models and len(self.models) >= MOST_MODELS:
            model = OTHER_MODELS
        if model not in self.models:
            self.models[model] = ModelTotals()
        return model

    def count(self, entry: Entry) -> None:
        label = self.label_of(entry.model) if entry.model else ""
        if entry.event in ("refusal", "failure"):
            self.errors[label, entry.event, entry.status or 0] += 1
        if entry.input_tokens is not None:
            self.models[label].sums["input_requests"] += 1
            self.models[label].sums["input_tokens"] += entry.input_tokens
        if usage := entry.usage:
            totals = self.models[label]
            for name in SUMMED:
                totals.sums[name] += getattr(usage, name)
            totals.first_token_s.observe(usage.first_token_s)
            totals.tokens_per_s.observe(usage.tokens_per_s)
