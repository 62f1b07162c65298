"""`pannier devices`: the GPUs, CPU and RAM, and what the engine can use."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from launcher.cli import files
from launcher.cli.own_flags import split_own_flags
from launcher.hardware.advice import users_text
from launcher.hardware.cards import NO_DRIVER, Card
from launcher.hardware.machine import Gpu
from launcher.hardware.nvidia import card_of
from launcher.hardware.ram import probe_ram
from launcher.hardware.stock_engine import stock_engine_notice
from launcher.launching.options import engine_options
from launcher.probing.short_lived_engine import short_lived_engine
from launcher.probing.survey import Survey, survey
from launcher.settings.command_line import parse_command_line
from launcher.settings.values import Settings
from launcher.texts import printable
from launcher.units import size_text
from runtime import ENGINE
from runtime.bundle import other_build


def run(arguments: Sequence[str]) -> int:
    own, rest = split_own_flags(arguments, ["--json"])
    show_devices(files.settings_for(parse_command_line(rest)), as_json="--json" in own)
    return 0


def show_devices(settings: Settings, as_json: bool) -> None:
    options = engine_options(settings)
    with short_lived_engine(options) as engine:
        found = survey(engine, options)
    notices = list(found.problems)
    if not found.machine.gpus and not notices:
        notices += [x for x in found.nvidia.problems if x == NO_DRIVER]
        notices.append(f"For an AMD or Intel GPU, {other_build('vulkan')}.")
    if found.build.has_tuned_kernels is False:
        notices.append(stock_engine_notice(found.machine.gpus))
    cpu, ram = found.machine.cpu, probe_ram()
    variant = found.build.cpu_variant
    if as_json:
        gpus = [_gpu_json(gpu, card, found.nvidia.driver) for gpu, card in _joined(found)]
        report = {"engine": ENGINE, "gpus": gpus, "cpu": asdict(cpu), "ram": asdict(ram)}
        build = {"cpu_variant": variant or None, "gpu_backend": found.build.gpu_backend or None}
        kernels = {"tuned_kernels": found.build.has_tuned_kernels}
        print(json.dumps(report | build | kernels | {"notices": notices}, indent=2))
        return
    lines = [
        line for gpu, card in _joined(found) for line in _gpu_lines(gpu, card, found.nvidia.driver)
    ]
    lines.append(f"CPU     {cpu.cores} core(s) to compute on, of {cpu.logical_cpus} logical CPU(s)")
    lines.append(f"RAM     {size_text(ram.free_bytes)} free of {size_text(ram.total_bytes)}")
    usable = ", ".join(gpu.name for gpu in found.machine.gpus) or "no GPU"
    lines.append(f"Engine  {ENGINE}{variant and f', for {variant} CPUs'}; it can use {usable}")
    print(*map(printable, [*lines, *(f"Note: {notice}" for notice in notices)]), sep="\n")


def _joined(found: Survey) -> list[tuple[Gpu | None, Card | None]]:
    """The engine's GPUs in its own order, then the cards that only the driver knows."""
    cards = [card_of(gpu, found.nvidia.cards) for gpu in found.machine.gpus]
    others = [(None, card) for card in found.nvidia.cards if card not in cards]
    return [*zip(found.machine.gpus, cards, strict=True), *others]


def _gpu_json(gpu: Gpu | None, card: Card | None, driver: str) -> dict[str, Any]:
    facts = asdict(card) | {"description": card.name, "driver": driver} if card else {}
    if gpu:
        keys = ("name", "backend", "description", "free_bytes", "total_bytes", "integrated")
        return facts | {key: getattr(gpu, key) for key in keys} | {"usable": True}
    return facts | {"name": None, "usable": False}


def _gpu_lines(gpu: Gpu | None, card: Card | None, driver: str) -> Iterator[str]:
    facts = _gpu_json(gpu, card, driver)
    memory = f"{size_text(facts['free_bytes'] or 0)} free of {size_text(facts['total_bytes'] or 0)}"
    shared = ", shared with RAM" if facts.get("integrated") else ""
    yield f"{facts['name'] or 'unused':<8}{facts['description']}: {memory}{shared}"
    if card:
        speed = (
            f"{card.bandwidth_bytes_per_s / 1e9:.0f} GB/s, " if card.bandwidth_bytes_per_s else ""
        )
        capability = f"compute capability {card.compute_capability}"
        yield f"{'':<8}{capability}, {speed}driver {driver}, PCI {card.pci_id}"
        if card.users:
            yield f"{'':<8}in use by {users_text(card)}"
