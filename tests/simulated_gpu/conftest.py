"""The real CUDA backend and the real probe, on cards that are simulated.

python3 run.py test --flavour cuda --simulated
"""

import os
import subprocess
from dataclasses import replace
from pathlib import Path

import pytest

from build_spec import cuda_kit
from build_spec.simulated_cuda import simulated_engine_libraries
from launcher.hardware.ram import probe_ram
from launcher.probing import survey
from launcher.units import GIB
from tests.support.simulated_cards import Machine

# They need a long build, so they run only when they are asked for.
collect_ignore_glob = [] if os.environ.get("PANNIER_TEST_SIMULATED_CUDA") else ["test_*.py"]

_SOURCES = sorted(Path(__file__).with_name("stand_in").glob("*.c"))


@pytest.fixture(scope="session")
def engine_folder(tmp_path_factory):
    """The stand-in is one library under all of NVIDIA's names, so they share their state."""
    folder, kit = tmp_path_factory.mktemp("engine"), cuda_kit.complete_kit()
    for library in simulated_engine_libraries():
        (folder / library.name).symlink_to(library)
    runtime, cublas, cublas_lt = (path.name for path in kit.libraries)
    versions = folder / "versions.map"
    versions.write_text(
        f"{runtime} {{ cuda*; __cuda*; }}; {cublas} {{ cublas[A-KM-Z]*; }};"
        f"{cublas_lt} {{ cublasLt*; }};"
    )
    options = ("-shared", "-fPIC", "-O1", "-Wall", "-Werror", f"-Wl,--version-script={versions}")
    headers = (f"-I{path}" for path in kit.include_folders)
    subprocess.run(["cc", *options, *headers, *_SOURCES, "-o", folder / runtime], check=True)
    for name in (cublas, cublas_lt, "libcuda.so.1", "libnvidia-ml.so.1"):
        (folder / name).symlink_to(runtime)
    return folder


@pytest.fixture
def machine(engine_folder, tmp_path, monkeypatch):
    for name in ("LLAMA_CPP_LIB_PATH", "MTMD_CPP_LIB", "LD_LIBRARY_PATH"):
        monkeypatch.setenv(name, str(engine_folder))
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("SIMULATED_CARDS", str(tmp_path / "cards"))
    monkeypatch.setenv("PANNIER_HOME", str(tmp_path / "home"))
    # The stand-in keeps a large model's weights in next to no RAM.
    monkeypatch.setattr(survey, "probe_ram", lambda: replace(probe_ram(), free_bytes=64 * GIB))
    return Machine(tmp_path / "cards")


@pytest.fixture(scope="session")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("full-size")
