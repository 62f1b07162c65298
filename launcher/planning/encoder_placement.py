"""Places an embedder, a reranker, or any other model that is never split."""

from dataclasses import replace
from typing import Protocol

from launcher.hardware.machine import Gpu
from launcher.planning import verdict
from launcher.planning.backends import choose_gpus, reserves_of
from launcher.planning.inputs import PlanInputs
from launcher.planning.plan import Plan
from launcher.planning.verdict import DevicePlan
from launcher.planning.whole_model import GPU_SHARE, WholeModel
from launcher.units import MIB
from runtime.protocol import CPU, RPC, LoadSpec, MemoryUse

# Python, numpy and the engine's libraries. The text engine's are in RAM's reserve.
PROCESS_RAM_BYTES = 64 * MIB
# A process that uses CUDA opens a context on every card. Its size is assumed, not measured.
_CUDA_CONTEXT_BYTES = 384 * MIB


class Needs(Protocol):
    @property
    def in_ram(self) -> MemoryUse: ...
    @property
    def beside_gpu(self) -> MemoryUse: ...
    def scratch_bytes(self, gpu: Gpu) -> int: ...
    def on_gpu(self, gpu: Gpu) -> MemoryUse: ...
    def spec_on(self, device: str) -> LoadSpec: ...


def place_encoder(inputs: PlanInputs) -> Plan:
    spec = inputs.calibration.spec
    return place_whole(inputs, spec, WholeModel(inputs.model, spec, inputs.calibration.contexts[0]))


def place_whole(inputs: PlanInputs, spec: LoadSpec, needs: Needs) -> Plan:
    machine, notices = inputs.machine, list[str]()
    reserves = reserves_of(inputs.options.devices, machine.gpus)
    chosen = _choose_gpu(inputs, needs, reserves, notices)
    layers = inputs.model.block_count + 1

    def gpu_plan(gpu: Gpu) -> DevicePlan:
        has_context = inputs.options.encoder.on_gpu and gpu.backend == "CUDA"
        context = _CUDA_CONTEXT_BYTES if has_context else 0
        idle = DevicePlan(
            gpu.name,
            gpu.description,
            gpu.free_bytes,
            min(reserves[gpu.name], gpu.free_bytes),
            MemoryUse(other_bytes=min(context, gpu.free_bytes)),
            process_bytes=min(context, gpu.free_bytes),
        )
        if gpu is not chosen:
            return idle
        use, scratch = idle.use + needs.on_gpu(gpu), needs.scratch_bytes(gpu)
        return replace(
            idle, use=use, layers=layers, compute_is_estimate=True, scratch_bytes=scratch
        )

    gpus = tuple(map(gpu_plan, machine.gpus))
    in_ram = (needs.beside_gpu if chosen else needs.in_ram) + MemoryUse(
        other_bytes=PROCESS_RAM_BYTES
    )
    memory = {CPU: in_ram, **{gpu.name: gpu.use for gpu in gpus if gpu.layers}}
    ram = verdict.ram_plan(machine, memory, 0 if chosen else layers, bool(chosen))
    devices = (*gpus, replace(ram, process_bytes=PROCESS_RAM_BYTES))
    return Plan(
        spec=needs.spec_on(chosen.name) if chosen else spec,
        devices=devices,
        tokens_per_s=0.0,
        problem=verdict.encoder_shortage(devices[-1], reads_texts=bool(spec.pooling)),
        notices=tuple(notices),
        by_hand=False,
        role=inputs.request.role,
    )


def _choose_gpu(
    inputs: PlanInputs, needs: Needs, reserves: dict[str, int], notices: list[str]
) -> Gpu | None:
    options, title = inputs.options, inputs.request.role.title
    if not options.encoder.on_gpu:
        return None
    # A worker serves one process, which is the text model's.
    local = [gpu for gpu in inputs.machine.gpus if gpu.backend != RPC]
    choice = choose_gpus(options.devices, options.placement, local, [])
    share = GPU_SHARE if options.encoder.precedes_text_model else 1

    def budget(gpu: Gpu) -> float:
        room = (gpu.free_bytes - reserves[gpu.name]) * share
        return min(room, inputs.ceilings.get(gpu.name, room))

    main = None if choice.main is None else choice.gpus[choice.main]
    allowed = [x for card, x in enumerate(choice.gpus) if not choice.shares or choice.shares[card]]
    for gpu in sorted(allowed, key=lambda gpu: (gpu is not main, -budget(gpu))):
        if needs.on_gpu(gpu).total_bytes <= budget(gpu):
            return gpu
    if allowed:
        why = "would take over half of" if share < 1 else "does not fit on"
        notices.append(f"The {title} {why} any GPU, so it runs on the CPU.")
    return None
