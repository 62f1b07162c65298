"""Lets the engine size a load without making it."""

from collections import Counter
from dataclasses import replace

import llama_cpp.llama_cpp as llama

from runtime.native import buffer_log, mtp
from runtime.native.context import new_context
from runtime.native.dry_run_gpus import add_dry_run_gpus
from runtime.native.model import Model
from runtime.native.projector import Projector
from runtime.native.repacking import repacked_bytes
from runtime.protocol import (
    CPU,
    CacheReport,
    ContextReport,
    DryRun,
    DryRunReport,
    LoadSpec,
    ProjectorReport,
    ProjectorSpec,
)


def dry_run(order: DryRun) -> DryRunReport:
    # Whisper's and Piper's files have no context, and llama.cpp cannot open them.
    if not order.contexts:
        return DryRunReport(order.spec, (), frozenset(), {})
    add_dry_run_gpus(order.absent_gpus)
    model, report = _size_model(order.spec, order)
    projector = _size_projector(model, order.spec.projector) if order.spec.projector else None
    model.free()
    draft = _size_alone(order.spec.draft_model) if order.spec.draft_model else None
    repacked = repacked_bytes(order.weights)

    def completed(part: DryRunReport) -> DryRunReport:
        return replace(
            part,
            repacked_bytes=repacked,
            projector=projector,
            draft_model=draft,
            with_fewer_sequences=tuple(map(completed, part.with_fewer_sequences)),
        )

    report = completed(report)
    if not order.with_mtp:
        return report
    model, with_mtp = _size_model(order.with_mtp, order)
    model.free()
    with_mtp = completed(with_mtp)
    pairs = zip(report.with_fewer_sequences, with_mtp.with_fewer_sequences, strict=True)
    fewer = tuple(replace(plain, with_mtp=other) for plain, other in pairs)
    return replace(report, with_mtp=with_mtp, with_fewer_sequences=fewer)


def _size_model(spec: LoadSpec, order: DryRun) -> tuple[Model, DryRunReport]:
    with buffer_log.captured_log() as lines:
        model = Model(spec, dry=True)
    unused = buffer_log.unused_tensors(lines)

    def sized(sequences: int) -> DryRunReport:
        each = replace(spec, sequences=sequences)
        contexts = (_size_context(model, replace(each, context_tokens=x)) for x in order.contexts)
        return DryRunReport(each, tuple(contexts), unused, {})

    fewer = order.fewer_sequences if model.window_tokens or model.has_recurrent_state else ()
    return model, replace(sized(spec.sequences), with_fewer_sequences=tuple(map(sized, fewer)))


def _size_context(model: Model, spec: LoadSpec) -> ContextReport:
    caches: list[CacheReport] = []
    compute: Counter[str] = Counter()
    output_bytes, log = 0, []
    for each in (spec, mtp.layer_spec(spec)) if spec.mtp else (spec,):
        with buffer_log.captured_log() as lines:
            llama.llama_free(new_context(model, each))
        caches += buffer_log.caches(lines)
        log += lines
        for device, use in buffer_log.allocations(lines, spec.devices).items():
            compute[device] += use.compute_bytes
            output_bytes += use.other_bytes
    if spec.pooling:
        # The engine begins with a row for each sequence, and grows that to one for each token.
        output_bytes = output_bytes * spec.batch_tokens // spec.sequences
    return ContextReport(
        spec.context_tokens,
        tuple(caches),
        dict(compute),
        output_bytes,
        buffer_log.lacks_flash_attention(log),
        buffer_log.is_pipelined(log),
    )


def _size_alone(spec: LoadSpec) -> ContextReport:
    model = Model(spec, dry=True)
    report = _size_context(model, spec)
    model.free()
    return report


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
