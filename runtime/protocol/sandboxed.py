"""To and from the children that work on strangers' templates, schemas and images."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class RenderTemplate:
    template: str
    variables: Mapping[str, object]


@dataclass(frozen=True)
class ConvertSchema:
    schema_json: str


@dataclass(frozen=True)
class MeasureImage:
    data: bytes
    longest_side: int


@dataclass(frozen=True)
class Unworkable:
    problem: str
    # The template itself turned the conversation down, as opposed to being broken.
    refused: bool
