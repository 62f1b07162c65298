import pytest

from launcher.planning.residents import make_plan
from launcher.units import GIB, MIB
from tests.support.planning import gpu, inputs_of


@pytest.mark.parametrize("line", ["", "--ramcache 99999"])
@pytest.mark.parametrize("ram_mib", [100, 600, 620, 4096])
def test_saved_conversations_take_only_what_the_model_leaves(wide, line, ram_mib):
    plan, without = (
        make_plan(inputs_of(wide["dense"], each, ram=ram_mib * MIB))
        for each in (line, "--ramcache 0")
    )
    ram = plan.devices[-1]
    assert plan.devices == without.devices
    assert plan.spec.saved_ram_bytes <= max(0, ram.spare_bytes - ram.reserve_bytes)
    assert any("ramcache asks for" in notice for notice in plan.notices) == bool(line)


def test_with_room_it_is_two_full_caches_or_what_was_asked(wide):
    plan = make_plan(inputs_of(wide["dense"]))
    assert plan.spec.saved_ram_bytes == 2 * plan.devices[-1].use.cache_bytes > 0
    assert make_plan(inputs_of(wide["dense"], "--cache-ram 5")).spec.saved_ram_bytes == 5 * MIB


@pytest.mark.parametrize(("flags", "devices"), [("", ("CUDA0",)), ("--draftgpulayers 0", ())])
def test_a_draft_model_is_counted_where_it_goes(wide, flags, devices):
    line, gpus = f"--draftmodel {wide['tied']} {flags}", [gpu("CUDA0", 8 * GIB)]
    plan, alone = (make_plan(inputs_of(wide["dense"], x, gpus=gpus)) for x in (line, ""))
    at = 0 if devices else -1
    assert plan.spec.draft_model.devices == devices
    more = plan.devices[at].use.other_bytes - alone.devices[at].use.other_bytes
    assert more > wide["tied"].stat().st_size
