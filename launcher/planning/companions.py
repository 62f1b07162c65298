"""Where the projector and the draft model go. They are placed before any layer."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from launcher.hardware.machine import Gpu
from launcher.models.companions import Companions
from launcher.models.layout import ModelLayout
from launcher.planning.options import LoadOptions, ProjectorOptions
from launcher.planning.scratch import projector_scratch_bytes
from launcher.planning.whole_model import GPU_SHARE, WholeModel
from runtime.protocol import (
    CPU,
    ENCODED_IMAGES_BYTES,
    DryRunReport,
    LoadSpec,
    ProjectorSpec,
)

_IMAGE_SIDES = (512, 2048)
# Of a longer text, the draft model reads the end.
_DRAFT_CONTEXT_TOKENS = 4096
_DRAFT_BATCH_TOKENS = 128


@dataclass(frozen=True)
class CompanionPlan:
    projector: ProjectorSpec | None = None
    draft_model: LoadSpec | None = None
    # By device.
    size_bytes: Counter[str] = field(default_factory=Counter)


def in_ram(options: LoadOptions, companions: Companions, spec: LoadSpec) -> LoadSpec:
    projector, draft = companions.projector, companions.draft_model
    return replace(
        spec,
        projector=_projector_spec(options.projector, projector) if projector else None,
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
            if sizes[gpu.name] + on_gpu(gpu) <= budget * GPU_SHARE:
                sizes[gpu.name] += on_gpu(gpu)
                return gpu.name
        if wants_gpu and budgets:
            notices.append(f"The {what} would take over half of any GPU, so it runs on the CPU.")
        sizes[CPU] += on_cpu
        return CPU

    projector = report.spec.projector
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
    draft = report.spec.draft_model
    if draft and report.draft_model and (model := companions.draft_model):
        needs = WholeModel(model, draft, report.draft_model)
        device = device_for(
            "draft model",
            options.speculation.draft_model_on_gpu,
            lambda gpu: needs.on_gpu(gpu).total_bytes,
            needs.in_ram.total_bytes,
        )
        if device != CPU:
            sizes[CPU] += needs.beside_gpu.total_bytes
            draft = needs.spec_on(device)
    return CompanionPlan(projector, draft, sizes)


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
