import json
import math
import subprocess
import sys
from dataclasses import replace

import pytest

from launcher.hardware import bandwidth
from launcher.hardware.machine import Cpu, Machine
from launcher.planning.residents import make_plan
from launcher.planning.tuning import Tuning
from launcher.storage import cache_folder
from launcher.units import GIB
from tests.support.full_size_models import full_size_model
from tests.support.planning import inputs_of

MACHINE = Machine(Cpu(2, 2), (), None)


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("PANNIER_HOME", str(tmp_path))


def test_it_is_measured_once_for_each_machine_and_not_for_a_tiny_model():
    assert bandwidth.with_bandwidth(MACHINE, 1 << 20) == MACHINE
    measured = bandwidth.with_bandwidth(MACHINE, GIB)
    assert min(measured.cpu.core_bytes_per_s, measured.cpu.ram_bytes_per_s) > 0
    assert bandwidth.with_bandwidth(MACHINE, GIB) == measured
    other = bandwidth.with_bandwidth(replace(MACHINE, cpu=Cpu(1, 1)), GIB)
    assert other.cpu.core_bytes_per_s != measured.cpu.core_bytes_per_s


@pytest.mark.parametrize(
    "damage",
    [{"until": 0}, {"until": "soon"}, None, *({"one_core": x} for x in (0, 1, 1e30, math.nan))],
)
def test_a_stale_or_damaged_figure_is_measured_again(damage):
    bandwidth.with_bandwidth(MACHINE, GIB)
    path = cache_folder() / "bandwidth.json"
    kept = json.loads(path.read_text()) | {"all_cores": 2e8}
    path.write_text(json.dumps(kept | damage) if damage else "{")
    assert bandwidth.with_bandwidth(MACHINE, GIB).cpu.ram_bytes_per_s != 2e8


def test_the_estimate_follows_it_but_a_tuning_keeps_its_meaning(tmp_path):
    inputs = inputs_of(full_size_model(tmp_path, "llama-8b", with_vocabulary=False))

    def speed(one_core, all_cores, **changes):
        cpu = replace(inputs.machine.cpu, core_bytes_per_s=one_core, ram_bytes_per_s=all_cores)
        changed = replace(inputs, machine=replace(inputs.machine, cpu=cpu), **changes)
        return make_plan(changed).tokens_per_s

    assert speed(20e9, 60e9) == pytest.approx(2 * speed(20e9, 30e9), rel=0.05)
    assert speed(5e9, 60e9) == speed(20e9, 20e9)
    tuned = speed(20e9, 60e9, tuning=Tuning(speed_factor=1.5))
    assert tuned == pytest.approx(1.5 * make_plan(inputs).tokens_per_s)


def test_a_start_that_measures_nothing_does_not_wait_for_numpy():
    code = "import sys, launcher.cli.modes.serve; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
