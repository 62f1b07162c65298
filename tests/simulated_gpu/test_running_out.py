"""Memory runs out at each stage of a load, or spills, and a smaller plan answers."""

import re
from dataclasses import replace

import pytest

from launcher.launching import spills
from launcher.units import MIB
from runtime.errors import EngineError
from tests.support.full_size_models import full_size_model
from tests.support.hosting import launched
from tests.support.settings import settings_of
from tests.support.simulated_cards import RTX_3060, RTX_3080, RTX_4060

_BATCH = "x" * 520


@pytest.fixture
def model(models):
    return full_size_model(models, "llama-1b")


def needs_by_stage(machine, model, line="", cards=(RTX_4060,)):
    """The last card's use in MiB after each stage, and the plan."""
    machine.install(*cards)
    with launched(model, settings_of(line)) as launch:
        at_rest = machine.peak_bytes()[-1]
        launch.generate(_BATCH)
    use = launch.report.allocated[f"CUDA{len(cards) - 1}"]
    sizes = {
        "weights": use.weights_bytes,
        "cache": use.weights_bytes + use.cache_bytes,
        "compute": use.total_bytes,
        "first batch": machine.peak_bytes()[-1],
    }
    assert at_rest < sizes["first batch"]
    return {stage: size / MIB for stage, size in sizes.items()}, launch.plans[0]


def leaving(card, usable_mib, **more):
    return replace(card, withheld_mib=card.total_mib - usable_mib, **more)


@pytest.mark.parametrize(
    ("stage", "logged"),
    [
        ("weights", "unable to allocate CUDA0 buffer"),
        ("cache", "failed to allocate buffer for kv cache"),
        ("compute", "failed to allocate compute pp buffers"),
        ("first batch", "CUDA error: out of memory"),
    ],
)
def test_each_stage_is_recovered_from_and_remembered(machine, model, stage, logged):
    needs, first = needs_by_stage(machine, model)
    machine.install(leaving(RTX_4060, needs[stage] - 1))
    with launched(model, settings_of()) as launch:
        # Even the request that met the shortage is answered.
        assert launch.generate(_BATCH).reply_tokens == 3
    assert launch.plans[0].spec.context_tokens == first.spec.context_tokens
    assert any(logged in line for line in launch.log)
    assert any("CUDA0 ran out of memory. Trying again with" in x for x in launch.said)
    with launched(model, settings_of()) as again:
        assert again.generate(_BATCH).reply_tokens == 3
    assert len(again.plans) == 1


def test_only_the_card_that_ran_out_is_lowered(machine, model):
    line = "-ts 1 1"
    needs, _ = needs_by_stage(machine, model, line, (RTX_3080, RTX_3060))
    machine.install(RTX_3080, leaving(RTX_3060, needs["first batch"] - 1))
    with launched(model, settings_of(line)) as launch:
        launch.generate(_BATCH)
    assert any(x.startswith("CUDA1 ran out of memory.") for x in launch.said)
    assert any('CUDA1 reported "out of memory" in cuMemCreate' in x for x in launch.said)


def test_what_the_user_set_is_not_lowered(machine, model):
    machine.install(leaving(RTX_4060, 1000))
    with pytest.raises(EngineError) as caught, launched(model, settings_of("-ngl 99 -c 4096")):
        pass
    assert re.search("ran out of memory .*CUDA0", caught.value.cause)
    assert caught.value.flags == ("--autofit",)


@pytest.mark.parametrize(
    ("card", "words"),
    [
        (leaving(replace(RTX_4060, total_mib=3500), 1900, spills=True), "has spilled into"),
        (replace(RTX_4060, taken_during_load_mib=6400, spills=True), "is full, with"),
    ],
)
def test_a_spill_is_noticed_and_planned_away(machine, model, monkeypatch, card, words):
    monkeypatch.setattr(spills, "DRIVER_CAN_SPILL", True)
    machine.install(card)
    with launched(model, settings_of()) as launch:
        launch.generate(_BATCH)
    (notice,) = (x for x in launch.said if "shared GPU memory" in x)
    assert words in notice
    assert "Trying again with" in notice
    room_mib = card.total_mib - card.withheld_mib - card.taken_during_load_mib
    assert machine.peak_bytes()[0] <= room_mib * MIB


def test_a_spill_of_the_users_own_layers_is_named_and_left(machine, model, monkeypatch):
    monkeypatch.setattr(spills, "DRIVER_CAN_SPILL", True)
    machine.install(leaving(replace(RTX_4060, total_mib=2700), 900, spills=True))
    with launched(model, settings_of("-ngl 99 -c 4096")) as launch:
        launch.generate(_BATCH)
    assert len(launch.plans) == 1
    assert any("has spilled into" in x and "--autofit" in x for x in launch.said)


def test_a_load_that_fits_is_not_taken_for_a_spill(machine, model, monkeypatch):
    monkeypatch.setattr(spills, "DRIVER_CAN_SPILL", True)
    machine.install(replace(RTX_4060, total_mib=3000, spills=True))
    with launched(model, settings_of()) as launch:
        assert launch.plans[0].devices[0].spare_bytes < 1100 * MIB
    assert not any("shared GPU memory" in notice for notice in launch.said)
