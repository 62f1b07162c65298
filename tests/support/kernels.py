"""An engine in a process of its own, with our kernels or with ggml's unpatched ones."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from build_spec.engine import build_stock_cpu_backend
from runtime.native.batch import Chunk
from runtime.native.library import llama
from tests.support.engine import Engine, small_spec


def stock_environment(folder):
    """For a process that is to load the installed libraries, but for the CPU's."""
    shutil.copytree(llama._base_path, folder, dirs_exist_ok=True)
    for path in folder.glob("*ggml-cpu*"):
        shutil.copy(build_stock_cpu_backend() / path.name, path)
    return {"LLAMA_CPP_LIB_PATH": str(folder)}


class Kernels:
    def __init__(self, environment):
        self.process = subprocess.Popen(
            [sys.executable, "-m", __spec__.name],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | environment,
            text=True,
        )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.communicate()

    def read(self, model, columns, steps=3, **changes):
        """A digest of all logits, the seconds for each step, and the last token's logits."""
        print(
            json.dumps([str(model), columns, steps, changes]), file=self.process.stdin, flush=True
        )
        return json.loads(self.process.stdout.readline())


def _answer():
    spec = engine = None
    for line in sys.stdin:
        model, columns, steps, changes = json.loads(line)
        if (wanted := small_spec(Path(model), draft_tokens=40, **changes)) != spec:
            if engine:
                engine.context.free()
                engine.model.free()
            spec, engine = wanted, Engine(wanted)
        engine.context.truncate(0, 0)
        digest, started_at = hashlib.sha256(), time.perf_counter()
        for start in range(0, steps * columns, columns):
            tokens = [5 + at * 7 % 250 for at in range(start, start + columns)]
            (logits,) = engine.context.read([Chunk(0, start, tokens, True, columns - 1)])
            digest.update(logits.tobytes())
        assert logits.std() > 0.1
        elapsed_s = (time.perf_counter() - started_at) / steps
        print(
            json.dumps([digest.hexdigest(), elapsed_s, np.atleast_2d(logits)[-1].tolist()]),
            flush=True,
        )


if __name__ == "__main__":
    _answer()
