"""How long `pannier models` takes for a thousand files: `python -m tests.benchmarks.library`."""

import os
import statistics
import tempfile
import time
from pathlib import Path

from launcher.models.header_only import example_table, write_header_only_model
from tests.support.pannier import run

_FILES, _KINDS = 1000, 20


def timed(*arguments):
    started_at = time.perf_counter()
    result = run("models", *arguments)
    assert result.stdout.count(".gguf") == _FILES, result.stderr
    return time.perf_counter() - started_at


with tempfile.TemporaryDirectory() as scratch:
    for name in ("PANNIER_HOME", "HF_HUB_CACHE", "OLLAMA_MODELS", "HOME"):
        os.environ[name] = scratch
    metadata, tensors = example_table("72b")
    for number in range(_FILES):
        folder = Path(scratch, "mine", str(number % 100))
        folder.mkdir(parents=True, exist_ok=True)
        kind = {"llama.context_length": 4096 + number % _KINDS}
        write_header_only_model(folder / f"{number}.gguf", metadata | kind, tensors)
    print(f"The first time: {timed('--add', Path(scratch, 'mine')):.1f} s")
    print(f"Once indexed, median of 11: {statistics.median(timed() for _ in range(11)):.2f} s")
