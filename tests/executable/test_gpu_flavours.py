"""For a cuda or vulkan file that PANNIER_TEST_EXECUTABLE names, on a machine with no GPU."""

import json

import pytest

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3000)]
COUNT_ON = {"prompt": "One, two, three,", "temperature": 0, "max_length": 4}


def devices(machine, **options):
    return json.loads(machine.run("devices", "--json", **options).stdout)


def test_with_no_driver_it_runs_on_the_cpu_and_says_why(machine, starter):
    found = devices(machine)
    if not found["gpu_backend"] or found["gpus"]:
        pytest.skip("needs a GPU flavour, and no GPU")
    with machine.serve(starter, "--contextsize", 256) as server:
        assert "so the CPU is used" in server.log and "driver" in server.log
        assert "four" in server.generate(**COUNT_ON)["text"]
    with machine.serve(starter, "--contextsize", 256, "--usecpu") as server:
        assert "driver" not in server.log
        mapped = [entry.path for entry in server.engine().memory_maps()]
        assert not any(f"ggml-{found['gpu_backend']}" in path for path in mapped)


def test_vulkan_runs_on_a_software_driver(machine, starter):
    # The engine passes over such a device unless it is named.
    software = {"GGML_VK_VISIBLE_DEVICES": "0"}
    if not any("llvmpipe" in gpu["description"] for gpu in devices(machine, env=software)["gpus"]):
        pytest.skip("needs the vulkan flavour, and Mesa's software driver")
    with machine.serve(starter, "--contextsize", 256, env=software) as server:
        assert "31 of 31 layers on GPU" in server.log and "where the plan said" not in server.log
        assert "four" in server.generate(**COUNT_ON)["text"]
