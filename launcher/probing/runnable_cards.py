"""Leaves out the cards that CUDA lists, but for which this build of the engine has no code."""

from collections.abc import Mapping, Sequence

from launcher.diagnosis.cuda_errors import build_for_this_card, cuda_error
from launcher.hardware.machine import Gpu
from runtime.host.link import EngineDied, EngineLink
from runtime.protocol import TryKernel

# The driver may first have to compile the kernel from PTX.
_TRIAL_DEADLINE_S = 60


def runnable(
    gpus: Sequence[Gpu], architectures: Sequence[int], environment: Mapping[str, str]
) -> tuple[tuple[Gpu, ...], list[str]]:
    """The GPUs to offer, and a notice for each of the others."""
    kept, notices = [], []
    for gpu in gpus:
        if remedy := _remedy_if_unrunnable(gpu, architectures, environment):
            notices.append(
                f"{gpu.name} ({gpu.description}) is left out: its compute capability is "
                f"{_version(gpu.compute_capability)}, and this build has code for "
                f"{', '.join(map(_version, architectures))}. {remedy}"
            )
        else:
            kept.append(gpu)
    return tuple(kept), notices


def _remedy_if_unrunnable(
    gpu: Gpu, architectures: Sequence[int], environment: Mapping[str, str]
) -> str:
    capability = gpu.compute_capability
    if gpu.backend != "CUDA" or not (capability and architectures) or capability in architectures:
        return ""
    if capability < min(architectures):
        return build_for_this_card()
    # The list does not say which of them come with PTX, which newer cards can run. A failure
    # aborts, so it is tried in an engine of its own.
    try:
        with EngineLink(environment=environment) as engine:
            engine.ask(TryKernel(gpu.name), bool, _TRIAL_DEADLINE_S)
    except EngineDied as death:
        if (error := cuda_error(death.log)) and error.lacks_code:
            return error.remedy
    except TimeoutError:
        pass
    return ""


def _version(capability: int) -> str:
    return f"{capability / 100:.1f}"
