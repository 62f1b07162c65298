import json
import os
import subprocess
import sys

import numpy as np
import psutil
import pytest

from build_spec.flavours import cpu_identity
from build_spec.steps import CHECKOUT
from tests.support.engine import TOLERANCE, distance
from tests.support.kernels import Kernels, stock_environment, variant_environment
from tests.support.pannier import Server, run
from tests.support.quantised_models import TYPES, write_quantised

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.platform != "linux", reason="it needs Linux's loader and compiler"),
]
THREADS = {"threads": 2, "batch_threads": 2}


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    return stock_environment(tmp_path_factory.mktemp("stock"))


@pytest.fixture(scope="module")
def both(stock):
    with Kernels({}) as ours, Kernels(stock) as theirs:
        yield ours, theirs


def loads_from(process, folder):
    paths = {each.path for each in process.memory_maps() if "ggml-cpu" in each.path}
    return bool(paths) and all(path.startswith(folder) for path in paths)


@pytest.mark.parametrize("kind", ["dense", "experts"])
@pytest.mark.parametrize("type_name", TYPES)
def test_logits_are_close_to_the_unpatched_engines(both, stock, tmp_path, type_name, kind):
    """Each rounds the activations in its own way. That can tip a choice of experts, too."""
    model = write_quantised(tmp_path / "model.gguf", type_name, kind)
    for repack in (True, False):
        distances = [
            distance(*(np.array(x.read(model, columns, repack=repack, **THREADS)[1]) for x in both))
            for columns in (1, 2, 4, 5, 13, 40)
        ]
        assert sorted(distances)[-2 if kind == "experts" else -1] < 2 * TOLERANCE, (
            repack,
            distances,
        )
    folder = stock["LLAMA_CPP_LIB_PATH"]
    assert [loads_from(psutil.Process(x.process.pid), folder) for x in both] == [False, True]


@pytest.mark.parametrize("kind", ["dense", "sliding"])
@pytest.mark.parametrize(("columns", "steps"), [(1, 600), (5, 40), (17, 20), (70, 5)])
def test_flash_attention_differs_only_by_rounding(both, tiny, kind, columns, steps):
    """In F32, since quantised activations would magnify the last bit."""
    ours, theirs = (
        np.array(each.read(tiny[kind], columns, steps, context_tokens=1024, **THREADS)[1])
        for each in both
    )
    assert distance(ours, theirs) < 1e-3


@pytest.mark.parametrize(
    ("variant", "feature"),
    [
        ("haswell", "avx2"),
        ("alderlake", "avx_vnni"),
        ("skylakex", "avx512bw"),
        ("cascadelake", "avx512_vnni"),
    ],
)
def test_each_instruction_sets_kernels_are_right(tmp_path, variant, feature):
    if feature not in cpu_identity().split():
        pytest.skip(f"this processor lacks {feature}")
    files = (f"tests/build_spec/test_{name}.py" for name in ("matrix_products", "attention"))
    result = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *files],
        env=os.environ | variant_environment(tmp_path, variant),
        cwd=CHECKOUT,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0 and "skipped" not in result.stdout, result.stdout


def test_the_product_runs_on_a_stock_build(stock, tmp_path):
    with Server(write_quantised(tmp_path / "model.gguf", "Q4_K"), env=stock) as server:
        assert server.generate(ban_eos_token=True)["completion_tokens"] == 8
        assert loads_from(server.engine(), stock["LLAMA_CPP_LIB_PATH"])


@pytest.mark.skipif("avx2" not in cpu_identity().split(), reason="the patches are for AVX2")
def test_devices_tells_our_kernels_from_the_stock_ones(stock):
    for environment, is_tuned in (({}, True), (stock, False)):
        assert (
            json.loads(run("devices", "--json", env=environment).stdout)["tuned_kernels"]
            is is_tuned
        )
        assert ("lacks Pannier's tuned" in run("devices", env=environment).stdout) != is_tuned
