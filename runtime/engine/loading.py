"""An engine's life before it generates: it answers the parent's questions, then loads."""

from collections.abc import Callable

from runtime.channel import ParentChannel
from runtime.native import buffer_log, devices
from runtime.native.context import Context
from runtime.native.dry_run import dry_run
from runtime.native.library import start_backends
from runtime.native.model import Model
from runtime.protocol import (
    ConnectWorker,
    DevicesListed,
    DryRun,
    ListDevices,
    Loaded,
    LoadProgress,
    LoadSpec,
    ModelInfo,
    ServeDevices,
)


def answer_questions(channel: ParentChannel) -> LoadSpec:
    while True:
        match channel.receive():
            case ListDevices():
                channel.send(DevicesListed(devices.list_gpus(), start_backends()))
            case ConnectWorker(endpoint):
                channel.send(devices.connect_worker(endpoint))
            case DryRun() as order:
                channel.send(dry_run(order))
            case ServeDevices() as loan:
                devices.serve_devices(loan)
                raise SystemExit(1)
            case LoadSpec() as spec:
                return spec


def load(channel: ParentChannel, spec: LoadSpec) -> tuple[Model, Context]:
    free_before = devices.free_bytes(spec.devices)
    with buffer_log.captured_log() as lines:
        model = Model(spec, _progress_reporter(channel))
        context = Context(model, spec)
        context.warm_up()
    free_after = devices.free_bytes(spec.devices)
    vocabulary = model.vocabulary
    info = ModelInfo(
        context_tokens=spec.context_tokens,
        sequences=spec.sequences,
        chat_template=model.chat_template,
        bos_text=vocabulary.special_text(vocabulary.bos),
        eos_text=vocabulary.special_text(vocabulary.eos),
    )
    taken = {name: free_before[name] - free_after[name] for name in spec.devices}
    channel.send(Loaded(info, buffer_log.allocations(lines, spec.devices), taken))
    return model, context


def _progress_reporter(channel: ParentChannel) -> Callable[[float], None]:
    reported_percent = -1

    def report(fraction: float) -> None:
        nonlocal reported_percent
        if int(fraction * 100) > reported_percent:
            reported_percent = int(fraction * 100)
            channel.send(LoadProgress(fraction))

    return report
