"""Work on a model's file, which an engine does in place of a load. Each sends LoadProgress."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

# By tensor: the mean square of each input, for each expert, as float32.
Importance = Mapping[str, bytes]
TEXT_CHUNK_TOKENS = 512


@dataclass(frozen=True)
class Quantise:
    """Answered by TensorTypes."""

    source: Path
    # A value of llama_ftype.
    file_type: int
    # None only asks what llama.cpp's own mix of that type would be.
    target: Path | None = None
    # For a target: the ggml type of every tensor that can be converted.
    types: Mapping[str, int] = field(default_factory=dict)
    importance: Importance = field(default_factory=dict, repr=False)
    threads: int = 1


@dataclass(frozen=True)
class TensorTypes:
    # The names of the new types, for the tensors that change.
    changed: Mapping[str, str]


@dataclass(frozen=True)
class MatchNames:
    """Answered by a list of those that match. An engine can be stopped if a pattern never ends."""

    pattern: str
    names: tuple[str, ...]


@dataclass(frozen=True)
class Reading:
    text: str = field(repr=False)
    most_tokens: int
    threads: int


@dataclass(frozen=True)
class MeasureImportance:
    """Answered by a dict that is an Importance."""

    model: Path
    reading: Reading


@dataclass(frozen=True)
class Compare:
    """Answered by Comparison."""

    source: Path
    other: Path
    reading: Reading


@dataclass(frozen=True)
class Comparison:
    tokens: int
    source_perplexity: float
    perplexity: float
    # In nats: the mean over the tokens, and its standard error.
    kl_divergence: float
    kl_error: float
    same_top_token: float
