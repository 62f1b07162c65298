"""`plan --gpus` against what the real CUDA backend allocated on simulated cards.

tests/simulated_gpu makes the recordings. -s prints the errors.
"""

import json
from dataclasses import replace

import pytest

from launcher.launching.planner import Planner
from launcher.models.reading import read_layout
from launcher.planning.residents import make_plan
from launcher.probing.simulated_machine import simulated_machine
from launcher.units import MIB
from tests.support.cuda_rigs import MOST_EXCESS_BYTES, RECORDINGS, RIGS
from tests.support.full_size_models import full_size_model
from tests.support.settings import settings_of


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("full-size")


@pytest.mark.parametrize("name", RIGS)
def test_a_plan_for_absent_cards_is_what_they_would_hold(models, name):
    rig, recording = RIGS[name], json.loads((RECORDINGS / f"{name}.json").read_text())
    # A projector is sized by loading it, and it looks up tokens.
    with_vocabulary = "--mmproj" in rig.flags
    model = read_layout(full_size_model(models, rig.model, with_vocabulary))
    line = f"{rig.flags_in(models, with_vocabulary)} {recording['placement']}"
    simulated = simulated_machine(",".join(f"{card.free_mib}M" for card in rig.cards), None)
    if name == "volta":
        # It alone converts whole matrices for a prompt, and --gpus cannot name a generation.
        simulated = replace(simulated, gpus=(replace(simulated.gpus[0], compute_capability=700),))
    plan_report = Planner().plan(settings_of(line, rig.config), model, simulated)
    # As alternatives, the library and the window's slider are planned.
    without_dry_run = make_plan(replace(plan_report.inputs, compute_corrections={}))
    for device, estimate, peak in zip(
        plan_report.plan.devices, without_dry_run.devices, recording["peak_bytes"], strict=False
    ):
        excess, first_excess = (x.use.total_bytes - peak for x in (device, estimate))
        print(f"\n{name} {device.name}: {excess / MIB:+.0f} MiB ({first_excess / MIB:+.0f})")
        buffers = recording["buffers"][device.name]
        logged = replace(device.use, compute_bytes=device.use.compute_bytes - device.scratch_bytes)
        for part in ("weights_bytes", "cache_bytes", "compute_bytes"):
            assert getattr(logged, part) == pytest.approx(buffers[part], abs=MIB), part
        assert 0 <= excess <= MOST_EXCESS_BYTES
        assert 0 <= first_excess <= 3 * MOST_EXCESS_BYTES
