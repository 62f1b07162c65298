"""Why a card that the driver reports is of no use to the engine."""

from collections.abc import Iterator, Mapping, Sequence

from launcher.hardware.cards import Card, NvidiaReport
from launcher.hardware.nvidia import card_of
from launcher.units import size_text
from runtime.protocol import Device

# CUDA 13 dropped all cards before Turing.
_CUDA_13_CAPABILITY = 7.5
_NAMED_USERS = 3


def unusable_cards(
    report: NvidiaReport, devices: Sequence[Device], environment: Mapping[str, str]
) -> Iterator[str]:
    usable = [card_of(device, report.cards) for device in devices]
    # A backend that gives no PCI ids may well be using the card.
    if any(not device.pci_id and "NVIDIA" in device.description for device in devices):
        return
    for card in report.cards:
        if card not in usable:
            remedy = _remedy(card, report, environment)
            yield f"The engine cannot use the {card.name} ({card.pci_id}). {remedy}"


def users_text(card: Card) -> str:
    return ", ".join(
        f"{user.name} (pid {user.pid})"
        + (f" with {size_text(user.used_bytes)}" if user.used_bytes else "")
        for user in card.users[:_NAMED_USERS]
    )


def _remedy(card: Card, report: NvidiaReport, environment: Mapping[str, str]) -> str:
    if "CUDA_VISIBLE_DEVICES" in environment:
        return (
            f"CUDA_VISIBLE_DEVICES is {environment['CUDA_VISIBLE_DEVICES']!r}: unset it if that "
            "hides the card by mistake. Otherwise start run.py with --flavour cuda."
        )
    if 0 < float(card.compute_capability or 0) < _CUDA_13_CAPABILITY:
        return (
            f"Its compute capability is {card.compute_capability}, so start run.py with "
            "--flavour cuda and a CUDA 12 toolkit, or with --flavour vulkan."
        )
    return (
        "Start run.py with --flavour cuda. If you did, the driver "
        f"({report.driver}) is older than the CUDA toolkit: update it."
    )
