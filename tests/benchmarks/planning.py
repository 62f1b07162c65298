"""Times the header reader and the planner: `python -m tests.benchmarks.planning [GGUF ...]`."""

import os
import statistics
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

from launcher.models.header import read_header
from launcher.models.header_only import example_table, write_header_only_model
from launcher.planning.residents import make_plan
from launcher.units import GIB
from tests.support.planning import gpu, inputs_of


def report(label, work):
    times_ms = [seconds * 1000 for seconds in timeit.repeat(work, number=1, repeat=21)]
    print(f"| {label} | {statistics.median(times_ms):.0f} | {max(times_ms):.0f} |")


def main():
    # The engine's dry runs log here.
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())
    print("| | Median, ms | Slowest, ms |\n|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        model = write_header_only_model(Path(folder) / "72b.gguf", *example_table("72b"))
        for path in (model, *map(Path, sys.argv[1:])):
            report(f"Header of {path.name}", partial(read_header, path))
        for sizes in ((24, 10), (12, 8, 8, 6), (6,) * 8):
            gpus = [gpu(f"CUDA{number}", size * GIB) for number, size in enumerate(sizes)]
            inputs = inputs_of(model, gpus=gpus)
            report(
                f"Plan of the 72B on {len(sizes)} GPUs, context unset",
                partial(make_plan, inputs),
            )


if __name__ == "__main__":
    main()
