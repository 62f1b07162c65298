import sys

import pytest

from launcher.hardware.machine import Gpu
from launcher.hardware.stock_engine import stock_engine_notice


def notice(*backends):
    return stock_engine_notice(Gpu(f"{x}0", x, "A card", 1, 1) for x in backends)


@pytest.fixture(autouse=True)
def installed_libraries(monkeypatch):
    monkeypatch.delenv("LLAMA_CPP_LIB_PATH", raising=False)


@pytest.mark.parametrize(
    ("backends", "ending"),
    [
        ((), "install_engine"),
        (("RPC",), "install_engine"),
        (("RPC", "CUDA"), "install_engine --flavour cuda"),
        (("Vulkan",), "install_engine --flavour vulkan"),
    ],
)
def test_the_command_keeps_the_gpu_backend(backends, ending):
    assert notice(*backends).endswith(ending)
    assert sys.executable in notice(*backends)


def test_a_backend_that_has_no_flavour_needs_its_cmake_arguments():
    assert "CMAKE_ARGS set for ROCm" in notice("ROCm")


def test_no_command_is_given_that_other_libraries_would_override(monkeypatch):
    monkeypatch.setenv("LLAMA_CPP_LIB_PATH", "elsewhere")
    assert "LLAMA_CPP_LIB_PATH" in notice()
    assert "install_engine" not in notice()
