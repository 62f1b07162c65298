"""Cross-compiles the patched portable engine, in parts, so that tests wait for one CPU variant."""

import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

from build_spec.engine_source import PATCHES_DIGEST, SOURCE_SHA256, VERSION, run_cmake
from build_spec.flavours import cpu_identity
from build_spec.portable_engine import COMMON_FLAGS, CORE_FLAGS
from build_spec.shims import shim_libraries
from build_spec.steps import cache_folder, digest, exclusive, say
from build_spec.windows import mingw

# ggml needs these to keep Windows 11 from parking its cores. Older headers have only the
# processes' form, which has the same layout and values.
_THREAD_THROTTLING = " ".join(
    f"-DTHREAD_POWER_THROTTLING_{name}=PROCESS_POWER_THROTTLING_{name}"
    for name in ("STATE", "CURRENT_VERSION", "EXECUTION_SPEED")
)
# GCC does not align the stack for AVX on Windows, yet spills to it with aligned moves.
_UNALIGNED = "-Wa,-muse-unaligned-vector-move"
_AMX_FIX = Path(__file__).with_name("amx")
_CROSS_FLAGS = (
    *("-DCMAKE_SYSTEM_NAME=Windows", "-DCMAKE_SYSTEM_PROCESSOR=AMD64"),
    *(f"-DCMAKE_C_COMPILER={mingw.CC}", f"-DCMAKE_CXX_COMPILER={mingw.CXX}"),
)
_FLAGS = (
    *COMMON_FLAGS,
    *CORE_FLAGS,
    *_CROSS_FLAGS,
    f"-DCMAKE_CXX_FLAGS={_UNALIGNED}",
    # ggml's own thread pool serves, and there is one library fewer to ship.
    "-DGGML_OPENMP=OFF",
)
# With the variants configured, every library would wait for all of them.
_WITHOUT_CPU = ("-DGGML_CPU=OFF", "-DGGML_CPU_ALL_VARIANTS=OFF")
_WITH_CPU = ("-DGGML_CPU=ON",)


def libraries_for_tests() -> list[Path]:
    target = "ggml-cpu-haswell" if "avx2" in cpu_identity().split() else "ggml-cpu-x64"
    return [*_core(), *_built(target, _WITH_CPU, target, f"{target}.dll")]


def libraries_for_any_processor() -> list[Path]:
    fix = digest([path.read_bytes() for path in sorted(_AMX_FIX.iterdir())])
    return [*_core(), *_built(f"variants-{fix}", _WITH_CPU, "ggml", "ggml-cpu-*.dll")]


def _core() -> list[Path]:
    return [*_built("core", _WITHOUT_CPU, "all", "*.dll"), *shim_libraries(_CROSS_FLAGS)]


def _built(part: str, flags: Sequence[str], target: str, pattern: str) -> list[Path]:
    """All parts share one build folder, so none compiles what another has."""
    source = digest(SOURCE_SHA256, PATCHES_DIGEST, mingw.version())
    folder = cache_folder() / f"windows-engine-{VERSION}-{source}"
    finished = folder / f"{part}-{digest(_FLAGS, flags, _THREAD_THROTTLING)}"
    # Before the lock too, which the variants' build holds for long.
    if not finished.exists():
        with exclusive(folder.name):
            if not finished.exists():
                say(f"The engine for Windows is built once, and kept in {folder}")
                results = _compile(folder / "work", flags, target)
                libraries = list(results.glob(pattern))
                if part == "core":
                    libraries = [x for x in libraries if not x.name.startswith("ggml-cpu")]
                    libraries += mingw.runtime_libraries()
                _keep_stripped(libraries, finished)
    return sorted(finished.iterdir())


def _compile(work: Path, flags: Sequence[str], target: str) -> Path:
    lacking = "" if mingw.defines("THREAD_POWER_THROTTLING_CURRENT_VERSION") else _THREAD_THROTTLING
    # A copy, because the build folder serves every checkout.
    amx_fix = shutil.copytree(_AMX_FIX, work / "amx", dirs_exist_ok=True) / "project.cmake"
    flags = (
        *_FLAGS,
        f"-DCMAKE_C_FLAGS={_UNALIGNED} {lacking}",
        f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={amx_fix}",
        *flags,
    )
    return run_cmake("the engine for Windows", work, flags, target, "cpu", patched=True)


def _keep_stripped(libraries: Sequence[Path], finished: Path) -> None:
    draft = finished.with_name("draft")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir()
    for path in libraries:
        subprocess.run([mingw.STRIP, "-o", draft / path.name, path], check=True)
    draft.replace(finished)
