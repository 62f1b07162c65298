"""Judges what a trial measured. Each verdict is whether it passed, and the figures."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from launcher.checking.trial import Trial
from launcher.hardware.cards import Card
from launcher.hardware.machine import Gpu
from launcher.hardware.nvidia import card_of
from launcher.launching.audit import TOLERANCE_BYTES
from launcher.planning.verdict import DevicePlan
from launcher.units import MIB, speed_text
from runtime.protocol import CPU, MemoryUse

Verdict = tuple[bool, str]
Logits = NDArray[np.float32]

# Of the logits' spread. Rounding moves them by about 0.03, and a wrong kernel by about 1.
MOST_LOGIT_DISTANCE = 0.15
# Of the estimate. That is rough, and far more so where no driver gives the bandwidth.
_SPEED_RANGE, _ASSUMED_SPEED_RANGE = (0.2, 4), (0.04, 25)
_SLOWEST_UNSPILLED = 1 / 3


def judge_logits(logits: Logits, reference: Logits, source: str) -> Verdict:
    """Both have a row for each batch."""
    if not np.isfinite(logits).all():
        return False, "Some logits are not numbers."
    distance = float((np.abs(logits - reference).mean(1) / reference.std(1)).max())
    return distance <= MOST_LOGIT_DISTANCE, (
        f"They differ from {source} by {distance:.3f} of their spread; "
        f"{MOST_LOGIT_DISTANCE} is allowed."
    )


def judge_memory(trial: Trial, idle_cards: Sequence[Card]) -> Verdict:
    plan = trial.plans[-1]
    gpus = {gpu.name: gpu for gpu in trial.inputs.machine.gpus}
    verdicts = [
        _judge_device(trial, device, gpus.get(device.name), idle_cards)
        for device in plan.devices
        if device.name in (plan.spec.devices or [CPU])
    ]
    texts = [*(text for _, text in verdicts), *trial.said]
    return all(passed for passed, _ in verdicts) and not trial.said, " ".join(texts)


def judge_speed(trial: Trial) -> Verdict:
    plan, timed = trial.plans[-1], trial.timed
    gpus = [gpu for gpu in trial.inputs.machine.gpus if gpu.name in plan.spec.devices]
    is_known = bool(gpus) and all(gpu.bandwidth_bytes_per_s for gpu in gpus)
    least, most = _SPEED_RANGE if is_known else _ASSUMED_SPEED_RANGE
    ratio = timed.reply_tokens_per_s / plan.tokens_per_s
    text = (
        f"It wrote {speed_text(timed.reply_tokens_per_s)}, {ratio:.2f} of the estimated "
        f"{speed_text(plan.tokens_per_s)}, and read "
        f"{speed_text(timed.prompt_tokens / timed.prompt_s)}."
    )
    if ratio < least:
        return False, f"{text} That is too slow. If other programs are busy, check again later."
    if ratio > most:
        return False, f"{text} That is faster than its memory can be read."
    return True, text


def judge_recovery(trial: Trial, spare_bytes: int, usual_tokens_per_s: float) -> Verdict:
    text = f"Between the plan and its load, all but {_mib(spare_bytes)} of the card was taken."
    if len(trial.plans) > 1:
        return True, " ".join([text, *trial.said, "The model then answered."])
    share = trial.timed.reply_tokens_per_s / usual_tokens_per_s
    if share < _SLOWEST_UNSPILLED:
        return False, f"{text} Nothing was noticed, but the model ran at {share:.2f} of its speed."
    return True, f"{text} The driver made room, and the model ran at {share:.2f} of its speed."


def _judge_device(
    trial: Trial, device: DevicePlan, gpu: Gpu | None, idle_cards: Sequence[Card]
) -> Verdict:
    planned = device.use.total_bytes
    buffers = trial.report.allocated.get(device.name, MemoryUse()).total_bytes
    passed = abs(buffers + device.scratch_bytes - planned) <= TOLERANCE_BYTES
    label = "RAM" if device.name == CPU else device.name
    text = f"{label}: planned {_mib(planned)}, and the engine's buffers took {_mib(buffers)}."
    idle, busy = (gpu and card_of(gpu, cards) for cards in (idle_cards, trial.cards))
    if not (idle and busy) or idle.free_bytes is None or busy.free_bytes is None:
        return passed, text
    used, context = device.free_bytes - busy.free_bytes, idle.free_bytes - device.free_bytes
    return passed and used <= planned + device.reserve_bytes, (
        f"{text} After a full batch the driver counts {_mib(used)}, and {_mib(context)} for the "
        f"context; the reserve is {_mib(device.reserve_bytes)}."
    )


def _mib(size_bytes: int) -> str:
    return f"{size_bytes / MIB:,.0f} MiB"
