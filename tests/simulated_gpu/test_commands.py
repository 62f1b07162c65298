"""The program itself, on simulated cards."""

import getpass
import json
from dataclasses import replace

import pytest

from launcher.units import MIB
from tests.support.pannier import Server, assert_explained, forcing, run
from tests.support.simulated_cards import (
    GTX_980_TI,
    RTX_3060,
    RTX_3080,
    RTX_3090,
    RTX_4060,
    RTX_5080,
)

_FUTURE = replace(RTX_5080, name="A card of 2028", capability="13.0")


def devices(**environment):
    return json.loads(run("devices", "--json", env=environment).stdout)


def usable(report):
    return {x["name"]: x["description"] for x in report["gpus"] if x["usable"]}


@pytest.mark.parametrize(
    ("environment", "order"),
    [
        ({}, (RTX_3060, RTX_3090)),
        ({"CUDA_DEVICE_ORDER": "FASTEST_FIRST"}, (RTX_3090, RTX_3060)),
        ({"CUDA_VISIBLE_DEVICES": "1,0"}, (RTX_3090, RTX_3060)),
        ({"CUDA_VISIBLE_DEVICES": "1"}, (RTX_3090,)),
    ],
)
def test_cards_are_known_however_the_driver_and_the_engine_number_them(
    machine, wide, environment, order
):
    machine.install(replace(RTX_3090, pci_bus=0xC1), replace(RTX_3060, pci_bus=0x0A))
    gpus = [x for x in devices(**environment)["gpus"] if x["usable"]]
    assert [(x["description"], x["free_bytes"]) for x in gpus] == [
        (card.name, card.total_mib * MIB) for card in order
    ]
    assert [round(x["bandwidth_bytes_per_s"] / 1e9) for x in gpus] == [
        {RTX_3090: 936, RTX_3060: 360}[card] for card in order
    ]
    assert run(wide["dense"], "-p", "Hi", env=environment).returncode == 0
    fastest, other = machine.peak_bytes()
    assert (fastest > 0, other) == (True, 0)


def test_a_card_older_than_the_build_is_not_offered_and_keeps_its_number(machine, wide):
    machine.install(GTX_980_TI, RTX_3080, RTX_3060)
    report = devices()
    assert usable(report) == {"CUDA1": RTX_3080.name, "CUDA2": RTX_3060.name}
    (notice,) = report["notices"]
    assert "GTX 980 Ti) is left out: its compute capability is 5.2" in notice
    assert run(wide["dense"], "-p", "Hi", "--usecuda", 1).returncode == 0
    assert [size > 0 for size in machine.peak_bytes()] == [False, True, False]


@pytest.mark.parametrize("has_ptx", [True, False])
def test_a_card_newer_than_the_build_is_offered_if_a_kernel_runs(machine, wide, has_ptx):
    machine.install(replace(_FUTURE, has_kernels=has_ptx))
    assert bool(usable(devices())) == has_ptx
    result = run(wide["dense"], "-p", "Hi")
    assert result.returncode == 0
    assert ("is left out" in result.stderr, "layers on GPU" in result.stderr) == (
        not has_ptx,
        has_ptx,
    )


def test_a_cuda_failure_keeps_its_reason(machine, wide):
    machine.install(replace(RTX_4060, has_kernels=False))
    words = 'CUDA0 reported "no kernel image is available for execution on the device"'
    assert_explained(run(wide["dense"], "-p", "Hi"), 3, words, "--flavour cuda")


def test_cuda_says_why_it_finds_no_card(machine):
    machine.install()
    assert "no CUDA-capable device is detected" in " ".join(devices()["notices"])


def test_a_server_answers_from_two_cards_and_gives_their_memory_back(machine, wide):
    machine.install(RTX_3080, RTX_3060)
    with Server(wide["sliding"], "-ts", 1, 1) as server:
        assert server.generate(grammar=forcing("ok"))["text"] == "ok"
        assert all(x["users"] and x["free_bytes"] < x["total_bytes"] for x in devices()["gpus"])
    assert all(x["free_bytes"] == x["total_bytes"] for x in devices()["gpus"])


def test_check_fails_on_kernels_that_compute_nothing(machine, tmp_path):
    machine.install(RTX_3090, RTX_4060)
    result = run("check", "--json")
    print(result.stdout)
    report = json.loads(result.stdout)
    assert (result.returncode, report["passed"]) == (1, False)
    # How fast the stand-in is means nothing.
    outcomes = {(x["name"], x["device"]): x["passed"] for x in report["checks"]}
    assert {key: passed for key, passed in outcomes.items() if key[0] != "speed"} == {
        ("devices", "machine"): True,
        **{("memory", x): True for x in ("CPU", "CUDA0", "CUDA1", "CUDA0+CUDA1")},
        **{("logits", x): x == "CPU" for x in ("CPU", "CUDA0", "CUDA1", "CUDA0+CUDA1")},
        ("recovery", "CUDA1"): True,
    }
    assert "CUDA1 ran out of memory. Trying again" in report["checks"][-1]["detail"]
    assert "pid" not in result.stdout
    assert not list(tmp_path.glob("home/ceilings/*"))


def test_check_goes_on_past_a_card_that_fails_and_names_no_path(machine, tmp_path):
    machine.install(replace(RTX_4060, has_kernels=False), RTX_3060)
    result = run("check")
    print(result.stdout)
    assert result.returncode == 1
    lines = {tuple(line.split()[:3]): line for line in result.stdout.splitlines()}
    assert "no kernel image" in lines["FAILED", "load", "CUDA0"]
    assert {("ok", "memory", "CUDA1"), ("ok", "recovery", "CUDA1")} <= lines.keys()
    assert not any(word in result.stdout for word in (getpass.getuser(), "/tmp", tmp_path.name))
