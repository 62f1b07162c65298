"""Plans against the buffers that llama.cpp logged on real GPUs.

test_cuda_recordings.py holds the compute buffers to this engine's own, to the MiB.
"""

import json
import shlex

import pytest

from launcher.units import GIB, MIB
from tests.support.logged_models import write_logged_model
from tests.support.planning import gpu, plan_of

# The logs do not state their splits; these follow from their cache sizes.
SPLITS = {2: "12 37", 3: "48 47", 6: "17 16"}


def compute_as_logged(device, log, has_output):
    """In MiB. Those engines differ from ours in two ways."""
    sizes, size = log["hparams"], device.use.compute_bytes - device.scratch_bytes
    if log["type_k"] != "f16":
        # Their buffer had no f16 copy of a layer's keys and values.
        size -= 2 * 2 * log["n_ctx"] * sizes["n_head_kv"] * sizes["n_embd_head_k"]
    if has_output:
        # It had room for the logits of every token in a batch.
        size = max(size, 4 * log["n_ubatch"] * sizes["n_vocab"])
    return size / MIB


@pytest.mark.parametrize("number", range(9))
def test_buffers_are_reproduced(shared, tmp_path, number):
    log = json.loads((shared / "memory-logs.json").read_text())[number]
    counts = {name.upper(): count for name, count in log["tensor_types"].items() if name != "f32"}
    matrix_type = "MXFP4" if "MXFP4" in counts else max(counts, key=counts.get)
    model = write_logged_model(tmp_path / "m.gguf", log["arch"], log["hparams"], matrix_type)
    rules = ",".join(log.get("override_tensors", []))
    line = (
        f"-c {log['n_ctx']} -b {log['n_ubatch']} --parallelrequests {log.get('n_seq_max', 1)} "
        f"-ngl {log['layers_offloaded']} -ts {SPLITS.get(number, 1)} --quantkv {log['type_k']} "
        f"--moecpu {log.get('n_cpu_moe', 0)} -ot {shlex.quote(rules)} "
        f"--nospeculation {'' if log['flash_attn'] else '-nofa'}"
    )
    names = [device["name"] for device in log["devices"]]
    plan = plan_of(model, line, gpus=[gpu(name, 200 * GIB) for name in names])

    def logged(device, *keys):
        return sum(x["mib"] for key in keys for x in log.get(key, []) if x["device"] == device.name)

    for device in plan.devices[:-1]:
        cache = logged(device, "kv_buffer_mib", "recurrent_buffer_mib")
        assert device.use.cache_bytes / MIB == pytest.approx(cache, abs=0.1)
        compute = compute_as_logged(device, log, has_output=device.name == names[-1])
        assert compute == pytest.approx(logged(device, "compute_buffer_mib"), rel=0.19)
