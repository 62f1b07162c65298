"""An engine in a process of its own, with our kernels or with ggml's unpatched ones."""

import json
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from build_spec.engine import build_stock_cpu_backend
from build_spec.engine_source import SOURCE_SHA256, run_cmake
from build_spec.portable_engine import COMMON_FLAGS, CORE_FLAGS, portable_libraries
from build_spec.steps import cached_folder
from runtime.native.batch import Chunk
from runtime.native.library import llama
from tests.support.engine import Engine, small_spec

_COPIED_TOKENS = 100


def stock_environment(folder):
    """For a process that is to load the installed libraries, but for the CPU's."""
    shutil.copytree(llama._base_path, folder, dirs_exist_ok=True)
    for path in folder.glob("*ggml-cpu*"):
        shutil.copy(build_stock_cpu_backend() / path.name, path)
    return {"LLAMA_CPP_LIB_PATH": str(folder)}


def variant_environment(folder, variant, is_stock=False):
    """For a process that is to load the executable's engine, with only that CPU variant."""
    folder.mkdir(exist_ok=True)
    for path in portable_libraries("cpu"):
        if "ggml-cpu" not in path.name:
            (folder / path.name).symlink_to(path)
        elif variant in path.name:
            (folder / path.name).symlink_to(
                _stock_variant(variant) / path.name if is_stock else path
            )
    return {"LLAMA_CPP_LIB_PATH": str(folder)}


def _stock_variant(variant):
    flags = (*COMMON_FLAGS, *CORE_FLAGS)

    def build(folder):
        run_cmake("the unpatched kernels", folder, flags, f"ggml-cpu-{variant}", "cpu")

    return cached_folder(f"stock-{variant}", (SOURCE_SHA256, flags), build) / "build" / "bin"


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

    def read(self, model, columns, steps=3, depth=0, **changes):
        """The seconds for each step, and the last token's logits."""
        order = [str(model), columns, steps, depth, changes]
        print(json.dumps(order), file=self.process.stdin, flush=True)
        return json.loads(self.process.stdout.readline())


def _fill(context, depth):
    """With copies of a short text, since ggml would take minutes to read a long one."""
    if not depth:
        return
    context.read([Chunk(0, 0, range(5, 5 + _COPIED_TOKENS), False)])
    state, aside = context.save(0), context.spare_sequence
    for start in range(_COPIED_TOKENS, depth, _COPIED_TOKENS):
        assert context.restore(aside, state)
        context.shift(aside, start)
        context.share(aside, 0, -1)
        context.truncate(aside, 0)


def _answer():
    spec = engine = None
    for line in sys.stdin:
        model, columns, steps, depth, changes = json.loads(line)
        if (wanted := small_spec(Path(model), draft_tokens=40, **changes)) != spec:
            if engine:
                engine.context.free()
                engine.model.free()
            spec, engine = wanted, Engine(wanted)
            _fill(engine.context, depth)
        engine.context.truncate(0, depth)
        started_at = time.perf_counter()
        for start in range(depth, depth + steps * columns, columns):
            tokens = [5 + at * 7 % 250 for at in range(start, start + columns)]
            (logits,) = engine.context.read([Chunk(0, start, tokens, True, min(columns - 1, 40))])
        assert logits.std() > 0.1
        elapsed_s = (time.perf_counter() - started_at) / steps
        print(json.dumps([elapsed_s, np.atleast_2d(logits)[-1].tolist()]), flush=True)


if __name__ == "__main__":
    _answer()
