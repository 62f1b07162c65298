"""Translates settings into the options of a load. Nothing below this package knows of settings."""

from dataclasses import replace
from typing import TypeVar

from launcher.models.layout import ModelLayout
from launcher.models.voices import PIPER
from launcher.planning.options import (
    ComputeOptions,
    ContextOptions,
    DeviceOptions,
    EncoderOptions,
    EngineOptions,
    LoadOptions,
    ModelOptions,
    PlacementOptions,
    ProjectorOptions,
    PromptCacheOptions,
    RopeOptions,
    SpeculationOptions,
    Threads,
)
from launcher.settings.option import Option
from launcher.settings.options import companions, hardware, reuse, server, speech, text, workers
from launcher.settings.structured import (
    parse_endpoints,
    parse_metadata_overrides,
    parse_tensor_overrides,
)
from launcher.settings.values import Settings, Source
from launcher.units import MIB
from runtime.roles import SPEECH, TRANSCRIPTION, Role

T = TypeVar("T")
# Up to whisper-base, a CPU is quick enough, and a GPU would cost more VRAM than the model does.
_BASE_WIDTH = 512


def load_options(settings: Settings) -> LoadOptions:
    """It touches neither disk nor network."""
    return LoadOptions(
        engine=engine_options(settings),
        devices=_devices(settings),
        placement=_placement(settings),
        context=_context(settings),
        prompt_cache=_prompt_cache(settings),
        rope=_rope(settings),
        compute=_compute(settings),
        model=_model(settings),
        speculation=_speculation(settings),
        projector=_projector(settings),
        encoder=_encoder(settings),
    )


def options_for_role(settings: Settings, role: Role, model: ModelLayout) -> LoadOptions:
    """The roles for speech have options of their own, in place of the embedder's."""
    options = load_options(settings)
    if role is TRANSCRIPTION:
        device, is_large = (
            settings[speech.WHISPER_DEVICE],
            model.number("audio_width") > _BASE_WIDTH,
        )
        on_gpu = device == "gpu" or (device == "auto" and is_large)
        return replace(
            options, encoder=replace(options.encoder, on_gpu=on_gpu, context_tokens=None)
        )
    if role is SPEECH:
        on_gpu = settings[speech.VOICE_ON_GPU] and model.architecture != PIPER
        tokens = _positive(settings[speech.VOICE_CONTEXT])
        threads = _positive(settings[speech.VOICE_THREADS])
        encoder = replace(options.encoder, on_gpu=on_gpu, context_tokens=tokens, threads=threads)
        return replace(options, encoder=encoder)
    return options


def engine_options(settings: Settings) -> EngineOptions:
    connects = settings[workers.RPC_MODE] == "connect"
    options = EngineOptions(
        cpu_limit=next((x.key for x in (hardware.FAILSAFE, hardware.NO_AVX2) if settings[x]), None),
        workers=parse_endpoints(settings[workers.TARGETS]) if connects else None,
    )
    return options.on_cpu() if settings[hardware.CPU_ONLY] else options


def _devices(settings: Settings) -> DeviceOptions:
    cuda_words = settings[hardware.CUDA]
    return DeviceOptions(
        cpu_only=settings[hardware.CPU_ONLY],
        names=settings[hardware.DEVICES] or None,
        cuda=None if cuda_words is None else tuple(int(x) for x in cuda_words if x.isdigit()),
        vulkan=settings[hardware.VULKAN],
        main_gpu=_chosen(settings, hardware.MAIN_GPU),
        reserve_bytes=settings[hardware.RESERVE] * MIB,
        reserve_bytes_by_gpu=tuple(mib * MIB for mib in settings[hardware.RESERVES]),
    )


def _placement(settings: Settings) -> PlacementOptions:
    layers = settings[hardware.GPU_LAYERS]
    return PlacementOptions(
        gpu_layers=layers if layers >= 0 else None,
        tensor_split=settings[hardware.TENSOR_SPLIT],
        tensor_overrides=parse_tensor_overrides(settings[hardware.TENSOR_OVERRIDES]),
        cpu_expert_layers=settings[hardware.CPU_EXPERT_LAYERS],
        autofit=settings[hardware.AUTOFIT],
        split_mode=settings[hardware.SPLIT_MODE],
    )


def _context(settings: Settings) -> ContextOptions:
    return ContextOptions(
        tokens=_chosen(settings, text.CONTEXT),
        sequences=settings[server.SEQUENCES],
        has_chosen_sequences=settings.is_chosen(server.SEQUENCES),
        guidance=settings[text.GUIDANCE],
        cache_type=settings[hardware.CACHE_TYPE],
        cache_on_gpu=not settings[hardware.CACHE_IN_RAM],
        full_window_cache=settings[text.FULL_WINDOW_CACHE],
        shift=not settings[text.NO_SHIFT],
    )


def _prompt_cache(settings: Settings) -> PromptCacheOptions:
    ram_mib = settings[reuse.RAM_CACHE]
    return PromptCacheOptions(
        reuse_prefix=not settings[text.NO_PREFIX_REUSE],
        least_moved_tokens=settings[reuse.CACHE_REUSE],
        ram_bytes=ram_mib * MIB if ram_mib >= 0 else None,
        disk_bytes=settings[reuse.DISK_CACHE] * MIB,
    )


def _rope(settings: Settings) -> RopeOptions:
    scale, *base = settings[text.ROPE]
    return RopeOptions(
        scale=scale or None,
        base=base[0] if scale and base else None,
        trained_context_tokens=_positive(settings[text.TRAINED_CONTEXT]),
    )


def _compute(settings: Settings) -> ComputeOptions:
    def threads(option: Option[int]) -> Threads | None:
        if not settings.is_chosen(option):
            return None
        return Threads(settings[option], insists=settings.source(option) is Source.FLAG)

    no_flash_attention = _chosen(settings, hardware.NO_FLASH_ATTENTION)
    return ComputeOptions(
        threads=threads(hardware.THREADS),
        batch_threads=threads(hardware.BATCH_THREADS),
        batch_tokens=_chosen(settings, hardware.BATCH),
        micro_batch_tokens=_chosen(settings, hardware.MICRO_BATCH),
        flash_attention=None if no_flash_attention is None else not no_flash_attention,
    )


def _model(settings: Settings) -> ModelOptions:
    return ModelOptions(
        mmap=settings[hardware.MMAP],
        mlock=settings[hardware.MLOCK],
        metadata_overrides=parse_metadata_overrides(settings[text.METADATA_OVERRIDES]),
        active_experts=_positive(settings[text.ACTIVE_EXPERTS]),
        add_bos=not settings[text.NO_BOS],
        lora_strength=settings[text.LORA_STRENGTH],
    )


def _speculation(settings: Settings) -> SpeculationOptions:
    return SpeculationOptions(
        enabled=not settings[reuse.NO_SPECULATION],
        names_draft_model=bool(settings[reuse.DRAFT_MODEL]),
        draft_model_tokens=settings[reuse.DRAFT_TOKENS],
        draft_model_on_gpu=settings[reuse.DRAFT_GPU_LAYERS] != 0,
    )


def _projector(settings: Settings) -> ProjectorOptions:
    return ProjectorOptions(
        on_gpu=not settings[companions.PROJECTOR_IN_RAM],
        image_side_pixels=settings[companions.IMAGE_SIDE],
        least_image_tokens=_positive(settings[companions.LEAST_IMAGE_TOKENS]),
        most_image_tokens=_positive(settings[companions.MOST_IMAGE_TOKENS]),
    )


def _encoder(settings: Settings) -> EncoderOptions:
    return EncoderOptions(
        on_gpu=settings[companions.EMBEDDER_ON_GPU],
        context_tokens=_positive(settings[companions.EMBEDDER_CONTEXT]),
        precedes_text_model=bool(settings[text.MODEL]),
    )


def _chosen(settings: Settings, option: Option[T]) -> T | None:
    return settings[option] if settings.is_chosen(option) else None


def _positive(number: int) -> int | None:
    return number if number > 0 else None
