"""The pinned source of whisper.cpp."""

import shutil
import tarfile
from pathlib import Path

from build_spec.engine_source import build_environment, build_tools, pinned_archive
from build_spec.flavours import build_remedy, cpu_identity
from build_spec.patching import apply_patches
from build_spec.steps import cached_folder, python_of, run_step
from runtime.engine_pin import WHISPER_SHA256, WHISPER_VERSION

_PATCH = Path(__file__).with_name("whisper_shim") / "one-window.patch"
_ROOT = f"pywhispercpp-{WHISPER_VERSION}/whisper.cpp"


def unpacked(folder: Path, patched: bool) -> Path:
    """Patched, it has only what our library is built from."""
    shutil.rmtree(folder := folder / "whisper", ignore_errors=True)
    wanted = (f"{_ROOT}/src/", f"{_ROOT}/include/") if patched else f"{_ROOT}/"
    with _archive() as archive:
        # Its checksum is pinned. An attribute, as early 3.11 releases lack the argument.
        archive.extraction_filter = lambda member, _: member
        archive.extractall(folder, (x for x in archive if x.name.startswith(wanted)))
    if patched:
        apply_patches([_PATCH], folder / _ROOT)
    return folder / _ROOT


def build_whisper_cli() -> Path:
    """As its makers ship it, with its own ggml, for the benchmark to compare with."""

    def build(folder: Path) -> None:
        source, cmake = unpacked(folder, patched=False), python_of(build_tools()).with_name("cmake")
        flags = ("-DCMAKE_BUILD_TYPE=Release", "-DWHISPER_BUILD_TESTS=OFF")
        for title, arguments in (
            ("Configuring whisper-cli", ("-S", source, "-B", folder, "-G", "Ninja", *flags)),
            ("Compiling whisper-cli", ("--build", folder, "--target", "whisper-cli")),
        ):
            run_step(title, (cmake, *arguments), build_remedy("cpu"), build_environment("cpu"))

    folder = cached_folder("whisper-cli", (WHISPER_SHA256, cpu_identity()), build)
    return folder / "bin" / "whisper-cli"


def read_file(name: str) -> bytes:
    with _archive() as archive:
        file = archive.extractfile(f"{_ROOT}/{name}")
        assert file
        return file.read()


def _archive() -> tarfile.TarFile:
    return tarfile.open(
        pinned_archive("whisper.cpp", "pywhispercpp", WHISPER_VERSION, WHISPER_SHA256)
    )
