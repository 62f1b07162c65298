from pathlib import Path

from launcher.hardware.machine import Cpu, Machine
from launcher.models.layout import read_layout
from launcher.planning.plan import make_plan
from launcher.units import GIB
from runtime.protocol import Device
from tests.support.settings import settings_of


def gpu(name, free_bytes=24 * GIB, **fields):
    return Device(name, name.rstrip("0123456789"), "A card", free_bytes, free_bytes, **fields)


def plan_of(model, line="", *, gpus=(), file=None, lora=None):
    machine = Machine(Cpu(cores=4, logical_cpus=8), tuple(gpus))
    return make_plan(settings_of(line, file), read_layout(Path(model)), machine, lora)
