"""What is said to and by an engine until it has loaded."""

from collections.abc import Mapping
from dataclasses import astuple, dataclass, field
from pathlib import Path
from typing import Literal

CPU = "CPU"
RPC = "RPC"
# In the engine's environment, because they count before its first message.
CPU_LIMIT_VARIABLE = "_PANNIER_CPU_LIMIT"
NO_GPU_VARIABLE = "_PANNIER_NO_GPU"
# The RAM in which an engine keeps images that it has encoded.
ENCODED_IMAGES_BYTES = 64 << 20
SAVED_SUFFIX = ".conversation"

Pooling = Literal["mean", "first", "last", "rank"]


@dataclass(frozen=True)
class Device:
    """A GPU, as the engine lists it."""

    name: str
    backend: str
    description: str
    free_bytes: int
    total_bytes: int
    # It has no memory of its own, and uses RAM.
    integrated: bool = False
    pci_id: str = ""
    # Weights left in RAM then go into its pinned buffers, and are not repacked for the CPU.
    pins_ram: bool = False


@dataclass(frozen=True)
class TensorOverride:
    pattern: str
    device: str


@dataclass(frozen=True)
class Lora:
    path: Path
    strength: float


@dataclass(frozen=True)
class ProjectorSpec:
    path: Path
    # Images are scaled down to this before the projector sees them.
    longest_side: int
    device: str = CPU
    # For each image, where the projector lets that vary. Zero keeps its own limit.
    least_tokens: int = 0
    most_tokens: int = 0


@dataclass(frozen=True)
class LoadSpec:
    """All that the engine needs to load a model. Nothing in it is left to decide."""

    model_path: Path
    context_tokens: int
    threads: int
    batch_threads: int
    sequences: int = 4
    batch_tokens: int = 512
    micro_batch_tokens: int = 512
    devices: tuple[str, ...] = ()
    gpu_layers: int = 0
    tensor_split: tuple[float, ...] = ()
    main_gpu: int = 0
    tensor_overrides: tuple[TensorOverride, ...] = ()
    metadata_overrides: Mapping[str, bool | int | float | str] = field(default_factory=dict)
    flash_attention: bool = True
    key_cache_type: str = "f16"
    value_cache_type: str = "f16"
    cache_on_gpu: bool = True
    full_window_cache: bool = False
    mmap: bool = False
    mlock: bool = False
    # Lay weights out anew for this CPU's fastest kernels. That copies them out of a mapped file.
    repack: bool = True
    # Zero keeps the model's own value.
    rope_base: float = 0.0
    rope_scale: float = 0.0
    lora: Lora | None = None
    add_bos: bool = True
    reuse_prefix: bool = True
    shift_context: bool = True
    # The shortest run of cells that is moved past new text. Zero moves none.
    least_moved_tokens: int = 0
    rope_follows_context: bool = False
    # The most draft tokens in one batch.
    draft_tokens: int = 0
    draft_model: "LoadSpec | None" = None
    draft_model_tokens: int = 0
    # How many draft tokens a recurrent state can take back.
    rollback_tokens: int = 0
    # Draft with the model's own multi-token prediction layer.
    mtp: bool = False
    # Only for the context in which that layer runs.
    is_mtp_layer: bool = False
    # For conversations that have left the cache, checkpoints, parked requests and saved states.
    saved_ram_bytes: int = 0
    saved_disk_bytes: int = 0
    saved_folder: Path | None = None
    projector: ProjectorSpec | None = None
    # Only for an embedder or a reranker: how its tokens' vectors become the text's output.
    pooling: Pooling | None = None
    # Only for a Piper voice.
    voice_config: Path | None = None


@dataclass(frozen=True)
class ModelInfo:
    context_tokens: int
    sequences: int
    chat_template: str = ""
    bos_text: str = ""
    eos_text: str = ""
    # Zero if the model sees no images.
    longest_image_side: int = 0
    has_fim_tokens: bool = False
    # Whether a prompt that is too long may be cut where the caller's last one was.
    keeps_cuts: bool = False
    # Of a voice.
    speakers: tuple[str, ...] = ()
    sample_rate: int = 0


# Questions that an engine answers before it is sent a LoadSpec.


@dataclass(frozen=True)
class ListDevices:
    """Answered by DevicesListed."""


@dataclass(frozen=True)
class ConnectWorker:
    """Answered by whether it worked. The worker's devices then join the list."""

    endpoint: str


@dataclass(frozen=True)
class TryKernel:
    """Answered by True. The engine aborts if it has no code that the device can run."""

    device: str


@dataclass(frozen=True)
class FillDevice:
    """Holds all but this much of its memory until the engine ends. Answered by how much."""

    device: str
    spare_bytes: int


@dataclass(frozen=True)
class ComputeLogits:
    """Answered by bytes: the float32 logits after each batch."""

    spec: LoadSpec
    batches: tuple[tuple[int, ...], ...]


@dataclass(frozen=True)
class WeightShape:
    type_id: int
    shape: tuple[int, ...]


@dataclass(frozen=True)
class DryRun:
    """Loads without allocating, then sizes a context of each length. Answered by DryRunReport."""

    spec: LoadSpec
    contexts: tuple[int, ...]
    weights: tuple[WeightShape, ...] = ()
    # The same load with the MTP layer, which is sized too.
    with_mtp: LoadSpec | None = None
    # The spec's devices that are CUDA cards of another machine.
    absent_gpus: tuple[str, ...] = ()
    # These are sized too, if the model needs more cache for each sequence.
    fewer_sequences: tuple[int, ...] = ()


@dataclass(frozen=True)
class CacheReport:
    """One of a context's caches. A model may have several, each for some of its layers."""

    layers: tuple[int, ...]
    cells: int
    key_bytes: int = 0
    value_bytes: int = 0
    # Recurrent state, whose size does not depend on the context.
    state_bytes: int = 0


@dataclass(frozen=True)
class ContextReport:
    context_tokens: int
    caches: tuple[CacheReport, ...]
    compute_bytes: Mapping[str, int]
    output_bytes: int
    # The engine has turned it off, since a device could not run it where it was needed.
    lacks_flash_attention: bool = False
    is_pipelined: bool = False


@dataclass(frozen=True)
class ProjectorReport:
    # For the largest image that it may be given.
    compute_bytes: int
    piece_tokens: int
    # The model looks both ways within a piece of an image, so that must fit one micro-batch.
    needs_whole_pieces: bool


@dataclass(frozen=True)
class DryRunReport:
    spec: LoadSpec
    contexts: tuple[ContextReport, ...]
    unused_tensors: frozenset[str]
    # The size in RAM of those of the asked weights that this CPU repacks.
    repacked_bytes: Mapping[WeightShape, int]
    projector: ProjectorReport | None = None
    draft_model: ContextReport | None = None
    with_mtp: "DryRunReport | None" = None
    with_fewer_sequences: tuple["DryRunReport", ...] = ()


@dataclass(frozen=True)
class ServeDevices:
    """In place of a LoadSpec: lends these devices to other machines, for as long as it lives."""

    endpoint: str
    devices: tuple[str, ...]
    threads: int


# From the engine to the host.


@dataclass(frozen=True)
class EngineBuild:
    """Empty for an engine that was built for one machine, with its backends linked in."""

    cpu_variant: str = ""
    gpu_backend: str = ""
    # Why that backend could not be loaded.
    gpu_failure: str = ""
    # Whether it has our patches. None on a processor for which they change nothing.
    has_tuned_kernels: bool | None = None


@dataclass(frozen=True)
class DevicesListed:
    devices: tuple[Device, ...]
    build: EngineBuild
    # The compute capabilities that its CUDA backend was compiled for: 860 is 8.6.
    cuda_architectures: tuple[int, ...] = ()


@dataclass(frozen=True)
class LoadProgress:
    fraction: float


@dataclass(frozen=True)
class MemoryUse:
    weights_bytes: int = 0
    cache_bytes: int = 0
    compute_bytes: int = 0
    other_bytes: int = 0

    @property
    def total_bytes(self) -> int:
        return self.weights_bytes + self.cache_bytes + self.compute_bytes + self.other_bytes

    def __add__(self, other: "MemoryUse") -> "MemoryUse":
        return MemoryUse(*map(sum, zip(astuple(self), astuple(other), strict=True)))


@dataclass(frozen=True)
class Loaded:
    info: ModelInfo
    # By device name: what the engine allocated, how far its free memory fell, and what is left.
    allocated: Mapping[str, MemoryUse]
    taken_bytes: Mapping[str, int]
    free_bytes: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class LoadFailed:
    cause: str
    remedy: str
