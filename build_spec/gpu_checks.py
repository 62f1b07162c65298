"""Builds the CUDA engine and runs every GPU check, on a Linux machine that has no network.

python3 -m build_spec.gpu_checks pack    where there is a network: fills .gpu-kit/
python3 -m build_spec.gpu_checks run     beside the GPU: goes on for at most nine minutes
"""

import argparse
import contextlib
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
import tarfile
import tempfile
import time
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from build_spec import engine_source, flavours
from build_spec.environment import requirements
from build_spec.prerequisites import SetupError, check_compiler
from build_spec.steps import (
    CHECK_NETWORK,
    CHECKOUT,
    CONSTRAINTS,
    cache_folder,
    digest,
    pip,
    run_step,
    say,
)

KIT = CHECKOUT / ".gpu-kit"
UNFINISHED = 75
_ENGINE_DIGEST = digest(engine_source.SOURCE_SHA256, engine_source.PATCHES_DIGEST)
_SOURCE = KIT / f"engine-{_ENGINE_DIGEST}.tar.gz"
_LEFT_OUT = re.compile(r"/(\.git|docs|models|tests|examples|media|static|demo)(/|$)")
_KEPT = re.compile(r"/(src|mtmd)/models(/|$)")
_TEST_PACKAGES = ("httpx", "hypothesis", "pytest", "pytest-timeout")
_WHEEL_PLATFORMS = [f"manylinux{x}_x86_64" for x in ("2014", "_2_17", "_2_27", "_2_28", "_2_34")]
_CMAKE_FLAGS = (
    *("-DCMAKE_BUILD_TYPE=Release", "-DBUILD_SHARED_LIBS=ON", "-DGGML_RPC=ON", "-DMTMD_VIDEO=OFF"),
    *("-DLLAMA_BUILD_TESTS=OFF", "-DLLAMA_BUILD_EXAMPLES=OFF", "-DLLAMA_BUILD_APP=OFF"),
    *("-DLLAMA_USE_PREBUILT_UI=OFF", "-DLLAMA_OPENSSL=OFF", "-DGGML_CUDA_NCCL=OFF"),
)
_STOPPING_S = 10


@dataclass(frozen=True)
class _Step:
    name: str
    command: Sequence[object]
    # Later steps cannot do without it. Any other may fail, and the rest still runs.
    is_needed: bool = False


def pack(python_version: str) -> None:
    shutil.rmtree(KIT, ignore_errors=True)
    KIT.mkdir()
    packages = [x for x in requirements(dev_tools=False) if not x.startswith("PySide6")]
    target = (f"--python-version={python_version}", *(f"--platform={x}" for x in _WHEEL_PLATFORMS))
    options = ("--only-binary=:all:", "-c", CONSTRAINTS, "-d", KIT, *target)
    download = pip(engine_source.build_tools(), "download", *options, *packages, *_TEST_PACKAGES)
    run_step("Downloading libraries", download, CHECK_NETWORK)
    (KIT / "python-version").write_text(python_version)

    def needed(member: tarfile.TarInfo) -> tarfile.TarInfo | None:
        return member if _KEPT.search(member.name) or not _LEFT_OUT.search(member.name) else None

    with (
        tempfile.TemporaryDirectory() as folder,
        tarfile.open(_SOURCE, "w:gz", compresslevel=6) as archive,
    ):
        source = engine_source.unpacked_source(Path(folder), patched=True)
        say("Packing the engine's source...")
        archive.add(source, "engine", filter=needed)
    size = sum(path.stat().st_size for path in KIT.iterdir())
    say(
        f"{KIT} has {size / 1e6:.0f} MB. Copy the checkout, with that folder, to the other machine."
    )


def run(flavour: str, limit_s: float, results: Path | None) -> int:
    """Each step's log is kept, and one that has ended is not run again."""
    deadline = time.monotonic() + limit_s
    work = _work_folder(flavour)
    _unpack(work, flavour)
    environment = {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, (CHECKOUT, work / "site", work / "engine"))),
        "PYTHONUNBUFFERED": "1",
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "PANNIER_HOME": str(work / "home"),
        **dict.fromkeys(("LLAMA_CPP_LIB_PATH", "MTMD_CPP_LIB"), str(work / "build" / "bin")),
        **({"CUDACXX": nvcc} if (nvcc := flavours.find_nvcc()) else {}),
    }
    failed = []
    try:
        for step in _steps(work, flavour):
            log, status = work / f"{step.name}.log", work / f"{step.name}.status"
            if not status.exists():
                say(f"== {step.name}")
                if (code := _run_until(step.command, environment, log, deadline)) is None:
                    say(f"Out of time in the step {step.name}. The same command goes on from here.")
                    return UNFINISHED
                if code and step.is_needed:
                    raise SetupError(f"The step {step.name} failed. Its log is {log}", _tail(log))
                status.write_text(str(code))
                say("" if step.is_needed else _tail(log))
            failed += [step.name] if int(status.read_text()) else []
    finally:
        if results:
            results.mkdir(parents=True, exist_ok=True)
            for log in work.glob("*.log"):
                shutil.copy(log, results)
    say(f"Failed: {', '.join(failed)}." if failed else "All GPU checks passed.")
    say(f"The logs are in {work}. To run a step again, delete its .status file there.")
    return int(bool(failed))


def _work_folder(flavour: str) -> Path:
    return cache_folder() / f"gpu-checks-{flavour}-{_ENGINE_DIGEST}"


def _steps(work: Path, flavour: str) -> Iterator[_Step]:
    python, build, source = sys.executable, work / "build", work / "engine/vendor/llama.cpp"
    chosen = (*flavours.CMAKE_FLAGS[flavour], *shlex.split(os.environ.get("CMAKE_ARGS", "")))
    configure = ("cmake", "-S", source, "-B", build, "-G", "Ninja", *_CMAKE_FLAGS, *chosen)
    yield _Step("configure", configure, is_needed=True)
    yield _Step("engine", ("cmake", "--build", build, "--target", "llama", "mtmd"), is_needed=True)
    yield _Step("check", (python, "-m", "launcher", "check"))
    yield _Step("tests", (python, "-m", "pytest", "-p", "pytest_timeout", "-s", "tests/gpu"))
    yield _Step("llama-server", ("cmake", "--build", build, "--target", "llama-server"))
    race = ("--against", build / "bin" / "llama-server", "--wide", "--rounds", 5)
    yield _Step("benchmark", (python, "-m", "tests.benchmarks", *race))


def _unpack(work: Path, flavour: str) -> None:
    if (work / "engine").exists():
        return
    if not _SOURCE.exists():
        remedy = "Where there is a network, run: python3 -m build_spec.gpu_checks pack"
        raise SetupError(f"{KIT} has not been packed for this engine and its patches.", remedy)
    own = f"{sys.version_info.major}.{sys.version_info.minor}"
    if (packed := (KIT / "python-version").read_text()) != own:
        raise SetupError(
            f"The libraries were packed for Python {packed}, and this is {own}.",
            f"Pack again with --python {own}.",
        )
    check_compiler()
    flavours.check_toolkit(flavour)
    if missing := [tool for tool in ("cmake", "ninja") if not shutil.which(tool)]:
        raise SetupError(f"This machine lacks {' and '.join(missing)}.", "Install them first.")
    for wheel in KIT.glob("*.whl"):
        with zipfile.ZipFile(wheel) as files:
            files.extractall(work / "site")
    with tarfile.open(_SOURCE) as archive:
        # We packed it ourselves. An attribute, as early 3.11 releases lack the argument.
        archive.extraction_filter = lambda member, _: member
        archive.extractall(work / "unpacking")
    (work / "unpacking" / "engine").replace(work / "engine")


def _run_until(
    command: Sequence[object], environment: Mapping[str, str], log: Path, deadline: float
) -> int | None:
    """None if time ran out."""
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [*map(str, command)],
            cwd=CHECKOUT,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        ) as process,
    ):
        try:
            return process.wait(max(0, deadline - time.monotonic()))
        except subprocess.TimeoutExpired:
            return None
        finally:
            if process.poll() is None and sys.platform != "win32":
                # Asked first, so that ninja stops its compilers and keeps what is finished.
                os.killpg(process.pid, signal.SIGTERM)
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(_STOPPING_S)
                process.kill()


def _tail(log: Path) -> str:
    return "\n".join(log.read_text(encoding="utf-8", errors="replace").splitlines()[-25:])


def main() -> int:
    parser = argparse.ArgumentParser(
        prog="python3 -m build_spec.gpu_checks",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("action", choices=("pack", "run"))
    parser.add_argument("--python", default="3.12", help="pack: the other machine's version")
    parser.add_argument("--flavour", default="cuda", choices=flavours.CMAKE_FLAGS)
    parser.add_argument("--minutes", type=float, default=9, help="run: when to stop")
    parser.add_argument("--results", type=Path, help="run: a folder to copy the logs to")
    options = parser.parse_args()
    try:
        if options.action == "run":
            return run(options.flavour, options.minutes * 60, options.results)
        pack(options.python)
    except SetupError as error:
        say(str(error))
        return 2
    return 0


if __name__ == "__main__":
    raise SystemExit(main())
