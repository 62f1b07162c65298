"""Our kernels against ggml's own, on generated models far larger than the CPU's cache."""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

from launcher.hardware.cpu import probe_cpu
from launcher.models.reading import read_layout
from runtime.host.link import _DEFAULT_ENVIRONMENT
from tests.benchmarks.limits import measure_limits
from tests.support.kernels import Kernels, stock_environment, variant_environment
from tests.support.quantised_models import MIX, TYPES, write_quantised

_COLUMNS = (1, 4, 8, 64)
_ROUNDS = 5
_PAUSE_S = 0.25
_THREADS = dict.fromkeys(("threads", "batch_threads"), probe_cpu().cores)


def race(contestants, model, columns, **changes):
    times, changes = {each: [] for each in contestants}, changes | _THREADS
    for number in range(_ROUNDS + 1):
        for each in contestants[:: 1 if number % 2 else -1]:
            time.sleep(_PAUSE_S)
            times[each].append(each.read(model, columns, 1 if columns > 8 else 4, **changes)[0])
    ours, theirs = (each[1:] for each in times.values())
    gain = statistics.median(b / a for a, b in zip(ours, theirs, strict=True))
    return gain, statistics.median(ours), statistics.median(theirs)


def environments(folder, variant):
    """Ours, and ggml's."""
    if not variant:
        return {}, stock_environment(folder / "stock")
    return [variant_environment(folder / str(x), variant, is_stock=x) for x in (False, True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("types", nargs="*", default=(*TYPES, MIX))
    parser.add_argument("--variant", help="of the executable's, such as haswell for AVX2 alone")
    given = parser.parse_args()
    print(measure_limits(), end="\n\n")
    print("| | GB/s, ggml's | GB/s, ours |", " | ".join(map(str, _COLUMNS)), "|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        own, stock = (x | _DEFAULT_ENVIRONMENT for x in environments(folder, given.variant))
        with Kernels(own) as ours, Kernels(stock) as theirs:
            for kind, blocks in (("dense", 5), ("experts", 2)):
                for type_name in given.types:
                    path = folder / f"{kind}-{type_name}.gguf"
                    write_quantised(path, type_name, kind, 4096, blocks)
                    # Two of four experts work on a token.
                    tensors = read_layout(path).tensors
                    size = sum(x.size_bytes / (2 if "_exps" in x.name else 1) for x in tensors)
                    results = [race([ours, theirs], path, columns) for columns in _COLUMNS]
                    speeds = (f"{size / each / 1e9:.0f}" for each in results[0][:0:-1])
                    cells = (f"{type_name}, {kind}", *speeds, *(f"{x[0]:.2f}" for x in results))
                    print(f"| {' | '.join(cells)} |", flush=True)
                    path.unlink()


if __name__ == "__main__":
    main()
