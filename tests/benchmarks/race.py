"""Times servers in turn, and sets the first against each of the others."""

import math
import statistics
import time
from pathlib import Path

from build_spec.steps import say
from launcher.models.reading import read_layout
from tests.benchmarks.limits import measure_limits
from tests.benchmarks.workloads import RESTART, WORKLOADS

# ggml's threads spin for about 0.2 s after a reply, which would slow the next contestant.
_PAUSE_S = 0.3
_MOST_STARTS = 7
_MOST_RESTARTS = 3
# How many tokens share one pass over the weights.
_TOKENS_PER_PASS = {"Decode": 1, "Decode, streamed": 1, "Four clients": 4, "Prompt reading": 512}


class Race:
    def __init__(self, contestants, rounds):
        self._contestants, self._rounds = contestants, rounds
        self.limits = None

    def table(self, only, model):
        are_programs = all(each.command for each in self._contestants)
        say("Starting")
        starts = self._in_turn(min(self._rounds, _MOST_STARTS), _cold_start)
        measured, speeds, costs = {}, [], []
        if are_programs:
            costs += [
                _differences("Start to first reply, s", 2, starts),
                self._memory("at first reply"),
            ]
        for name in (x for x in WORKLOADS if x.lower().startswith(tuple(only))):
            if name == RESTART and not are_programs:
                continue
            say(name)
            measured[name] = self._rates(name)
            if are_programs and name == "Four clients":
                costs.append(self._memory("after four clients"))
            self.limits = measure_limits(at_least=self.limits)
        for name, rates in measured.items():
            shares = _shares(statistics.median(rates[0]), name, model, self.limits)
            ratios = [[a / b for a, b in zip(rates[0], x, strict=True)] for x in rates[1:]]
            speeds.append(_row(f"{name}, tokens/s", ".1f", rates, ".2f", ratios, shares))
        names = [f"{each.name} | Compared" for each in self._contestants[1:]]
        head = " | ".join(["|", "Pannier", *names, "Of the bandwidth; of the arithmetic |"])
        return [head, "|---" * (head.count("|") - 1) + "|", *speeds, *costs]

    def _in_turn(self, count, measure):
        """The order alternates, so that a drifting machine favours none."""
        results = {each: [] for each in self._contestants}
        for number in range(count):
            for contestant in self._contestants[:: 1 if number % 2 else -1]:
                time.sleep(_PAUSE_S)
                results[contestant].append(measure(contestant, number))
        return list(results.values())

    def _rates(self, name):
        def tokens_per_s(contestant, number):
            workload, seed = WORKLOADS[name], f"{name}/{number}"
            if prepare := getattr(workload, "prepare", None):
                prepare(contestant, seed)
            started_at = time.perf_counter()
            return workload(contestant, seed) / (time.perf_counter() - started_at)

        most = _MOST_RESTARTS if name == RESTART else self._rounds
        return self._in_turn(min(self._rounds, most), tokens_per_s)

    def _memory(self, when):
        sizes = [[each.resident_mb()] for each in self._contestants]
        return _differences(f"Memory {when}, MB", 0, sizes)


def _cold_start(contestant, _):
    contestant.stop()
    return contestant.start()


def _shares(rate, workload, model, limits):
    """Only the weights count, and a prompt needs the output layer for one token alone."""
    if not (limits and workload in _TOKENS_PER_PASS and Path(model).is_file()):
        return ""
    layout = read_layout(Path(model))
    tensors = {each.name: each for each in layout.tensors}
    embeddings = tensors.pop("token_embd.weight")
    tensors.setdefault("output.weight", embeddings)
    if workload == "Prompt reading":
        del tensors["output.weight"]
    active = layout.number("expert_used_count") / layout.expert_count if layout.expert_count else 1
    used = [(x, active if "_exps" in x.name else 1) for x in tensors.values()]
    count = _TOKENS_PER_PASS[workload]
    size = sum(x.size_bytes * (1 - (1 - share) ** count) for x, share in used) / count
    operations = sum(2 * math.prod(x.shape) * share for x, share in used)
    return (
        f"{rate * size / limits.bytes_per_s:.0%}; {rate * operations / limits.operations_per_s:.0%}"
    )


def _differences(label, digits, values):
    differences = [[a - b for a, b in zip(values[0], x, strict=True)] for x in values[1:]]
    return _row(label, f".{digits}f", values, f"+.{digits}f", differences, "")


def _row(label, form, values, compared_form, comparisons, shares):
    ours, *others = (f"{statistics.median(each):{form}}" for each in values)
    cells = [label, ours]
    for other, compared in zip(others, comparisons, strict=True):
        text = f"{statistics.median(compared):{compared_form}}"
        if len(compared) > 1:
            low, _, high = statistics.quantiles(compared, method="inclusive")
            text += f" ({low:{compared_form}} to {high:{compared_form}})"
        cells += [other, text]
    return f"| {' | '.join([*cells, shares])} |"
