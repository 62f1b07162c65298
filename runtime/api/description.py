"""What a route says of itself, for the API's reference."""

from dataclasses import dataclass
from typing import Any

from pydantic import BaseModel

EVENTS = "text/event-stream"
LINES = "application/x-ndjson"


@dataclass(frozen=True)
class Description:
    summary: str
    # A GET takes these fields in its query.
    body: type[BaseModel] | None
    # The form of its JSON: a type, a list of one form, or a dict of the keys that are always there.
    reply: object
    # Of its replies that are not JSON.
    media_types: tuple[str, ...]


def about(
    summary: str, body: type[BaseModel] | None = None, reply: object = None, *media_types: str
) -> dict[str, Any]:
    """The arguments for a route's decorator."""
    return {"openapi_extra": {"about": Description(summary, body, reply, media_types)}}
