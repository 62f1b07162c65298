"""What is asked of an engine that has loaded."""

from dataclasses import dataclass, field
from typing import Literal

from runtime.protocol.speech import Speak, Transcribe
from runtime.reasoning import Reasoning
from runtime.sampling import Sampling

SNAPSHOTS = 4


@dataclass(frozen=True)
class Image:
    # Stands in a text, once, where the image goes.
    marker: str
    # The client's file, which a sandbox has decoded without harm. Empty, it can only be counted.
    data: bytes = field(repr=False)
    # Once it is turned upright and scaled down.
    size: tuple[int, int] = (0, 0)


@dataclass(frozen=True)
class Infill:
    """The reply goes between the prompt and this suffix."""

    suffix: str
    # The name and the text of each piece of another file, the oldest first.
    extra: tuple[tuple[str, str], ...] = ()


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
    # How many likelier or next-best tokens to report beside each. None reports no logprobs at all.
    alternatives: int | None = None
    # The reply is steered away from what would follow this, by so many times the difference.
    negative_prompt: str = ""
    guidance_scale: float = 1.0
    reasoning: Reasoning | None = None
    images: tuple[Image, ...] = ()
    # The same for all of one caller's requests. A context shift stays within one caller's.
    caller: str = field(default="", repr=False)
    # Nothing is reused between requests whose salts differ.
    cache_salt: str = field(default="", repr=False)
    # In place of the prompt: token ids, and perhaps texts among them.
    prompt_parts: tuple[int | str, ...] = ()
    infill: Infill | None = None
    # The prompt is read into the cache, and nothing is written.
    reads_only: bool = False
    # The prompt's tokens are told too, and are scored if the reply's are.
    echo: bool = False
    # The reply ends at a line with less indentation than this.
    least_indent: int = 0
    # Once the reply has taken this long, it ends with its line.
    line_deadline_s: float | None = None
    # llama.cpp's infill sampler narrows the choice before the others see it.
    narrows_for_infill: bool = False
    # It gives way to all others, and nothing of it is kept.
    is_background: bool = False


@dataclass(frozen=True)
class Tokenize:
    """Answered by Tokens, as is Detokenize."""

    text: str
    with_bos: bool
    images: tuple[Image, ...] = ()
    # Whether the text of a control token is that token. Images need it to be.
    reads_special: bool = True


@dataclass(frozen=True)
class Detokenize:
    tokens: tuple[int, ...]
    render_special: bool
    with_pieces: bool = False


@dataclass(frozen=True)
class Embed:
    """Answered by Embedded."""

    texts: tuple[str, ...]
    # Whether a text that is too long loses its end, or is refused.
    truncate: bool


@dataclass(frozen=True)
class Rerank:
    """Answered by Reranked."""

    query: str
    documents: tuple[str, ...]
    # Each loses what lies beyond this.
    document_tokens: int | None = None


@dataclass(frozen=True)
class Snapshot:
    """Keeps the latest text's cache in RAM, or brings it back. Answered by Snapshots."""

    action: Literal["save", "load", "check", "clear"]
    number: int = 0
    # RAM that no resident's plan counts on. A copy may take it once the engine's own is used up.
    spare_ram_bytes: int = 0


Request = GenerationRequest | Tokenize | Detokenize | Embed | Rerank | Snapshot | Transcribe | Speak


@dataclass(frozen=True)
class Generate:
    request_id: int
    request: Request


@dataclass(frozen=True)
class Cancel:
    request_id: int


@dataclass(frozen=True)
class ShareCpu:
    """So many engines are computing on the CPU, this one among them."""

    engines: int


@dataclass(frozen=True)
class Retire:
    """The engine saves what is worth saving, and ends."""
