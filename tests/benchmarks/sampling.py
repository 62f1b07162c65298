"""What clients' samplers cost, against greedy decoding: `python -m tests.benchmarks.sampling`."""

import json
import statistics
import time

from launcher.cli.console.progress import TerminalProgress
from launcher.launching.fetching import fetch_starter
from tests.benchmarks.contestants import Contestant
from tests.support.pannier import COMMAND

_ROUNDS = 40
# The sampling fields of SillyTavern 1.19's default request, in Text Completion mode.
_SILLY_TAVERN = {
    "temperature": 1,
    "top_k": 0,
    "top_p": 0.95,
    "min_p": 0.01,
    "rep_pen": 1.1,
    "rep_pen_range": 0,
    "stop": ["\nUser:", "\n***"],
}
_REQUESTS = {
    "Greedy": {"temperature": 0},
    "SillyTavern's default": _SILLY_TAVERN,
    "The same with DRY, XTC, top-a and smoothing": _SILLY_TAVERN
    | {"dry_multiplier": 0.8, "dry_sequence_breakers": ["\n", ":", '"', "*"]}
    | {"xtc_probability": 0.5, "top_a": 0.1, "smoothing_factor": 0.2},
}


def tokens_per_s(server, fields):
    body = {"prompt": "Once upon a time", "max_tokens": 48, "ban_eos_token": True, "stream": True}
    started_at = time.perf_counter()
    reply = server.post("/v1/completions", body | fields | {"stream_options": {"include_usage": 1}})
    elapsed_s = time.perf_counter() - started_at
    usage = json.loads(reply.split(b"data: ")[-2])["usage"]
    return usage["completion_tokens"] / elapsed_s


def main():
    model = str(fetch_starter(TerminalProgress()))
    server = Contestant("Pannier", command=[*COMMAND, model, "-c", "4096", "--port", "{port}"])
    rates = {name: [] for name in _REQUESTS}
    server.start()
    try:
        for number in range(_ROUNDS):
            for name in list(_REQUESTS)[:: 1 if number % 2 else -1]:
                rates[name].append(tokens_per_s(server, _REQUESTS[name]))
    finally:
        server.stop()
    for name, own in rates.items():
        low, middle, high = statistics.quantiles(
            a / b for a, b in zip(own, rates["Greedy"], strict=True)
        )
        print(f"| {name} | {statistics.median(own):.0f} | {middle:.2f} | {low:.2f} to {high:.2f} |")


if __name__ == "__main__":
    main()
