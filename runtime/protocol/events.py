"""What an engine tells of a request."""

from array import array
from dataclasses import dataclass
from enum import Enum

from runtime.protocol.speech import Segment, Sound, Spoken, Transcribed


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
class TokenLogprob:
    token: int
    piece: bytes
    # As the model gave it, before any sampler.
    logprob: float
    alternatives: tuple["TokenLogprob", ...] = ()


@dataclass(frozen=True)
class Text:
    request_id: int
    text: str
    token_logprob: TokenLogprob | None = None


@dataclass(frozen=True)
class Echoed:
    """The next tokens of the prompt. All come before any Text, and the first has no logprob."""

    request_id: int
    tokens: list[TokenLogprob]


@dataclass(frozen=True)
class Tokens:
    request_id: int
    tokens: list[int]
    text: str
    pieces: tuple[bytes, ...] = ()


@dataclass(frozen=True)
class Embedded:
    request_id: int
    # Each of length one.
    vectors: list["array[float]"]
    tokens: int


@dataclass(frozen=True)
class Reranked:
    request_id: int
    # One for each document, in their order. Higher is better.
    scores: list[float]
    tokens: int


@dataclass(frozen=True)
class CacheSize:
    tokens: int = 0
    size_bytes: int = 0


@dataclass(frozen=True)
class Snapshots:
    request_id: int
    latest: CacheSize
    kept: tuple[CacheSize, ...]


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
    drafted_tokens: int = 0
    accepted_drafts: int = 0
    # Why little of the prompt was reused, if so. It quotes no text.
    reuse_note: str = ""
    prompt_was_cut: bool = False

    @property
    def reply_tokens_per_s(self) -> float:
        return (self.reply_tokens - 1) / self.reply_s if self.reply_tokens > 1 else 0.0


@dataclass(frozen=True)
class Failed:
    request_id: int
    cause: str
    remedy: str


# A request ends with exactly one of these.
LastEvent = (
    Rejected | Finished | Failed | Tokens | Embedded | Reranked | Snapshots | Transcribed | Spoken
)
RequestEvent = Accepted | Echoed | Text | Segment | Sound | LastEvent
