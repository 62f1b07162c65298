"""Lets the engine size a load without making it."""

from dataclasses import replace

import llama_cpp.llama_cpp as llama

from runtime.native import buffer_log
from runtime.native.context import new_context
from runtime.native.model import Model
from runtime.native.repacking import repacked_bytes
from runtime.protocol import ContextReport, DryRun, DryRunReport, LoadSpec


def dry_run(order: DryRun) -> DryRunReport:
    with buffer_log.captured_log() as lines:
        model = Model(order.spec, dry=True)
    contexts = tuple(
        _size_context(model, replace(order.spec, context_tokens=tokens))
        for tokens in order.contexts
    )
    model.free()
    unused = buffer_log.unused_tensors(lines)
    return DryRunReport(order.spec, contexts, unused, repacked_bytes(order.weights))


def _size_context(model: Model, spec: LoadSpec) -> ContextReport:
    with buffer_log.captured_log() as lines:
        llama.llama_free(new_context(model, spec))
    allocations = buffer_log.allocations(lines, spec.devices)
    return ContextReport(
        context_tokens=spec.context_tokens,
        caches=tuple(buffer_log.caches(lines)),
        compute_bytes={device: use.compute_bytes for device, use in allocations.items()},
        output_bytes=sum(use.other_bytes for use in allocations.values()),
    )
