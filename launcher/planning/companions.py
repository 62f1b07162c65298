"""Where the projector, embeddings model and draft model go. They are placed before any layer."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from launcher.hardware.machine import Gpu
from launcher.models.companions import Companions, looks_both_ways, pooling_of
from launcher.models.layout import ModelLayout
from launcher.planning.options import EmbedderOptions, LoadOptions, ProjectorOptions
from launcher.planning.scratch import Scratch, projector_scratch_bytes
from launcher.planning.weights import layer_of
from launcher.settings.options.text import CONTEXT
from runtime.protocol import (
    CPU,
    ENCODED_IMAGES_BYTES,
    ContextReport,
    DryRunReport,
    LoadSpec,
    ProjectorSpec,
)

_IMAGE_SIDES = (512, 2048)
_TEXTS_AT_ONCE = 16
_PIECE_TOKENS = 256
# Of a longer text, the draft model reads the end.
_DRAFT_CONTEXT_TOKENS = 4096
_DRAFT_BATCH_TOKENS = 128
# Beyond this share of a GPU, the text model would lose too many layers.
_GPU_SHARE = 0.5


@dataclass(frozen=True)
class CompanionPlan:
    projector: ProjectorSpec | None = None
    embedder: LoadSpec | None = None
    draft_model: LoadSpec | None = None
    # By device.
    size_bytes: Counter[str] = field(default_factory=Counter)


def in_ram(options: LoadOptions, companions: Companions, spec: LoadSpec) -> LoadSpec:
    projector, embedder, draft = companions.projector, companions.embedder, companions.draft_model
    text_context = options.context.tokens or CONTEXT.default
    return replace(
        spec,
        projector=_projector_spec(options.projector, projector) if projector else None,
        embedder=_embedder_spec(options.embedder, embedder, spec, text_context)
        if embedder
        else None,
        draft_model=_draft_spec(draft, spec) if draft else None,
    )


def place_companions(
    options: LoadOptions,
    companions: Companions,
    report: DryRunReport,
    budgets: Sequence[tuple[Gpu, int]],
    notices: list[str],
) -> CompanionPlan:
    """`budgets` are those of the GPUs in use, the best first."""
    sizes: Counter[str] = Counter()

    def device_for(what: str, wants_gpu: bool, on_gpu: Callable[[Gpu], int], on_cpu: int) -> str:
        for gpu, budget in budgets if wants_gpu else ():
            if sizes[gpu.name] + on_gpu(gpu) <= budget * _GPU_SHARE:
                sizes[gpu.name] += on_gpu(gpu)
                return gpu.name
        if wants_gpu and budgets:
            notices.append(f"The {what} would take over half of any GPU, so it runs on the CPU.")
        sizes[CPU] += on_cpu
        return CPU

    def placed(
        what: str, wants_gpu: bool, spec: LoadSpec, model: ModelLayout, needs: ContextReport
    ) -> LoadSpec:
        cache = sum(x.key_bytes + x.value_bytes + x.state_bytes for x in needs.caches)
        whole = model.size_bytes + cache + needs.compute_bytes[CPU]
        inputs = sum(x.size_bytes for x in model.tensors if layer_of(x, model.block_count) is None)
        # Without an output of its own, a model that writes gets a copy of its embeddings.
        is_tied = not spec.pooling and all(x.name != "output.weight" for x in model.tensors)
        offloaded, scratch = whole - (0 if is_tied else inputs), Scratch(model, spec)
        device = device_for(
            what, wants_gpu, lambda x: offloaded + scratch.size_bytes(x, spec.context_tokens), whole
        )
        sizes[CPU] += needs.output_bytes
        if device == CPU:
            return spec
        sizes[CPU] += inputs + needs.compute_bytes[CPU]
        return replace(spec, devices=(device,), gpu_layers=model.block_count + 1)

    projector, embedder = report.spec.projector, report.spec.embedder
    if projector and report.projector and companions.projector:
        compute = report.projector.compute_bytes
        size = companions.projector.size_bytes + compute
        device = device_for(
            "projector",
            options.projector.on_gpu,
            lambda gpu: size + projector_scratch_bytes(gpu, compute),
            size,
        )
        sizes[CPU] += ENCODED_IMAGES_BYTES
        projector, batch = replace(projector, device=device), report.spec.micro_batch_tokens
        if report.projector.needs_whole_pieces and report.projector.piece_tokens > batch:
            least = min(projector.least_tokens, batch)
            projector = replace(projector, least_tokens=least, most_tokens=batch)
            notices.append(
                f"This model reads an image in one batch, so images are kept to {batch} tokens. "
                f"--batchsize {report.projector.piece_tokens} allows the largest."
            )
    if embedder and report.embedder and (model := companions.embedder):
        on_gpu = options.embedder.on_gpu
        embedder = placed("embeddings model", on_gpu, embedder, model, report.embedder)
    draft = report.spec.draft_model
    if draft and report.draft_model and (model := companions.draft_model):
        on_gpu = options.speculation.draft_model_on_gpu
        draft = placed("draft model", on_gpu, draft, model, report.draft_model)
    return CompanionPlan(projector, embedder, draft, sizes)


def _draft_spec(draft: ModelLayout, text_spec: LoadSpec) -> LoadSpec:
    return LoadSpec(
        draft.path,
        min(_DRAFT_CONTEXT_TOKENS, draft.trained_context or _DRAFT_CONTEXT_TOKENS),
        text_spec.threads,
        text_spec.batch_threads,
        sequences=1,
        batch_tokens=_DRAFT_BATCH_TOKENS,
        micro_batch_tokens=_DRAFT_BATCH_TOKENS,
        flash_attention=text_spec.flash_attention,
        repack=False,
    )


def _projector_spec(options: ProjectorOptions, projector: ModelLayout) -> ProjectorSpec:
    side = max(_IMAGE_SIDES[0], min(options.image_side_pixels, _IMAGE_SIDES[1]))
    limits = (options.least_image_tokens, options.most_image_tokens)
    given = [limit for limit in limits if limit] or [0]
    return ProjectorSpec(projector.path, side, CPU, min(given), max(given))


def _embedder_spec(
    options: EmbedderOptions, embedder: ModelLayout, text_spec: LoadSpec, text_context: int
) -> LoadSpec:
    asked = max(options.context_tokens or text_context, _TEXTS_AT_ONCE)
    context, pooling = min(asked, embedder.trained_context or asked), pooling_of(embedder)
    # Such a model computes logits for every token of a batch, though none is used.
    in_pieces = pooling == "last" and not looks_both_ways(embedder)
    batch = min(context, _PIECE_TOKENS) if in_pieces else context
    return LoadSpec(
        embedder.path,
        context,
        text_spec.batch_threads,
        text_spec.batch_threads,
        sequences=min(_TEXTS_AT_ONCE, batch),
        batch_tokens=batch,
        micro_batch_tokens=batch,
        flash_attention=text_spec.flash_attention,
        # So that its weights take what its file does.
        repack=False,
        pooling=pooling,
    )
