"""An engine's life before it generates: it answers the parent's questions, then loads."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from runtime.channel import ParentChannel
from runtime.engine.images import Sight
from runtime.engine.measuring import compare, compute_logits, measure_importance
from runtime.engine.speculation.draft_model import DraftModel
from runtime.engine.speculation.drafter import Drafter
from runtime.engine.speculation.mtp_drafter import MtpDrafter
from runtime.native import buffer_log, device_tests, devices
from runtime.native.batch import Chunk
from runtime.native.context import Context
from runtime.native.dry_run import dry_run
from runtime.native.embedder import Embedder
from runtime.native.library import start_backends
from runtime.native.model import Model
from runtime.native.projector import Projector
from runtime.native.quantiser import quantise
from runtime.native.vocabulary import Vocabulary
from runtime.protocol import (
    Compare,
    ComputeLogits,
    ConnectWorker,
    DevicesListed,
    DryRun,
    FillDevice,
    ListDevices,
    Loaded,
    LoadProgress,
    LoadSpec,
    MatchNames,
    MeasureImportance,
    MemoryUse,
    ModelInfo,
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
                channel.send(quantise(order, _progress_reporter(channel)))
            case MatchNames(pattern, names):
                channel.send([*filter(re.compile(pattern, re.IGNORECASE).search, names)])
            case MeasureImportance() as order:
                channel.send(measure_importance(order, _progress_reporter(channel)))
            case Compare() as order:
                channel.send(compare(order, _progress_reporter(channel)))
            case ServeDevices() as loan:
                devices.serve_devices(loan)
                raise SystemExit(1)
            case LoadSpec() as spec:
                return spec


@dataclass(frozen=True)
class Models:
    vocabulary: Vocabulary
    context: Context
    sight: Sight | None
    embedder: Embedder | None
    drafter: Drafter | None


def load(channel: ParentChannel, spec: LoadSpec) -> Models:
    free_before = devices.free_bytes(spec.devices)
    with buffer_log.captured_log() as lines:
        model = Model(spec, _progress_reporter(channel))
        context = Context(model, spec)
        context.warm_up()
    allocated = buffer_log.allocations(lines, spec.devices)
    sight = embedder = None
    drafter: Drafter | None = None
    if spec.mtp:
        with buffer_log.captured_log() as lines:
            drafter = MtpDrafter(model, context, spec)
        for device, use in buffer_log.allocations(lines, spec.devices).items():
            allocated[device] = allocated.get(device, MemoryUse()) + use
    if spec.projector:
        with buffer_log.captured_log(of_projector=True) as lines:
            projector = Projector(model, spec.projector, spec.batch_threads)
        sight = Sight(projector, spec.micro_batch_tokens)
        weights = MemoryUse(buffer_log.projector_weights_bytes(lines))
        _add_as_other(allocated, {spec.projector.device: weights})
        _add_as_other(allocated, buffer_log.allocations(lines, spec.devices))
    if spec.embedder:
        with buffer_log.captured_log() as lines:
            embedder = Embedder(spec.embedder)
            embedder.read([Chunk(0, 0, [embedder.vocabulary.bos or 0] * 2, True)])
        _add_as_other(allocated, buffer_log.allocations(lines, spec.devices))
    if draft := spec.draft_model:
        with buffer_log.captured_log() as lines:
            drafter = DraftModel(draft, model.vocabulary.size, spec.draft_model_tokens)
        _add_as_other(allocated, buffer_log.allocations(lines, spec.devices))
    free_after = devices.free_bytes(spec.devices)
    vocabulary = model.vocabulary
    info = ModelInfo(
        context_tokens=spec.context_tokens,
        sequences=spec.sequences,
        chat_template=model.chat_template,
        bos_text=vocabulary.special_text(vocabulary.bos),
        eos_text=vocabulary.special_text(vocabulary.eos),
        longest_image_side=spec.projector.longest_side if spec.projector else 0,
        embedder_path=spec.embedder.model_path if spec.embedder else None,
    )
    taken = {name: free_before[name] - free_after[name] for name in spec.devices}
    channel.send(Loaded(info, allocated, taken, free_after))
    return Models(vocabulary, context, sight, embedder, drafter)


def _add_as_other(allocated: dict[str, MemoryUse], more: Mapping[str, MemoryUse]) -> None:
    for device, use in more.items():
        other = MemoryUse(other_bytes=use.total_bytes)
        allocated[device] = allocated.get(device, MemoryUse()) + other


def _progress_reporter(channel: ParentChannel) -> Callable[[float], None]:
    reported_percent = -1

    def report(fraction: float) -> None:
        nonlocal reported_percent
        if int(fraction * 100) > reported_percent:
            reported_percent = int(fraction * 100)
            channel.send(LoadProgress(fraction))

    return report
