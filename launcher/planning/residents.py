"""Places residents one after another, each in the memory that those before it leave."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from launcher.planning import verdict
from launcher.planning.encoder_placement import place_encoder
from launcher.planning.inputs import PlanInputs
from launcher.planning.plan import Plan, Resident
from launcher.planning.speech_placement import place_voice, place_whisper
from launcher.planning.text_placement import place_text_model
from launcher.planning.verdict import DevicePlan
from runtime.protocol import MemoryUse
from runtime.roles import EMBEDDING, RERANK, SPEECH, TEXT, TRANSCRIPTION, Role

_PLACERS: Mapping[Role, Callable[[PlanInputs], Plan]] = {
    EMBEDDING: place_encoder,
    RERANK: place_encoder,
    TRANSCRIPTION: place_whisper,
    SPEECH: place_voice,
    TEXT: place_text_model,
}


def make_plan(inputs: PlanInputs) -> Plan:
    machine, earlier = inputs.machine, []
    for request, calibration in zip(inputs.request.before, inputs.calibrations_before, strict=True):
        plan = _PLACERS[request.role](PlanInputs(request, machine, calibration))
        machine = machine.less({x.name: x.use.total_bytes for x in plan.devices})
        earlier.append(plan)
    last = _PLACERS[inputs.request.role](replace(inputs, machine=machine))
    if not earlier:
        return last
    before = tuple(resident for plan in earlier for resident in plan.residents)
    devices = tuple(_with(device, before) for device in last.devices)
    problem = next(filter(None, (plan.problem for plan in (*earlier, last))), None)
    if last.problem and last.role is TEXT:
        # So that it gives the same figures as the devices do.
        problem = verdict.shortage(devices, last.spec.mmap and not last.spec.mlock, last.by_hand)
    notices = tuple(notice for plan in (*earlier, last) for notice in plan.notices)
    return replace(last, devices=devices, problem=problem, notices=notices, before=before)


def _with(device: DevicePlan, before: Sequence[Resident]) -> DevicePlan:
    size = sum(resident.bytes_on(device.name) for resident in before)
    use = device.use + MemoryUse(other_bytes=size)
    return replace(device, free_bytes=device.free_bytes + size, use=use)
