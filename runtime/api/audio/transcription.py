"""The routes that turn a recording into text."""

from collections.abc import AsyncIterator
from typing import Annotated, Any, ClassVar, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from pydantic import Field

from runtime.api.audio.uploads import read_upload
from runtime.api.dependencies import GuardedCore
from runtime.api.description import EVENTS, about
from runtime.api.fields.generation import Fields
from runtime.api.http.bodies import json_response, validate
from runtime.api.http.errors import openai_error
from runtime.api.http.streams import data_event, stream
from runtime.api.leasing import lease
from runtime.errors import BadRequest, PannierError
from runtime.protocol import RequestEvent, Segment, Transcribe, Transcribed
from runtime.roles import TRANSCRIPTION
from runtime.transcripts import SUBTITLE_FORMATS, plain_text, verbose_json

router = APIRouter()


class TranscriptionFields(Fields):
    synonyms: ClassVar[dict[str, tuple[str, ...]]] = {"language": ("language", "langcode")}

    audio_data: str = ""
    language: Annotated[str, Field(max_length=64)] = ""
    prompt: str = ""
    temperature: Annotated[float, Field(ge=0, le=1)] = 0
    response_format: Literal["json", "text", "srt", "vtt", "verbose_json"] = "json"
    stream: bool = False


def _about(summary: str) -> dict[str, Any]:
    described = f"{summary}. A form may hold the recording instead, in the field file"
    texts = (media_type for *_, media_type in SUBTITLE_FORMATS.values())
    return about(described, TranscriptionFields, {"text": str}, EVENTS, "text/plain", *texts)


@router.post("/api/extra/transcribe", **_about("Write down a recording"))
@router.post("/v1/audio/transcriptions", **_about("Write down a recording"))
@router.post("/v1/audio/translations", **_about("Write down a recording, in English"))
async def transcribe(request: Request, core: GuardedCore) -> Response:
    audio, audio_field, body = await read_upload(request)
    fields = validate(TranscriptionFields, body)
    translates = request.scope["path"].endswith("/translations")
    grant = await lease(request, TRANSCRIPTION, body)
    order = Transcribe(audio, fields.language, fields.prompt, fields.temperature, translates)
    events = grant.lease.follow(order, grant.config.options.max_waiting_requests)
    try:
        # So that a file that cannot be read gets a status of its own, even as a stream.
        received = [await anext(events)]
        core.metrics.transcriptions += 1
        if fields.stream:
            return stream(_as_events(received[0], events))
        received += [event async for event in events]
    except BadRequest as error:
        raise BadRequest(audio_field, error.problem) if error.field == "file" else error from None
    segments, end = [x for x in received if isinstance(x, Segment)], received[-1]
    assert isinstance(end, Transcribed)
    match fields.response_format:
        case "json":
            return json_response({"text": plain_text(segments)})
        case "text":
            return PlainTextResponse(plain_text(segments) + "\n")
        case "verbose_json":
            task = "translate" if translates else "transcribe"
            return json_response(verbose_json(segments, end, task, fields.temperature))
    opening, cue, media_type = SUBTITLE_FORMATS[fields.response_format]
    cues = (cue(number, segment) for number, segment in enumerate(segments, 1))
    return Response(opening + "".join(cues), media_type=media_type)


async def _as_events(event: RequestEvent, rest: AsyncIterator[RequestEvent]) -> AsyncIterator[str]:
    segments: list[Segment] = []
    try:
        while isinstance(event, Segment):
            delta = event.text if segments else event.text.lstrip()
            segments.append(event)
            yield data_event({"type": "transcript.text.delta", "delta": delta})
            event = await anext(rest)
    except PannierError as error:
        yield data_event(openai_error(error))
    else:
        yield data_event({"type": "transcript.text.done", "text": plain_text(segments)})
