"""The changes that are worth trying, the likeliest win first."""

from collections.abc import Iterator
from dataclasses import replace

from launcher.planning.inputs import PlanInputs
from launcher.planning.plan import Plan
from launcher.planning.tuning import Tuning, open_keys
from launcher.settings.option import Option
from launcher.settings.options import hardware

_BATCHES = (128, 256, 1024, 2048)


def changes(inputs: PlanInputs, plan: Plan, prompt_tokens: int) -> Iterator[Tuning]:
    options, spec, cpu = inputs.options, plan.spec, inputs.machine.cpu

    def values(option: Option[int], *candidates: int) -> Iterator[Tuning]:
        if option.key in open_keys(options):
            yield from (Tuning({option.key: x}) for x in dict.fromkeys(candidates))

    threads = (cpu.cores * 3 // 4, cpu.cores // 2, cpu.logical_cpus, cpu.cores - 1)
    threads_matter = plan.devices[-1].layers or spec.tensor_overrides
    other_threads = [x for x in threads if 0 < x != spec.threads and threads_matter]
    yield from values(hardware.THREADS, *other_threads)
    if spec.devices and not plan.by_hand:
        yield Tuning(whole_layers=True)
        if len(gpus := inputs.machine.gpus) > 1:
            yield from values(hardware.MAIN_GPU, *range(len(gpus)))
    if options.compute.micro_batch_tokens is None:
        # Two sizes that both hold the whole prompt cannot be told apart.
        sizes = (x for x in _BATCHES if min(x, spec.batch_tokens) < prompt_tokens)
        yield from values(hardware.BATCH, *(x for x in sizes if x <= prompt_tokens))
    yield from values(hardware.NO_FLASH_ATTENTION, True)
    if threads_matter:
        yield from values(hardware.BATCH_THREADS, cpu.cores, cpu.logical_cpus)


def combined(tuning: Tuning, change: Tuning) -> Tuning:
    whole_layers = tuning.whole_layers or change.whole_layers
    return replace(tuning, values={**tuning.values, **change.values}, whole_layers=whole_layers)
