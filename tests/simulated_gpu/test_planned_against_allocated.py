"""Each rig's plan against the most that each of its cards then held. -s prints the errors.

PANNIER_TEST_RECORD=1 rewrites the recordings that tests/launcher/planning holds the planner to.
"""

import json
import os
import re
from dataclasses import asdict

import pytest

from launcher.planning import plan_view
from launcher.units import MIB
from runtime.protocol import Image
from tests.support import tiny_companions
from tests.support.cuda_rigs import MOST_EXCESS_BYTES, RECORDINGS, RIGS
from tests.support.full_size_models import full_size_model
from tests.support.hosting import launched
from tests.support.settings import settings_of

_RECORDED_LINE = re.compile(r"  Device \d|buffer size =|offloaded \d|pipeline parallelism")
_NOTICES = {
    "row-split": "cannot split by row",
    "tensor-split": "splitmode tensor is refused",
    "half-used": "CUDA0 is also used by",
}


@pytest.mark.parametrize("name", RIGS)
def test_no_card_holds_more_than_planned_nor_much_less(machine, models, name):
    rig = RIGS[name]
    machine.install(*rig.cards)
    settings = settings_of(rig.flags_in(models), rig.config)
    with launched(full_size_model(models, rig.model), settings) as launch:
        assert launch.generate("x" * rig.prompt_tokens).prompt_tokens >= rig.prompt_tokens
        (plan,) = launch.plans
        if plan.spec.projector:
            side = plan.spec.projector.longest_side
            picture = tiny_companions.file_of(tiny_companions.noise(size=(side, side)))
            launch.generate("<i>", images=(Image("<i>", picture, (side, side)),))
    peaks = machine.peak_bytes()
    print(f"\n{plan_view.summary(plan)}", *launch.said, sep="\n")
    excesses = [x.use.total_bytes - peak for x, peak in zip(plan.devices, peaks, strict=False)]
    print(name, "over by", [round(excess / MIB) for excess in excesses], "MiB")
    if os.environ.get("PANNIER_TEST_RECORD"):
        _record(name, plan, launch, peaks)
    assert all(peaks), "every card is needed"
    assert all(0 <= excess <= MOST_EXCESS_BYTES for excess in excesses)
    assert not any("report this" in notice for notice in launch.said)
    if name in _NOTICES:
        assert any(_NOTICES[name] in notice for notice in launch.said)


def _record(name, plan, launch, peaks):
    loads = [index for index, line in enumerate(launch.log) if "loaded meta data" in line]
    first_of_the_load = loads[-2 if plan.spec.draft_model else -1]
    lines = [x for x in launch.log if x.startswith("  Device")] + launch.log[first_of_the_load:]
    recording = {
        "placement": plan_view.as_flags(plan),
        "peak_bytes": peaks,
        "buffers": {device: asdict(use) for device, use in launch.report.allocated.items()},
        "log": [line for line in lines if _RECORDED_LINE.search(line)],
    }
    RECORDINGS.mkdir(exist_ok=True)
    (RECORDINGS / f"{name}.json").write_text(json.dumps(recording, indent=1) + "\n")
