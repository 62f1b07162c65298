"""For any machine with an NVIDIA card: python3 run.py test --flavour cuda -m gpu -s"""

import json
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from launcher.checking.random_model import write_random_model
from launcher.units import GIB, MIB
from runtime.protocol import MemoryUse
from tests.support.engine import distance
from tests.support.loading import load, logits_of
from tests.support.pannier import Server, forcing, is_gone, run, wait_for

pytestmark = pytest.mark.gpu

_TAKE_MEMORY = """
import sys
from ctypes import c_size_t, c_void_p
from runtime.native.devices import buffer_type, list_gpus
from runtime.native.library import bind
allocate = bind("ggml_backend_buft_alloc_buffer", c_void_p, c_void_p, c_size_t)
gpu = list_gpus()[0]
assert allocate(buffer_type(gpu.name), gpu.free_bytes - int(sys.argv[1]))
print("taken", flush=True)
sys.stdin.read()
"""


@pytest.fixture(scope="module")
def random_model(tmp_path_factory):
    """Such a machine may have no network for the starter."""
    return write_random_model(tmp_path_factory.mktemp("random") / "random.gguf")


@contextmanager
def card_taken_but_for(spare_bytes):
    command = [sys.executable, "-c", _TAKE_MEMORY, str(spare_bytes)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as other:
        assert other.stdout.readline() == "taken\n"
        yield


def test_the_probe_agrees_with_nvidia_smi():
    query = ["nvidia-smi", "--query-gpu=pci.bus_id,name", "--format=csv,noheader"]
    names = dict(
        line.split(", ") for line in subprocess.check_output(query, text=True).splitlines()
    )
    usable = [gpu for gpu in json.loads(run("devices", "--json").stdout)["gpus"] if gpu["usable"]]
    print(json.dumps(usable, indent=1))
    assert usable
    for gpu in usable:
        assert names[gpu["pci_id"]] == gpu["description"]
        assert 0 < gpu["free_bytes"] <= gpu["total_bytes"]
        assert gpu["compute_capability"]


@pytest.mark.parametrize("line", ["", "-ngl 3", "--quantkv q8_0", "--moecpu 2"])
@pytest.mark.parametrize("kind", ["dense", "tied", "experts", "sliding", "hybrid"])
def test_planned_against_used(wide, kind, line):
    plan, report = load(wide[kind], line)
    assert plan.spec.gpu_layers
    for device in plan.devices:
        used = report.allocated.get(device.name, MemoryUse())
        print(kind, line, device.name, device.use, used, report.taken_bytes.get(device.name))
        assert used.weights_bytes == pytest.approx(device.use.weights_bytes, abs=MIB)
        assert used.cache_bytes == pytest.approx(device.use.cache_bytes, abs=MIB)
        buffers_bytes = device.use.total_bytes - device.scratch_bytes
        assert used.total_bytes == pytest.approx(buffers_bytes, abs=64 * MIB)
        assert report.taken_bytes.get(device.name, 0) <= used.total_bytes + device.reserve_bytes


def test_the_gpu_computes_what_the_cpu_does(random_model):
    on_gpu, on_cpu = (logits_of(load(random_model, line)[0].spec) for line in ("", "--usecpu"))
    assert distance(on_gpu, on_cpu) < 0.1


def test_a_card_that_is_mostly_taken_gets_a_smaller_plan(random_model):
    with (
        card_taken_but_for(GIB + 512 * MIB),
        Server(random_model, "--usecuda", 0, "-c", 32768) as server,
    ):
        assert server.generate(grammar=forcing("ok"))["text"] == "ok"
        assert "17 of 17 layers" not in server.log


def test_a_card_that_is_taken_after_planning_is_recovered_from(random_model, tmp_path):
    flags = (random_model, "--usecuda", 0, "-c", 32768)
    with Server(*flags, env={"PANNIER_HOME": str(tmp_path)}) as server:
        assert "17 of 17 layers" in server.log
        # The server restarts with the plan that it has, so it is held until the card is taken.
        server.process.send_signal(signal.SIGSTOP)
        engine = server.engine()
        engine.kill()
        wait_for(lambda: is_gone(engine))
        with card_taken_but_for(GIB + 256 * MIB):
            server.process.send_signal(signal.SIGCONT)
            assert server.generate(grammar=forcing("ok"))["text"] == "ok"
            assert "ran out of memory. Trying again" in server.log
