"""Plans against what the engine then allocates. -s prints the errors."""

import pytest

from launcher.launching.audit import audit
from launcher.units import GIB, MIB
from runtime.protocol import Loaded, MemoryUse
from tests.support.engine import distance
from tests.support.loading import load, logits_of
from tests.support.mtp_models import ARCHITECTURES, write_mtp_model
from tests.support.planning import gpu, plan_of
from tests.support.tiny_models import write_lora
from tests.support.workers import reserves_for, targets

CASES = [
    ("dense", ""),
    ("dense", "--quantkv q8_0"),
    ("dense", "-nofa -c 3000"),
    ("dense", "--lowvram"),
    ("tied", ""),
    ("experts", ""),
    ("experts", "--moecpu 3"),
    ("sliding", ""),
    ("sliding", "--noswa --quantkv q4_0"),
    ("hybrid", ""),
]


def assert_as_planned(plan, report):
    for device in plan.devices:
        used = report.allocated.get(device.name, MemoryUse())
        errors = [abs(vars(used)[key] - size) / MIB for key, size in vars(device.use).items()]
        print(f"\nerror {device.name}", *(f"{error:.2f}" for error in errors))
        assert max(errors[:2]) <= 1
        assert sum(errors) <= 64


@pytest.mark.parametrize(("kind", "line"), CASES)
def test_on_the_cpu(wide, kind, line):
    assert_as_planned(*load(wide[kind], f"--usecpu {line}"))


@pytest.mark.parametrize(("kind", "line"), CASES)
def test_split_by_hand_over_two_workers_and_the_cpu(wide, workers, kind, line):
    plan, report = load(wide[kind], f"--rpctargets {targets(workers[:2])} -ngl 4 -ts 1 2 {line}")
    assert [device.layers for device in plan.devices[:2]] == [2, 2]
    assert not any(device.compute_is_estimate for device in plan.devices)
    assert_as_planned(plan, report)


@pytest.mark.parametrize("kind", ["dense", "tied", "experts", "sliding", "hybrid"])
def test_split_automatically_over_three_small_workers(wide, workers, kind):
    card = plan_of(wide[kind], "-b 32", gpus=[gpu("CUDA0")]).devices[0]
    need = card.use.total_bytes - card.scratch_bytes
    sizes = [round(need * share / MIB) for share in (0.4, 0.45, 0.5)]
    plan, report = load(wide[kind], f"--rpctargets {targets(workers)} -b 32 {reserves_for(sizes)}")
    assert len(plan.spec.devices) == 3
    assert_as_planned(plan, report)
    for device, size in zip(plan.devices, sizes, strict=False):
        assert report.allocated.get(device.name, MemoryUse()).total_bytes <= (size + 1) * MIB


def test_a_lora_is_counted_where_its_layer_is(wide, workers, tmp_path):
    lora = write_lora(tmp_path / "lora.gguf", width=1024, rank=512)
    plan, report = load(wide["dense"], f"--rpctargets {workers[0].endpoint}", lora)
    assert plan.devices[0].use.other_bytes == report.allocated["RPC0"].other_bytes == 4 * MIB


@pytest.mark.parametrize(
    ("kind", "line"), [("dense", "-ts 1 1 1"), ("experts", "-ts 1 0 1 -ot exps=RPC1")]
)
def test_a_split_computes_what_one_device_does(tiny, workers, kind, line):
    split = load(tiny[kind], f"--rpctargets {targets(workers)} {line}")[0].spec
    alone = load(tiny[kind], "--usecpu")[0].spec
    assert len(split.devices) == 3
    assert distance(logits_of(split, workers), logits_of(alone)) < 0.01


@pytest.mark.parametrize(
    ("allocated_mib", "taken_mib", "words"),
    [
        (0, 300, None),
        (500, 500, "where the plan said"),
        (0, 2000, "to its driver or another program"),
        (0, -900, None),
    ],
)
def test_a_gap_is_reported(model_72b, allocated_mib, taken_mib, words):
    """The figures are on top of the plan's."""
    plan = plan_of(model_72b, gpus=[gpu("CUDA0", 24 * GIB)])
    planned = plan.devices[0].use.total_bytes - plan.devices[0].scratch_bytes
    allocated = {"CUDA0": MemoryUse(planned + allocated_mib * MIB), "CPU": plan.devices[1].use}
    notices = list(audit(plan, Loaded(None, allocated, {"CUDA0": planned + taken_mib * MIB})))
    assert [words in notice for notice in notices] == ([True] if words else [])


@pytest.mark.parametrize("architecture", ARCHITECTURES)
def test_an_mtp_layer_is_counted(workers, tmp_path, architecture):
    model = write_mtp_model(tmp_path / "model.gguf", architecture, width=1024)
    for line in ("--usecpu", f"--rpctargets {targets(workers[:2])} -ngl 4 -ts 1 2"):
        plan, report = load(model, line)
        assert plan.spec.mtp
        assert_as_planned(plan, report)
