"""Every value that crosses a process boundary."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from typing import Literal

from runtime.sampling import Sampling

CPU = "CPU"
RPC = "RPC"
# In the engine's environment, because they count before its first message.
CPU_LIMIT_VARIABLE = "_PANNIER_CPU_LIMIT"
NO_GPU_VARIABLE = "_PANNIER_NO_GPU"

SplitMode = Literal["layer", "tensor"]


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
    split_mode: SplitMode = "layer"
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


@dataclass(frozen=True)
class ModelInfo:
    context_tokens: int
    sequences: int
    chat_template: str
    bos_text: str
    eos_text: str


@dataclass(frozen=True)
class GenerationRequest:
    prompt: str
    # Goes before the prompt, and outlasts it when the context overflows.
    memory: str = ""
    # None is the rest of the context.
    reply_tokens: int | None = None
    context_tokens: int | None = None
    # On overflow, shorten the reply before cutting the prompt.
    prompt_first: bool = False
    sampling: Sampling = field(default_factory=Sampling)
    stops: tuple[str, ...] = ()
    trim_stop: bool = True
    stop_at_end_token: bool = True
    render_special: bool = False
    # The texts of control tokens to show even so.
    shown_marks: tuple[str, ...] = ()
    streamed: bool = True
    # How many likelier or next-best tokens to report beside each. None reports no chances at all.
    alternatives: int | None = None
    # The reply is steered away from what would follow this, by so many times the difference.
    negative_prompt: str = ""
    guidance_scale: float = 1.0


@dataclass(frozen=True)
class Tokenize:
    """Answered by Tokens, as is Detokenize."""

    text: str
    with_bos: bool


@dataclass(frozen=True)
class Detokenize:
    tokens: tuple[int, ...]
    render_special: bool


Request = GenerationRequest | Tokenize | Detokenize


# Questions that an engine answers before it is sent a LoadSpec.


@dataclass(frozen=True)
class ListDevices:
    """Answered by DevicesListed."""


@dataclass(frozen=True)
class ConnectWorker:
    """Answered by whether it worked. The worker's devices then join the list."""

    endpoint: str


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


@dataclass(frozen=True)
class DryRunReport:
    spec: LoadSpec
    contexts: tuple[ContextReport, ...]
    unused_tensors: frozenset[str]
    # The size in RAM of those of the asked weights that this CPU repacks.
    repacked_bytes: Mapping[WeightShape, int]


@dataclass(frozen=True)
class ServeDevices:
    """In place of a LoadSpec: lends these devices to other machines, for as long as it lives."""

    endpoint: str
    devices: tuple[str, ...]
    threads: int


# From the host to an engine that has loaded.


@dataclass(frozen=True)
class Generate:
    request_id: int
    request: Request


@dataclass(frozen=True)
class Cancel:
    request_id: int


# From the engine to the host.


@dataclass(frozen=True)
class EngineBuild:
    """Empty for an engine that was built for one machine, with its backends linked in."""

    cpu_variant: str = ""
    gpu_backend: str = ""
    # Why that backend could not be loaded.
    gpu_failure: str = ""


@dataclass(frozen=True)
class DevicesListed:
    devices: tuple[Device, ...]
    build: EngineBuild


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


@dataclass(frozen=True)
class Loaded:
    info: ModelInfo
    # Both by device name: what the engine allocated, and how far the driver's free memory fell.
    allocated: Mapping[str, MemoryUse]
    taken_bytes: Mapping[str, int]


@dataclass(frozen=True)
class LoadFailed:
    cause: str
    remedy: str


@dataclass(frozen=True)
class Received:
    """Until this comes, the request cannot be what killed an engine, and may be sent again."""

    request_id: int


@dataclass(frozen=True)
class Accepted:
    request_id: int
    prompt_tokens: int


@dataclass(frozen=True)
class Rejected:
    request_id: int
    field: str
    problem: str


@dataclass(frozen=True)
class Chance:
    token: int
    piece: bytes
    # As the model gave it, before any sampler.
    logprob: float
    alternatives: tuple["Chance", ...] = ()


@dataclass(frozen=True)
class Text:
    request_id: int
    text: str
    chance: Chance | None = None


@dataclass(frozen=True)
class Tokens:
    request_id: int
    tokens: list[int]
    text: str


class FinishReason(Enum):
    END_TOKEN = "end token"
    STOP_STRING = "stop string"
    LENGTH = "length"
    CANCELLED = "cancelled"


@dataclass(frozen=True)
class Finished:
    request_id: int
    reason: FinishReason
    prompt_tokens: int = 0
    cached_tokens: int = 0
    reply_tokens: int = 0
    prompt_s: float = 0.0
    # From the first token, which reading the prompt yields, to the last.
    reply_s: float = 0.0
    seed: int = 0
    # The stop string that ended it.
    stop: str = ""
    # All that the grammar has taken, unless it has come to its end.
    grammar_tokens: tuple[int, ...] = ()

    @property
    def reply_tokens_per_s(self) -> float:
        return (self.reply_tokens - 1) / self.reply_s if self.reply_tokens > 1 else 0.0


@dataclass(frozen=True)
class Failed:
    request_id: int
    cause: str
    remedy: str


# A request ends with exactly one of these.
LastEvent = Rejected | Finished | Failed | Tokens
RequestEvent = Accepted | Text | LastEvent


# To and from the children that work on strangers' templates and schemas.


@dataclass(frozen=True)
class RenderTemplate:
    template: str
    variables: Mapping[str, object]


@dataclass(frozen=True)
class ConvertSchema:
    schema_json: str


@dataclass(frozen=True)
class Unworkable:
    problem: str
    # The template itself turned the conversation down, as opposed to being broken.
    refused: bool
