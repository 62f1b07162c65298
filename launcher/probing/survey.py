"""Asks the drivers and the engine what this machine and its workers have."""

import os
import socket
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import cache

from launcher.diagnosis.cuda_errors import start_failure
from launcher.hardware.advice import idle_backend, unusable_cards
from launcher.hardware.cards import NO_DRIVER, NvidiaReport
from launcher.hardware.cpu import probe_cpu
from launcher.hardware.machine import Machine
from launcher.hardware.nvidia import (
    NvidiaProbe,
    as_gpu,
    has_nvidia_hardware,
)
from launcher.hardware.ram import probe_ram
from launcher.probing.runnable_cards import runnable
from launcher.settings.options import hardware, workers
from launcher.settings.structured import parse_endpoints
from launcher.settings.values import Settings
from runtime.errors import EngineError, UsageError
from runtime.host.link import EngineLink
from runtime.protocol import CPU_LIMIT_VARIABLE, NO_GPU_VARIABLE, DevicesListed, EngineBuild

# It includes starting the engine, and waking every GPU.
LISTING_DEADLINE_S = 60
WORKER_DEADLINE_S = 5
_NO_WORKERS = ("--rpcmode", "disabled")
_NO_GPUS = {
    NO_GPU_VARIABLE: "1",
    "CUDA_VISIBLE_DEVICES": "-1",
    "HIP_VISIBLE_DEVICES": "-1",
    "GGML_DISABLE_VULKAN": "1",
}


@dataclass(frozen=True)
class Survey:
    machine: Machine
    nvidia: NvidiaReport
    build: EngineBuild
    # Each a sentence and its remedy.
    gpu_problems: tuple[str, ...] = ()
    cpu_problems: tuple[str, ...] = ()

    @property
    def problems(self) -> tuple[str, ...]:
        return self.gpu_problems + self.cpu_problems


def engine_environment(settings: Settings) -> Mapping[str, str]:
    """--usecpu must work even where a GPU's driver hangs or crashes."""
    limit = _cpu_limit(settings)
    return (_NO_GPUS if settings[hardware.CPU_ONLY] else {}) | {CPU_LIMIT_VARIABLE: limit}


def _cpu_limit(settings: Settings) -> str:
    return next((x.key for x in (hardware.FAILSAFE, hardware.NO_AVX2) if settings[x]), "")


def worker_endpoints(settings: Settings) -> tuple[str, ...]:
    if settings[workers.RPC_MODE] != "connect" or settings[hardware.CPU_ONLY]:
        return ()
    if not settings[workers.TARGETS]:
        raise UsageError(
            "rpcmode is connect, but no worker is named.",
            "Add --rpctargets HOST:PORT.",
            _NO_WORKERS,
        )
    # Under a second name, a worker would wait for ever for its first client: us.
    by_address: dict[str, str] = {}
    for endpoint in parse_endpoints(settings[workers.TARGETS]):
        by_address.setdefault(_resolved(endpoint), endpoint)
    return tuple(by_address.values())


def flags_without_workers(settings: Settings, lost: Collection[str]) -> tuple[str, ...]:
    others = [endpoint for endpoint in worker_endpoints(settings) if endpoint not in lost]
    return ("--rpctargets", ",".join(others)) if others else _NO_WORKERS


@cache
def _resolved(endpoint: str) -> str:
    host, port = endpoint.split(":")
    try:
        return f"{socket.gethostbyname(host)}:{int(port)}"
    except (OSError, UnicodeError):
        return endpoint


def connect_engine(engine: EngineLink, settings: Settings) -> DevicesListed:
    """Only the engine that will load talks to a worker, which serves one client at a time."""
    devices = _list_gpus(engine)
    endpoints = worker_endpoints(settings)
    for endpoint in endpoints:
        try:
            connected = engine.connect_worker(endpoint, WORKER_DEADLINE_S)
        except TimeoutError:
            raise EngineError(
                f"The worker at {endpoint} did not answer within {WORKER_DEADLINE_S} seconds.",
                "A worker serves one client at a time: stop the other one, or check the address.",
                flags_without_workers(settings, [endpoint]),
            ) from None
        if not connected:
            raise EngineError(
                f"The worker at {endpoint} cannot be reached, or runs another engine version.",
                "Start pannier worker there, or take it out of --rpctargets.",
                flags_without_workers(settings, [endpoint]),
            )
    return _list_gpus(engine) if endpoints else devices


def survey(engine: EngineLink, settings: Settings) -> Survey:
    probe = None if settings[hardware.CPU_ONLY] else NvidiaProbe()
    try:
        listed = connect_engine(engine, settings)
    finally:
        nvidia = probe.report() if probe else NvidiaReport()
    devices, build = listed.devices, listed.build
    gpus, left_out = runnable(
        [as_gpu(device, nvidia.cards) for device in devices],
        listed.cuda_architectures,
        engine_environment(settings),
    )
    expects_driver = not devices and (build.gpu_backend == "cuda" or has_nvidia_hardware())
    problems = [x for x in nvidia.problems if x != NO_DRIVER or expects_driver]
    problems += unusable_cards(nvidia, devices, os.environ, build)
    problems += left_out
    if probe and NO_DRIVER not in nvidia.problems and (reason := start_failure(engine.child.log)):
        problems.append(f'CUDA does not start, and says "{reason}".')
    if probe and not devices and build.gpu_backend:
        problems.insert(0, idle_backend(build, explained=bool(problems)))
    machine = Machine(probe_cpu(), gpus, probe_ram().free_bytes)
    return Survey(machine, nvidia, build, tuple(problems), tuple(_cpu_problems(settings, build)))


def _cpu_problems(settings: Settings, build: EngineBuild) -> Iterator[str]:
    if (limit := _cpu_limit(settings)) and not build.cpu_variant:
        yield f"{limit} does nothing here: this engine was built for this processor."
    elif limit:
        yield (
            f"{limit} keeps the engine to its {build.cpu_variant} variant, which may cost speed. "
            "Without it, the best that this processor can run is chosen."
        )


def _list_gpus(engine: EngineLink) -> DevicesListed:
    try:
        return engine.list_devices(LISTING_DEADLINE_S)
    except TimeoutError:
        raise EngineError(
            f"A GPU driver did not answer within {LISTING_DEADLINE_S} seconds.",
            "Restart the machine, or run with --usecpu.",
            ("--usecpu",),
        ) from None
