"""The parts of a load that do not depend on where the layers go."""

from pathlib import Path

from launcher.hardware.machine import Cpu
from launcher.models.encoders import looks_both_ways, pooling_of
from launcher.models.header import Scalar
from launcher.models.layout import ModelLayout
from launcher.models.voices import PIPER
from launcher.planning.options import LoadOptions, ModelOptions, Threads
from launcher.planning.request import ResidentRequest
from launcher.planning.rope import choose_rope
from launcher.planning.speculation import with_rollback
from launcher.settings.options import hardware, text
from runtime.protocol import LoadSpec, Lora, ProjectorSpec
from runtime.roles import SPEECH

_MOST_DRAFT_TOKENS = 16
_LEAST_BATCH_TOKENS = 16
_TEXTS_AT_ONCE = 16
_PIECE_TOKENS = 256
# A voice speaks while the text model writes, and is far faster than speech with these.
_MOST_VOICE_THREADS = 4
_LEAST_VOICE_CONTEXT = 1024
_QUANTISED_CACHES = ("q8_0", "q5_1", "q4_0")


def unplaced_spec(
    options: LoadOptions,
    model: ModelLayout,
    cpu: Cpu,
    lora: Path | None,
    context: int,
    notices: list[str],
) -> LoadSpec:
    compute, speculation = options.compute, options.speculation
    overrides = _metadata_overrides(options.model, model, notices)
    rope = choose_rope(options.rope, model.overridden(overrides), context, notices)
    # A negative prompt is a sequence of its own.
    sequences = max(options.context.sequences, 2 if options.context.guidance else 1)
    asked_batch = hardware.BATCH.default if compute.batch_tokens is None else compute.batch_tokens
    asked_micro_batch = compute.micro_batch_tokens or 0
    # A batch holds a token of every running request, and some of a new prompt.
    batch = max(asked_batch, asked_micro_batch, _LEAST_BATCH_TOKENS, 2 * sequences)
    micro_batch = asked_micro_batch if asked_micro_batch > 0 else batch
    threads = _threads(compute.threads, hardware.THREADS.key, cpu.cores, cpu, notices)
    flash_attention = compute.flash_attention is not False
    key_type = value_type = options.context.cache_type
    if key_type in _QUANTISED_CACHES and not flash_attention:
        value_type = "f16"
        notices.append("Without flash attention, only the keys of the KV cache are quantised.")
    spec = LoadSpec(
        model_path=model.path,
        context_tokens=context,
        threads=threads,
        batch_threads=_threads(
            compute.batch_threads, hardware.BATCH_THREADS.key, threads, cpu, notices
        ),
        sequences=sequences,
        batch_tokens=batch,
        micro_batch_tokens=max(micro_batch, sequences),
        metadata_overrides=overrides,
        flash_attention=flash_attention,
        key_cache_type=key_type,
        value_cache_type=value_type,
        cache_on_gpu=options.context.cache_on_gpu,
        full_window_cache=options.context.full_window_cache,
        mmap=options.model.mmap,
        mlock=options.model.mlock,
        rope_base=rope.base,
        rope_scale=rope.scale,
        lora=Lora(lora, options.model.lora_strength) if lora else None,
        add_bos=options.model.add_bos,
        reuse_prefix=options.prompt_cache.reuse_prefix,
        shift_context=options.context.shift,
        least_moved_tokens=options.prompt_cache.least_moved_tokens,
        rope_follows_context=any("rope_factors_long" in x.name for x in model.tensors),
        draft_tokens=_MOST_DRAFT_TOKENS if speculation.enabled else 0,
        draft_model_tokens=max(1, speculation.draft_model_tokens),
    )
    return with_rollback(spec, model, speculation.names_draft_model)


def encoder_spec(request: ResidentRequest, cpu: Cpu) -> LoadSpec:
    options, model, compute = request.options, request.model, request.options.compute
    asked = options.encoder.context_tokens or options.context.tokens or text.CONTEXT.default
    asked = max(asked, _TEXTS_AT_ONCE)
    context, pooling = min(asked, model.trained_context or asked), pooling_of(model, request.role)
    # A batch has a row of logits for each of its tokens, though none is used.
    in_pieces = pooling in ("last", "rank") and not looks_both_ways(model)
    batch = min(context, _PIECE_TOKENS) if in_pieces else context
    threads = _threads(compute.threads, hardware.THREADS.key, cpu.cores, cpu, [])
    threads = _threads(compute.batch_threads, hardware.BATCH_THREADS.key, threads, cpu, [])
    return LoadSpec(
        model.path,
        context,
        threads,
        threads,
        sequences=min(_TEXTS_AT_ONCE, batch),
        batch_tokens=batch,
        micro_batch_tokens=batch,
        flash_attention=compute.flash_attention is not False,
        # So that its weights take what its file does.
        repack=False,
        pooling=pooling,
    )


def speech_spec(request: ResidentRequest, cpu: Cpu) -> LoadSpec:
    """For a Whisper model or a voice."""
    options, model, projector = request.options, request.model, request.companions.projector
    threads = _threads(options.compute.threads, hardware.THREADS.key, cpu.cores, cpu, [])
    if request.role is SPEECH:
        threads = min(
            options.encoder.threads or min(threads, _MOST_VOICE_THREADS), cpu.logical_cpus
        )
    asked = max(options.encoder.context_tokens or 0, _LEAST_VOICE_CONTEXT)
    return LoadSpec(
        model.path,
        min(asked, model.trained_context or asked) if projector else 0,
        threads,
        threads,
        sequences=1,
        repack=False,
        projector=ProjectorSpec(projector.path, 0) if projector else None,
        voice_config=model.parts[1] if model.architecture == PIPER else None,
    )


def as_loaded(options: ModelOptions, model: ModelLayout) -> ModelLayout:
    """With the metadata that the engine will see."""
    return model.overridden(_metadata_overrides(options, model, []))


def _metadata_overrides(
    options: ModelOptions, model: ModelLayout, notices: list[str]
) -> dict[str, Scalar]:
    overrides = dict(options.metadata_overrides)
    if experts := options.active_experts:
        if experts > model.expert_count:
            notices.append(
                f"moeexperts asks for {experts} experts; the model has {model.expert_count}."
            )
        if model.expert_count:
            overrides[f"{model.architecture}.expert_used_count"] = min(experts, model.expert_count)
    return overrides


def _threads(chosen: Threads | None, key: str, automatic: int, cpu: Cpu, notices: list[str]) -> int:
    if not chosen or chosen.count <= 0:
        return automatic
    asked = chosen.count
    if asked <= cpu.logical_cpus:
        return asked
    too_many = f"--{key} is {asked}, but only {cpu.logical_cpus} CPUs can be used"
    if chosen.insists:
        notices.append(f"{too_many}. Fewer threads would be faster.")
        return asked
    # The file was made for another machine.
    notices.append(f"{too_many}, so it is lowered to {automatic}. To keep it, add --{key} {asked}.")
    return automatic
