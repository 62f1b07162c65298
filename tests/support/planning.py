from dataclasses import replace
from functools import cache
from pathlib import Path

from launcher.hardware.machine import Cpu, Gpu, Machine
from launcher.launching.requests import text_request
from launcher.models.reading import read_layout
from launcher.planning.inputs import calibration_order, plan_inputs
from launcher.planning.residents import make_plan
from launcher.units import GIB
from runtime.native.dry_run import dry_run
from tests.support.settings import settings_of

CPU = Cpu(cores=4, logical_cpus=8)
layout_of = cache(read_layout)


def gpu(name, free_bytes=24 * GIB, **fields):
    backend = name.rstrip("0123456789")
    return Gpu(name, backend, "A card", int(free_bytes), int(free_bytes), present=False, **fields)


def inputs_of(model, line="", *, gpus=(), ram=1024 * GIB, file=None, lora=None):
    """Calibrated by the real engine, in this process."""
    request = text_request(settings_of(line, file), layout_of(Path(model)), print)
    request = replace(request, lora=lora and layout_of(lora))
    return plan_inputs(request, Machine(CPU, tuple(gpus), ram), calibrate)


def calibrate(request):
    return dry_run(calibration_order(request, CPU))


def plan_of(*arguments, **more):
    return make_plan(inputs_of(*arguments, **more))
