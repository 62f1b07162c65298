"""The parts of a load that do not depend on where the layers go."""

from pathlib import Path

from launcher.hardware.machine import Cpu
from launcher.models.header import Scalar
from launcher.models.layout import ModelLayout
from launcher.planning.rope import choose_rope
from launcher.planning.speculation import with_rollback
from launcher.settings.option import Option
from launcher.settings.options import hardware, reuse, server, text
from launcher.settings.structured import parse_metadata_overrides
from launcher.settings.values import Settings, Source
from runtime.protocol import LoadSpec, Lora

_MOST_DRAFT_TOKENS = 16
_LEAST_BATCH_TOKENS = 16
_QUANTISED_CACHES = ("q8_0", "q5_1", "q4_0")


def unplaced_spec(
    settings: Settings,
    model: ModelLayout,
    cpu: Cpu,
    lora: Path | None,
    context: int,
    notices: list[str],
) -> LoadSpec:
    overrides = _metadata_overrides(settings, model, notices)
    rope = choose_rope(settings, model.overridden(overrides), context, notices)
    # A negative prompt is a sequence of its own.
    sequences = max(settings[server.SEQUENCES], 2 if settings[text.GUIDANCE] else 1)
    # A batch holds a token of every running request, and some of a new prompt.
    batch = max(
        settings[hardware.BATCH], settings[hardware.MICRO_BATCH], _LEAST_BATCH_TOKENS, 2 * sequences
    )
    micro_batch = settings[hardware.MICRO_BATCH] if settings[hardware.MICRO_BATCH] > 0 else batch
    threads = _threads(settings, hardware.THREADS, cpu.cores, cpu, notices)
    flash_attention = not settings[hardware.NO_FLASH_ATTENTION]
    key_type = value_type = settings[hardware.CACHE_TYPE]
    if key_type in _QUANTISED_CACHES and not flash_attention:
        value_type = "f16"
        notices.append("Without flash attention, only the cache's keys are quantised.")
    spec = LoadSpec(
        model_path=model.path,
        context_tokens=context,
        threads=threads,
        batch_threads=_threads(settings, hardware.BATCH_THREADS, threads, cpu, notices),
        sequences=sequences,
        batch_tokens=batch,
        micro_batch_tokens=max(micro_batch, sequences),
        metadata_overrides=overrides,
        flash_attention=flash_attention,
        key_cache_type=key_type,
        value_cache_type=value_type,
        cache_on_gpu=not settings[hardware.CACHE_IN_RAM],
        full_window_cache=settings[text.FULL_WINDOW_CACHE],
        mmap=settings[hardware.MMAP],
        mlock=settings[hardware.MLOCK],
        rope_base=rope.base,
        rope_scale=rope.scale,
        lora=Lora(lora, settings[text.LORA_STRENGTH]) if lora else None,
        add_bos=not settings[text.NO_BOS],
        reuse_prefix=not settings[text.NO_PREFIX_REUSE],
        shift_context=not settings[text.NO_SHIFT],
        rope_follows_context=any("rope_factors_long" in x.name for x in model.tensors),
        draft_tokens=0 if settings[reuse.NO_SPECULATION] else _MOST_DRAFT_TOKENS,
        draft_model_tokens=max(1, settings[reuse.DRAFT_TOKENS]),
    )
    return with_rollback(spec, model, bool(settings[reuse.DRAFT_MODEL]))


def as_loaded(settings: Settings, model: ModelLayout) -> ModelLayout:
    """With the metadata that the engine will see."""
    return model.overridden(_metadata_overrides(settings, model, []))


def _metadata_overrides(
    settings: Settings, model: ModelLayout, notices: list[str]
) -> dict[str, Scalar]:
    overrides = parse_metadata_overrides(settings[text.METADATA_OVERRIDES])
    if (experts := settings[text.ACTIVE_EXPERTS]) > 0:
        if experts > model.expert_count:
            notices.append(
                f"moeexperts asks for {experts} experts; the model has {model.expert_count}."
            )
        if model.expert_count:
            overrides[f"{model.architecture}.expert_used_count"] = min(experts, model.expert_count)
    return overrides


def _threads(
    settings: Settings, option: Option[int], automatic: int, cpu: Cpu, notices: list[str]
) -> int:
    asked = settings[option]
    if asked <= cpu.logical_cpus:
        return asked if asked > 0 else automatic
    too_many = f"{option.key} is {asked}, but only {cpu.logical_cpus} CPUs can be used"
    if settings.source(option) is Source.FLAG:
        notices.append(f"{too_many}. Fewer threads would be faster.")
        return asked
    # The file was made for another machine.
    notices.append(f"{too_many}, so it is lowered to {automatic}. --{option.key} {asked} insists.")
    return automatic
