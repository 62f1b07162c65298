"""Lets the engine size a load without making it."""

from dataclasses import replace

import llama_cpp.llama_cpp as llama

from runtime.native import buffer_log
from runtime.native.context import new_context
from runtime.native.model import Model
from runtime.native.projector import Projector
from runtime.native.repacking import repacked_bytes
from runtime.protocol import (
    CPU,
    ContextReport,
    DryRun,
    DryRunReport,
    LoadSpec,
    ProjectorReport,
    ProjectorSpec,
)


def dry_run(order: DryRun) -> DryRunReport:
    with buffer_log.captured_log() as lines:
        model = Model(order.spec, dry=True)
    contexts = tuple(
        _size_context(model, replace(order.spec, context_tokens=tokens))
        for tokens in order.contexts
    )
    projector = _size_projector(model, order.spec.projector) if order.spec.projector else None
    model.free()
    embedder = _size_embedder(order.spec.embedder) if order.spec.embedder else None
    draft = _size_alone(order.spec.draft_model) if order.spec.draft_model else None
    unused = buffer_log.unused_tensors(lines)
    return DryRunReport(
        order.spec, contexts, unused, repacked_bytes(order.weights), projector, embedder, draft
    )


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


def _size_alone(spec: LoadSpec) -> ContextReport:
    model = Model(spec, dry=True)
    report = _size_context(model, spec)
    model.free()
    return report


def _size_embedder(spec: LoadSpec) -> ContextReport:
    report = _size_alone(spec)
    # The engine begins with a row for each sequence, and grows that to one for each token.
    return replace(report, output_bytes=report.output_bytes * spec.batch_tokens // spec.sequences)


def _size_projector(model: Model, spec: ProjectorSpec) -> ProjectorReport:
    """mtmd has no dry run that C can call, so the projector is really loaded, into RAM."""
    with buffer_log.captured_log(of_projector=True) as lines:
        projector = Projector(model, spec, threads=1)

    def longest_piece(side: int) -> int:
        layout = projector.lay_out((side, side))
        return max(piece.tokens for piece in layout.pieces)

    largest = longest_piece(spec.longest_side)
    # Many reserve for a small image, and would grow at the first large one.
    growth = max(1, largest / longest_piece(buffer_log.warm_up_side(lines) or spec.longest_side))
    projector.free()
    reserved = buffer_log.allocations(lines, ())[CPU].compute_bytes
    return ProjectorReport(round(reserved * growth), largest, projector.needs_whole_pieces)
