"""Images in a request's body. Each leaves a marker in the text, where it is to be seen."""

import base64
import binascii
import re
import secrets
from typing import Annotated

from pydantic import AfterValidator, Field, ValidationInfo

from runtime.protocol import Image

MAX_IMAGES = 512
_DATA_URI = re.compile(r"\s*data:[^,]{0,256},")
_NOT_FETCHED = "must hold the image itself, in base64: this server fetches no URL or file"


def attach(encoded: object, info: ValidationInfo) -> str:
    """Adds it to the list that is the validation's context, and returns its marker."""
    images = info.context
    assert isinstance(images, list)
    if len(images) == MAX_IMAGES:
        raise ValueError(f"is one image too many: a request may hold {MAX_IMAGES}")
    if not isinstance(encoded, str):
        raise ValueError(_NOT_FETCHED)
    if prefix := _DATA_URI.match(encoded):
        encoded = encoded[prefix.end() :]
    try:
        text = "".join(encoded.split()).rstrip("=")
        data = base64.b64decode(text + "=" * (-len(text) % 4), "-_", validate=True)
    except (binascii.Error, ValueError):
        raise ValueError(_NOT_FETCHED) from None
    # Random, so that no text can pass for it.
    images.append(Image(f"<image:{secrets.token_hex(4)}>", data))
    return str(images[-1].marker)


def part_text(part: object, info: ValidationInfo) -> str:
    """For a part of a message, in any dialect's form."""
    match part:
        # Claude Code names the tools that a search has found.
        case {"text": str(text)} | {"tool_name": str(text)}:
            return text
        case {"image_url": {"url": encoded}} | {"image_url": encoded}:
            return attach(encoded, info)
        case {"type": "image", "source": dict(source)}:
            return attach(source.get("data"), info)
    raise ValueError("may hold only parts of text, and images")


# As their markers.
Images = Annotated[
    list[Annotated[str, AfterValidator(attach)]],
    Field(default_factory=list),
]
