"""What the user asks of a load. None is "not chosen"; the other defaults are the options' own."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from launcher.models.header import Scalar
from launcher.settings.options import companions, hardware, reuse, server, text
from launcher.units import MIB
from runtime.protocol import TensorOverride


@dataclass(frozen=True)
class EngineOptions:
    """How an engine process starts, before it knows of any model."""

    hides_gpus: bool = False
    # The flag that keeps it to an older CPU variant.
    cpu_limit: str | None = None
    # Each HOST:PORT. Empty if workers are asked for, and none is named.
    workers: tuple[str, ...] | None = None

    def on_cpu(self) -> "EngineOptions":
        return replace(self, hides_gpus=True, workers=None)


@dataclass(frozen=True)
class DeviceOptions:
    cpu_only: bool = False
    # As typed, such as "CUDA0,CUDA2" or "none".
    names: str | None = None
    # The numbers of the backend's GPUs. Empty asks for the backend alone.
    cuda: tuple[int, ...] | None = None
    vulkan: tuple[int, ...] | None = None
    # Below 0 is automatic too, but as a choice, which no tuning overrules.
    main_gpu: int | None = None
    reserve_bytes: int = hardware.RESERVE.default * MIB
    # For the first GPUs in turn, in place of `reserve_bytes`.
    reserve_bytes_by_gpu: tuple[int, ...] = ()


@dataclass(frozen=True)
class PlacementOptions:
    gpu_layers: int | None = None
    tensor_split: tuple[float, ...] | None = None
    tensor_overrides: tuple[TensorOverride, ...] = ()
    cpu_expert_layers: int = 0
    # Overrules those four.
    autofit: bool = False
    split_mode: str = hardware.SPLIT_MODE.default

    def automatic(self) -> "PlacementOptions":
        return PlacementOptions(autofit=self.autofit, split_mode=self.split_mode)

    @property
    def by_hand(self) -> bool:
        return self != self.automatic()


@dataclass(frozen=True)
class ContextOptions:
    tokens: int | None = None
    sequences: int = server.SEQUENCES.default
    has_chosen_sequences: bool = False
    # Whether negative prompts are obeyed.
    guidance: bool = False
    cache_type: str = hardware.CACHE_TYPE.default
    cache_on_gpu: bool = True
    full_window_cache: bool = False
    shift: bool = True


@dataclass(frozen=True)
class PromptCacheOptions:
    reuse_prefix: bool = True
    least_moved_tokens: int = 0
    ram_bytes: int | None = None
    disk_bytes: int = reuse.DISK_CACHE.default * MIB


@dataclass(frozen=True)
class RopeOptions:
    scale: float | None = None
    # It counts only with a scale.
    base: float | None = None
    trained_context_tokens: int | None = None


@dataclass(frozen=True)
class Threads:
    count: int
    # It is kept even above the number of CPUs. A config's may be for another machine.
    insists: bool = True


@dataclass(frozen=True)
class ComputeOptions:
    """A number below 1 means what it does after its flag, and no tuning overrules it."""

    threads: Threads | None = None
    batch_threads: Threads | None = None
    batch_tokens: int | None = None
    micro_batch_tokens: int | None = None
    flash_attention: bool | None = None

    def threads_or(self, automatic: int) -> int:
        return self.threads.count if self.threads and self.threads.count > 0 else automatic


@dataclass(frozen=True)
class ModelOptions:
    mmap: bool = False
    mlock: bool = False
    metadata_overrides: Mapping[str, Scalar] = field(default_factory=dict)
    active_experts: int | None = None
    add_bos: bool = True
    lora_strength: float = text.LORA_STRENGTH.default


@dataclass(frozen=True)
class SpeculationOptions:
    enabled: bool = True
    # Even if its file turns out to be missing.
    names_draft_model: bool = False
    draft_model_tokens: int = reuse.DRAFT_TOKENS.default
    draft_model_on_gpu: bool = True


@dataclass(frozen=True)
class ProjectorOptions:
    on_gpu: bool = True
    image_side_pixels: int = companions.IMAGE_SIDE.default
    least_image_tokens: int | None = None
    most_image_tokens: int | None = None


@dataclass(frozen=True)
class EncoderOptions:
    """For the model of any role but text."""

    on_gpu: bool = False
    # None follows the text model's.
    context_tokens: int | None = companions.EMBEDDER_CONTEXT.default
    # It then takes no more than half of a GPU.
    precedes_text_model: bool = False
    # In place of the text model's.
    threads: int | None = None


@dataclass(frozen=True)
class LoadOptions:
    engine: EngineOptions = field(default_factory=EngineOptions)
    devices: DeviceOptions = field(default_factory=DeviceOptions)
    placement: PlacementOptions = field(default_factory=PlacementOptions)
    context: ContextOptions = field(default_factory=ContextOptions)
    prompt_cache: PromptCacheOptions = field(default_factory=PromptCacheOptions)
    rope: RopeOptions = field(default_factory=RopeOptions)
    compute: ComputeOptions = field(default_factory=ComputeOptions)
    model: ModelOptions = field(default_factory=ModelOptions)
    speculation: SpeculationOptions = field(default_factory=SpeculationOptions)
    projector: ProjectorOptions = field(default_factory=ProjectorOptions)
    encoder: EncoderOptions = field(default_factory=EncoderOptions)

    def with_context(self, tokens: int | None) -> "LoadOptions":
        return replace(self, context=replace(self.context, tokens=tokens))

    def with_sequences(self, count: int) -> "LoadOptions":
        return replace(self, context=replace(self.context, sequences=count))

    def placed_automatically(self) -> "LoadOptions":
        return replace(self, placement=self.placement.automatic())
