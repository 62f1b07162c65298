import json
import subprocess
from pathlib import Path

import psutil
import pytest

from launcher.hardware.advice import unusable_cards
from launcher.hardware.nvidia import NvidiaProbe, as_gpu, has_nvidia_hardware
from launcher.units import GIB, MIB
from runtime.protocol import Device, EngineBuild
from tests.support.pannier import run
from tests.support.system import IS_WINDOWS, windows_lacks


@pytest.fixture(scope="module")
def driver(tmp_path_factory):
    """The environment in which the real binding finds the stand-in library."""
    if IS_WINDOWS:
        pytest.skip("Windows lacks cc, which builds the stand-in for NVIDIA's library")
    folder = tmp_path_factory.mktemp("nvml")
    source = Path(__file__).with_name("fake_nvml.c")
    subprocess.run(
        ["cc", "-shared", "-fPIC", source, "-o", folder / "libnvidia-ml.so.1"], check=True
    )
    return {"LD_LIBRARY_PATH": str(folder)}


@pytest.fixture
def report(driver, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", driver["LD_LIBRARY_PATH"])
    return NvidiaProbe().report()


def test_devices_shows_what_the_driver_knows(driver):
    listing = json.loads(run("devices", "--json", env=driver).stdout)
    first, second = (gpu for gpu in listing["gpus"] if not gpu["usable"])
    expected = {
        "description": "NVIDIA GeForce RTX 3090",
        "free_bytes": 22000 * MIB,
        "total_bytes": 24 * GIB,
        "compute_capability": "8.6",
        "driver": "580.65",
    }
    assert expected.items() <= first.items()
    assert (round(first["bandwidth_bytes_per_s"] / 1e9), second["bandwidth_bytes_per_s"]) == (
        936,
        0,
    )
    assert first["users"] == [{"pid": 1, "name": psutil.Process(1).name(), "used_bytes": 2 * GIB}]
    text = run("devices", env=driver).stdout
    assert all(words in text for words in ("936 GB/s", "with 2.0 GiB", "--flavour cuda", "CUDA 12"))


def test_a_launch_says_that_a_card_goes_unused(driver, model):
    result = run(model, "-p", "Hi", env=driver)
    assert (result.returncode, "cannot use the NVIDIA GeForce RTX 3090" in result.stderr) == (
        0,
        True,
    )
    assert "RTX 3090" not in run(model, "-p", "Hi", "--usecpu", env=driver).stderr


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("mismatch", "version mismatch"),
        ("crash", "driver crashed"),
        ("lost", "card 0 fails with 'GPU is lost'"),
        ("unloaded", "No NVIDIA driver"),
        pytest.param("hang", "did not answer within 5 seconds", marks=pytest.mark.slow),
    ],
)
def test_a_sick_driver_gets_a_sentence(driver, monkeypatch, fault, words):
    for name, value in (driver | {"FAKE_NVML": fault}).items():
        monkeypatch.setenv(name, value)
    (problem,) = NvidiaProbe().report().problems
    assert words in problem


def test_cards_are_joined_by_pci_id_and_not_by_number(report):
    only_the_second = Device(
        "CUDA0", "CUDA", "Tesla P40", 24 * GIB, 24 * GIB, pci_id="0000:41:00.0"
    )
    assert as_gpu(only_the_second, report.cards).free_bytes == 23000 * MIB
    (hidden,) = unusable_cards(
        report, [only_the_second], {"CUDA_VISIBLE_DEVICES": "1"}, EngineBuild()
    )
    assert "RTX 3090" in hidden
    assert "CUDA_VISIBLE_DEVICES is '1'" in hidden
    through_vulkan = Device("Vulkan1", "Vulkan", "RTX 3090", GIB, 24 * GIB, pci_id="0000:0a:00.0")
    joined = as_gpu(through_vulkan, report.cards)
    assert (joined.free_bytes, joined.bandwidth_bytes_per_s > 9e11) == (GIB, True)


@windows_lacks("sysfs")
def test_a_card_is_noticed_without_its_driver(tmp_path):
    assert not has_nvidia_hardware(tmp_path)
    slot = tmp_path / "sys/bus/pci/devices/0000:01:00.0"
    slot.mkdir(parents=True)
    (slot / "vendor").write_text("0x10de\n")
    (slot / "class").write_text("0x030000\n")
    assert has_nvidia_hardware(tmp_path)
