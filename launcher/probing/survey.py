"""Asks the drivers and the engine what this machine and its workers have."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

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
from launcher.hardware.workers import flags_without_workers, worker_endpoints
from launcher.planning.options import EngineOptions
from launcher.probing.runnable_cards import runnable
from runtime.errors import EngineError
from runtime.host.link import EngineLink
from runtime.protocol import CPU_LIMIT_VARIABLE, NO_GPU_VARIABLE, DevicesListed, EngineBuild

# It includes starting the engine, and waking every GPU.
LISTING_DEADLINE_S = 60
WORKER_DEADLINE_S = 5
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


def engine_environment(options: EngineOptions) -> Mapping[str, str]:
    """--usecpu must work even where a GPU's driver hangs or crashes."""
    hidden = _NO_GPUS if options.hides_gpus else {}
    return hidden | {CPU_LIMIT_VARIABLE: options.cpu_limit or ""}


def connect_engine(engine: EngineLink, options: EngineOptions) -> DevicesListed:
    """Only the engine that will load talks to a worker, which serves one client at a time."""
    devices = _list_gpus(engine)
    endpoints = worker_endpoints(options.workers)
    for endpoint in endpoints:
        try:
            connected = engine.connect_worker(endpoint, WORKER_DEADLINE_S)
        except TimeoutError:
            raise EngineError(
                f"The worker at {endpoint} did not answer within {WORKER_DEADLINE_S} seconds.",
                "A worker serves one client at a time: stop the other one, or check the address.",
                flags_without_workers(endpoints, [endpoint]),
            ) from None
        if not connected:
            raise EngineError(
                f"The worker at {endpoint} cannot be reached, or runs another engine version.",
                "Start pannier worker there, or take it out of --rpctargets.",
                flags_without_workers(endpoints, [endpoint]),
            )
    return _list_gpus(engine) if endpoints else devices


def survey(engine: EngineLink, options: EngineOptions) -> Survey:
    probe = None if options.hides_gpus else NvidiaProbe()
    try:
        listed = connect_engine(engine, options)
    finally:
        nvidia = probe.report() if probe else NvidiaReport()
    devices, build = listed.devices, listed.build
    gpus, left_out = runnable(
        [as_gpu(device, nvidia.cards) for device in devices],
        listed.cuda_architectures,
        engine_environment(options),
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
    return Survey(machine, nvidia, build, tuple(problems), tuple(_cpu_problems(options, build)))


def _cpu_problems(options: EngineOptions, build: EngineBuild) -> Iterator[str]:
    if (limit := options.cpu_limit) and not build.cpu_variant:
        yield f"{limit} does nothing here: this engine was built for this CPU."
    elif limit:
        yield (
            f"{limit} keeps the engine to its {build.cpu_variant} variant, which may cost speed. "
            "Without it, the best that this CPU can run is chosen."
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
