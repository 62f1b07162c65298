"""The questions that an engine answers before it is told what to load."""

import re
from collections.abc import Callable

from runtime.channel import ParentChannel
from runtime.loading.measuring import compare, compute_logits, measure_importance
from runtime.native import device_tests, devices
from runtime.native.dry_run import dry_run
from runtime.native.library import start_backends
from runtime.native.quantiser import quantise
from runtime.protocol import (
    Compare,
    ComputeLogits,
    ConnectWorker,
    DevicesListed,
    DryRun,
    FillDevice,
    ListDevices,
    LoadProgress,
    LoadSpec,
    MatchNames,
    MeasureImportance,
    Quantise,
    ServeDevices,
    TryKernel,
)


def answer_questions(channel: ParentChannel) -> LoadSpec:
    while True:
        match channel.receive():
            case ListDevices():
                gpus = devices.list_gpus()
                channel.send(DevicesListed(gpus, start_backends(), devices.cuda_architectures()))
            case TryKernel(device):
                device_tests.run_a_kernel(device)
                channel.send(True)
            case FillDevice(device, spare_bytes):
                channel.send(device_tests.fill(device, spare_bytes))
            case ComputeLogits() as order:
                channel.send(compute_logits(order))
            case ConnectWorker(endpoint):
                channel.send(devices.connect_worker(endpoint))
            case DryRun() as order:
                channel.send(dry_run(order))
            case Quantise() as order:
                channel.send(quantise(order, progress_reporter(channel)))
            case MatchNames(pattern, names):
                channel.send([*filter(re.compile(pattern, re.IGNORECASE).search, names)])
            case MeasureImportance() as order:
                channel.send(measure_importance(order, progress_reporter(channel)))
            case Compare() as order:
                channel.send(compare(order, progress_reporter(channel)))
            case ServeDevices() as loan:
                devices.serve_devices(loan)
                raise SystemExit(1)
            case LoadSpec() as spec:
                return spec


def progress_reporter(channel: ParentChannel) -> Callable[[float], None]:
    reported_percent = -1

    def report(fraction: float) -> None:
        nonlocal reported_percent
        if int(fraction * 100) > reported_percent:
            reported_percent = int(fraction * 100)
            channel.send(LoadProgress(fraction))

    return report
