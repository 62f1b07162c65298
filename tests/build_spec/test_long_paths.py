import io
import os
import subprocess
import sys
import sysconfig
import tarfile
from pathlib import Path, PureWindowsPath

import pytest

from build_spec import engine_source, long_paths
from build_spec.prerequisites import SetupError
from build_spec.steps import CHECKOUT

# Windows takes no longer name for an account.
LONGEST_CACHE = PureWindowsPath("C:/Users", "n" * 20, "AppData/Local/pannier-build")
needs_pip = pytest.mark.skipif(sys.platform == "win32", reason="the Python under Wine lacks pip")


def depth_of(folder):
    return max(len(str(path.relative_to(folder))) for path in folder.rglob("*"))


@needs_pip
def test_the_unpacked_source_is_shallow_and_has_what_cmake_reads(tmp_path):
    source = engine_source.unpacked_source(tmp_path, patched=False)
    assert len("unpacking/") + depth_of(tmp_path) <= long_paths.BUILD_DEPTH
    assert (source / "vendor/llama.cpp/ui/apps/chat/CMakeLists.txt").exists()


@needs_pip
def test_pip_fetches_the_source_without_unpacking_or_running_it(tmp_path):
    # The stand-in's build backend runs in the folder that pip has unpacked, and lists it.
    backend = f"""
import pathlib
def prepare_metadata_for_build_wheel(folder, config_settings=None):
    pathlib.Path({str(tmp_path / "seen")!r}).write_text(str(list(pathlib.Path().rglob("*"))))
    (facts := pathlib.Path(folder, "deep-1.dist-info")).mkdir()
    (facts / "METADATA").write_text("Metadata-Version: 2.1\\nName: deep\\nVersion: 1\\n")
    return facts.name
"""
    files = {
        "pyproject.toml": '[build-system]\nrequires=[]\nbuild-backend="own"\nbackend-path=["."]',
        "own.py": backend,
        "vendor/llama.cpp/src/used.cpp": "",
        "vendor/llama.cpp/ui/apps/chat/src/unused.svelte": "",
    }
    with tarfile.open(tmp_path / "deep-1.tar.gz", "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(f"deep-1/{name}")
            member.size = len(text.encode())
            archive.addfile(member, io.BytesIO(text.encode()))
    (tmp_path / "to").mkdir()
    options = (tmp_path / "to/deep-1.tar.gz", "--no-index", "--find-links", tmp_path)
    command = [sys.executable, "-m", "build_spec.pip_download", *options, "deep"]
    subprocess.run(command, cwd=CHECKOUT, check=True)
    assert not (tmp_path / "seen").exists()
    assert (tmp_path / "to/deep-1.tar.gz").read_bytes() == (tmp_path / "deep-1.tar.gz").read_bytes()


def test_the_installed_libraries_are_no_deeper_than_set_up_expects():
    libraries = Path(sysconfig.get_path("purelib"))
    names = (
        os.path.relpath(folder, libraries) + "/" + name
        for folder, _, files in os.walk(libraries)
        for name in files
        if not name.endswith(".pyc")
    )
    compiled = len("__pycache__/.cpython-311c")
    deepest = max(len(name) + (compiled if name.endswith(".py") else 0) for name in names)
    assert len("Lib/site-packages/") + deepest <= long_paths.DEV_VENV_DEPTH


@pytest.mark.parametrize("flavour", ["cpu", "cuda"])
def test_any_accounts_cache_has_room_to_build(monkeypatch, flavour):
    monkeypatch.setattr(sys, "platform", "win32")
    work = engine_source.work_folder(
        LONGEST_CACHE / f"portable-{engine_source.VERSION}-{flavour}-123456789012"
    )
    long_paths.check_build_folder(work, flavour)
    assert work.parent == LONGEST_CACHE


def test_a_deep_cache_is_refused_for_its_length(monkeypatch):
    monkeypatch.setattr(sys, "platform", "win32")
    with pytest.raises(SetupError, match=r"(?s)Windows takes 259.*PANNIER_BUILD_CACHE"):
        long_paths.check_build_folder(LONGEST_CACHE / ("x" * 70), "cpu")
