"""What quantising costs: `python -m tests.benchmarks.quantising noise|roles|fit [MODEL TEXT]`.

`noise` and `roles` print the constants of launcher/quantising/fit.py. `fit MODEL TEXT MIB...` sets
--fit against the stock types, for cards with so much free. MODEL is in 16 bits.
"""

import ctypes
import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from launcher.models.reading import read_layout
from launcher.models.tensor_types import TENSOR_TYPES
from launcher.quantising.types import MIXES, is_writable, type_name
from launcher.units import MIB
from runtime.native.library import llama
from tests.support.pannier import run

_FLAGS = ("--contextsize", 2048, "--autofitpadding", 0)
_TOKENS = ("--tokens", 4096)


def noise():
    values = np.random.default_rng(0).standard_normal((64, 4096), np.float32)
    ones, traits = np.ones(4096, np.float32), llama._lib.ggml_get_type_traits
    traits.restype = ctypes.POINTER(ctypes.c_void_p)
    to_float = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_int64)
    for type_id in (x for x in TENSOR_TYPES if x and is_writable(x)):
        packed, back = np.empty(values.nbytes, np.uint8), np.empty_like(values)
        source, target, weights = (ctypes.c_void_p(x.ctypes.data) for x in (values, packed, ones))
        sizes = map(ctypes.c_int64, (0, *values.shape))
        llama._lib.ggml_quantize_chunk(type_id, source, target, *sizes, weights)
        # The sixth field of ggml_type_traits.
        to_float(traits(type_id)[5])(packed.ctypes.data, back.ctypes.data, values.size)
        print(f'"{type_name(type_id)}": {np.square(back - values).mean():.2g},')


def roles(scratch, model, text):
    names = {x.role or x.name for x in read_layout(Path(model)).tensors if len(x.shape) == 2}
    for name in sorted(names):
        (scratch / "recipe").write_text(f"{name}=q4_0")
        flags = ("--tensor-type-file", scratch / "recipe", "--text", text, "--tokens", 2048)
        report = _quantised(model, scratch / f"{name}.gguf", "BF16", *flags)
        print(name, f"{report['quality']['kl_divergence']:.4f}", flush=True)


def fit(scratch, model, text, *cards_mib):
    stock = {}
    for name in [*MIXES][3:]:
        result = run("quantize", model, scratch / f"{name}.gguf", name)
        if result.returncode == 0:
            stock[name] = scratch / f"{name}.gguf"
    measured = {}
    print("| Free, MiB | Mix | MiB | Perplexity | KL divergence |")
    for mib in cards_mib:
        card = ("--gpus", f"{mib}M", *_FLAGS)
        fitting = [name for name, path in stock.items() if _is_on_the_gpu(path, card)]
        # Smaller ones than these are far behind.
        for name in sorted(fitting, key=lambda name: -stock[name].stat().st_size)[:6]:
            if name not in measured:
                target = scratch / f"again-{name}.gguf"
                measured[name] = _quantised(model, target, name, "--text", text, *_TOKENS)
        known = (name for name in fitting if name in measured)
        best = min(known, key=lambda name: measured[name]["quality"]["kl_divergence"])
        ours = _quantised(model, scratch / f"{mib}.gguf", "--fit", *card, "--text", text, *_TOKENS)
        assert _is_on_the_gpu(ours["path"], card)
        for label, report in ((best, measured[best]), (f"--fit from {ours['type']}", ours)):
            quality = report["quality"]
            print(
                f"| {mib} | {label} | {report['size_bytes'] / MIB:.1f} | "
                f"{quality['perplexity']:.2f} | "
                f"{quality['kl_divergence']:.4f} ± {quality['kl_error']:.4f} |",
                flush=True,
            )
    print(f"The source's perplexity is {quality['source_perplexity']:.2f}.")


def _is_on_the_gpu(path, card):
    plan = json.loads(run("plan", path, *card, "--json").stdout)
    every_layer = read_layout(Path(path)).block_count + 1
    return plan["fits"] and plan["gpulayers"] == every_layer and not plan["overridetensors"]


def _quantised(*arguments):
    result = run("quantize", *arguments, "--json")
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


if __name__ == "__main__":
    if sys.argv[1] == "noise":
        noise()
    else:
        with tempfile.TemporaryDirectory() as folder:
            {"roles": roles, "fit": fit}[sys.argv[1]](Path(folder), *sys.argv[2:])
