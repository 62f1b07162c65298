"""A recording and its fields, from a form or from JSON."""

import base64
import re
import sys

from fastapi import Request
from starlette.datastructures import UploadFile
from starlette.formparsers import MultiPartException, MultiPartParser

from runtime.api.http.bodies import parse_object
from runtime.errors import BadRequest

_DATA_URI = re.compile(r"data:[^,]{0,256},")


class _InMemory(MultiPartParser):
    """The body is in RAM already, and nobody's voice is left on a disk."""

    spool_max_size = sys.maxsize


async def read_upload(request: Request) -> tuple[bytes, str, dict[str, object]]:
    """The recording, the name of its field, and the other fields."""
    if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        return await _from_form(request)
    body = parse_object(await request.body())
    # Open WebUI can be set to send it as a chat's part would hold it.
    nested = body.get("input_audio")
    field = "input_audio" if nested else "audio_data"
    encoded = nested.get("data") if isinstance(nested, dict) else body.get(field)
    if not isinstance(encoded, str):
        raise BadRequest(
            field, "must hold a recording in base64.", "Or post a form with it in the field file."
        )
    text = "".join(encoded[x.end() if (x := _DATA_URI.match(encoded)) else 0 :].split())
    try:
        return base64.b64decode(text + "=" * (-len(text) % 4), "-_", validate=True), field, body
    except ValueError:
        raise BadRequest(field, "is not valid base64.") from None


async def _from_form(request: Request) -> tuple[bytes, str, dict[str, object]]:
    try:
        form = await _InMemory(request.headers, request.stream(), max_files=4).parse()
    except (MultiPartException, ValueError) as error:
        raise BadRequest("body", f"is not a valid form ({error}).") from None
    try:
        if not isinstance(file := form.get("file"), UploadFile):
            raise BadRequest("file", "must be an uploaded recording.", "With curl: -F file=@a.wav")
        fields = {key: value for key, value in form.items() if value and isinstance(value, str)}
        return await file.read(), "file", {**fields}
    finally:
        await form.close()
