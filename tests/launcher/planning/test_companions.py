"""The projector, in plans and in real loads."""

import pytest

from launcher.units import MIB
from runtime.protocol import CPU, ENCODED_IMAGES_BYTES
from tests.support import tiny_companions
from tests.support.loading import load
from tests.support.planning import gpu, layout_of, plan_of


@pytest.fixture(scope="module")
def projector(tmp_path_factory):
    path = tmp_path_factory.mktemp("projector") / "mmproj.gguf"
    return tiny_companions.write_projector(path, text_width=1024, hidden=16384)


def test_a_projector_takes_what_was_planned_on_the_cpu_and_on_a_worker(wide, workers, projector):
    for line, device in (("--usecpu", CPU), (f"--rpctargets {workers[0].endpoint}", "RPC0")):
        plan, report = load(wide["dense"], f"--mmproj {projector} {line}")
        planned = next(x.use.other_bytes for x in plan.devices if x.name == device)
        planned -= ENCODED_IMAGES_BYTES if device == CPU else 0
        assert planned > layout_of(projector).size_bytes + 10 * MIB
        assert abs(report.allocated[device].other_bytes - planned) < MIB


def test_layers_make_room_for_the_projector_unless_it_is_to_stay_in_ram(wide, projector):
    line = "-c 32768 -b 32 --autofitpadding 0"
    need = plan_of(wide["dense"], line, gpus=[gpu("CUDA0")]).devices[0].use.total_bytes
    cards = [gpu("CUDA0", need + MIB)]
    on_gpu = plan_of(wide["dense"], f"{line} --mmproj {projector}", gpus=cards)
    in_ram = plan_of(wide["dense"], f"{line} --mmproj {projector} --mmprojcpu", gpus=cards)
    assert (on_gpu.spec.projector.device, in_ram.spec.projector.device) == ("CUDA0", CPU)
    assert on_gpu.spec.gpu_layers < in_ram.spec.gpu_layers == 5
    assert on_gpu.devices[0].spare_bytes >= 0


def test_a_projector_too_large_for_the_gpu_runs_on_the_cpu_with_a_notice(wide, projector):
    line = f"--mmproj {projector} --autofitpadding 0"
    plan = plan_of(wide["dense"], line, gpus=[gpu("CUDA0", 30 * MIB)])
    assert (plan.spec.projector.device, plan.problem) == (CPU, None)
    assert any("runs on the CPU" in notice for notice in plan.notices)


def test_one_token_limit_sets_both_and_the_side_is_held_within_its_range(model, companions):
    line = f"--mmproj {companions['fixed']} --visionmaxtokens 64 --visionmaxres 99999"
    spec = plan_of(model, line).spec.projector
    assert (spec.least_tokens, spec.most_tokens, spec.longest_side) == (64, 64, 2048)
