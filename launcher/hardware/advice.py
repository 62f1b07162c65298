"""Why a card that the driver reports is of no use to the engine."""

from collections.abc import Iterator, Mapping, Sequence

from launcher.hardware.cards import Card, NvidiaReport
from launcher.hardware.nvidia import card_of
from launcher.units import size_text
from runtime.bundle import IS_BUNDLED, other_build
from runtime.protocol import Device, EngineBuild

# CUDA 13 dropped all cards before Turing.
_CUDA_13_CAPABILITY = 7.5
_NAMED_USERS = 3
_BACKEND_NAMES = {"cuda": "CUDA", "vulkan": "Vulkan", "metal": "Metal"}


def unusable_cards(
    report: NvidiaReport,
    devices: Sequence[Device],
    environment: Mapping[str, str],
    build: EngineBuild,
) -> Iterator[str]:
    usable = [card_of(device, report.cards) for device in devices]
    # A backend that gives no PCI ids may well be using the card.
    if any(not device.pci_id and "NVIDIA" in device.description for device in devices):
        return
    for card in report.cards:
        if card not in usable:
            remedy = _remedy(card, report, environment, build)
            yield f"The engine cannot use the {card.name} ({card.pci_id}). {remedy}"


def users_text(card: Card) -> str:
    return ", ".join(
        f"{user.name} (pid {user.pid})"
        + (f" with {size_text(user.used_bytes)}" if user.used_bytes else "")
        for user in card.users[:_NAMED_USERS]
    )


def idle_backend(build: EngineBuild, explained: bool) -> str:
    """For an executable that was made for GPUs, and finds none."""
    name = _BACKEND_NAMES.get(build.gpu_backend, build.gpu_backend)
    cause = f"{name} finds no GPU, so the CPU is used."
    if explained and build.gpu_backend == "cuda":
        return cause
    if build.gpu_failure:
        cause = f"{name} cannot be loaded ({build.gpu_failure}), so the CPU is used."
    loader = " (Debian or Ubuntu: libvulkan1 and mesa-vulkan-drivers)" if name == "Vulkan" else ""
    return f"{cause} Install or update your GPU's driver{loader}."


def _remedy(
    card: Card, report: NvidiaReport, environment: Mapping[str, str], build: EngineBuild
) -> str:
    is_old = 0 < float(card.compute_capability or 0) < _CUDA_13_CAPABILITY
    if "CUDA_VISIBLE_DEVICES" in environment:
        otherwise = "" if build.gpu_backend == "cuda" else f" Otherwise {other_build('cuda')}."
        return (
            f"CUDA_VISIBLE_DEVICES is {environment['CUDA_VISIBLE_DEVICES']!r}: unset it if that "
            f"hides the card by mistake.{otherwise}"
        )
    if build.gpu_backend == "cuda":
        return (
            f"Its driver ({report.driver}) or the card itself is too old for this build. "
            f"Update the driver, or {other_build('vulkan')}."
        )
    if IS_BUNDLED:
        return f"To use it, {other_build('cuda')}."
    if is_old:
        return (
            f"Its compute capability is {card.compute_capability}, so start run.py with "
            "--flavour cuda and a CUDA 12 toolkit, or with --flavour vulkan."
        )
    return (
        "Start run.py with --flavour cuda. If you did, the driver "
        f"({report.driver}) is older than the CUDA toolkit: update it."
    )
