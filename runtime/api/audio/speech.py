"""The routes that read text aloud, and those that list the voices."""

import asyncio
import base64
import io
import wave
from collections.abc import AsyncIterator
from typing import Annotated, ClassVar, Literal
from urllib.parse import urlencode, urljoin

from fastapi import APIRouter, Request, Response
from fastapi.responses import StreamingResponse
from pydantic import BeforeValidator, Field

from runtime.api.dependencies import GuardedCore, SettledCore, has_password
from runtime.api.description import EVENTS, about
from runtime.api.fields.generation import Fields
from runtime.api.http.bodies import json_response, parse_object, validate
from runtime.api.http.errors import openai_error
from runtime.api.http.streams import UNBUFFERED, data_event, stream
from runtime.api.leasing import lease
from runtime.errors import PannierError
from runtime.protocol import AudioFormat, RequestEvent, Sound, Speak
from runtime.roles import SPEECH
from runtime.serving.config import PROTECTED_NAME
from runtime.serving.core import ServingCore

# About 22 minutes of speech, which the server holds if its client reads slowly.
MOST_CHARACTERS = 20_000
_MEDIA_TYPES = {
    "mp3": "audio/mpeg",
    "opus": "audio/ogg",
    "aac": "audio/aac",
    "flac": "audio/flac",
    "wav": "audio/wav",
    "pcm": "audio/pcm",
}

router = APIRouter()


def _voice_id(voice: object) -> object:
    return voice.get("id") if isinstance(voice, dict) else voice


class WavFields(Fields):
    synonyms: ClassVar[dict[str, tuple[str, ...]]] = {
        "input": ("input", "text"),
        "voice": ("voice", "speaker_wav"),
    }

    input: Annotated[str, Field(min_length=1, max_length=MOST_CHARACTERS)]
    voice: Annotated[str, BeforeValidator(_voice_id), Field(max_length=256)] = ""
    speed: Annotated[float, Field(ge=0.25, le=4)] = 1
    language: Annotated[str, Field(max_length=64)] = ""


class SpeechFields(WavFields):
    response_format: Literal["mp3", "opus", "aac", "flac", "wav", "pcm"] = "mp3"
    stream_format: Literal["audio", "sse"] = "audio"


@router.post(
    "/v1/audio/speech",
    **about("Read text aloud, as a stream", SpeechFields, None, "audio/*", EVENTS),
)
async def openai_speech(request: Request, core: GuardedCore) -> Response:
    fields = validate(SpeechFields, body := parse_object(await request.body()))
    _, pieces = await _speak(request, core, body, fields, fields.response_format)
    if fields.stream_format == "sse":
        return stream(_as_events(pieces))
    return _audio_stream(request, pieces, fields.response_format)


@router.post("/api/extra/tts", **about("Read text aloud", WavFields, None, "audio/wav"))
@router.post(
    "/tts_to_audio", **about("Read text aloud, as XTTS does", WavFields, None, "audio/wav")
)
async def whole_wav(request: Request, core: GuardedCore) -> Response:
    """These clients wait for the whole file, and may go by the length in its header."""
    fields = validate(WavFields, body := parse_object(await request.body()))
    sample_rate, pieces = await _speak(request, core, body, fields, "samples")
    with wave.open(file := io.BytesIO(), "wb") as wav:
        wav.setparams((1, 2, sample_rate, 0, "NONE", ""))
        async for piece in pieces:
            wav.writeframes(piece)
    return Response(file.getbuffer(), media_type=_MEDIA_TYPES["wav"])


@router.get(
    "/tts_stream", **about("Read the query's text aloud, as a stream", WavFields, None, "audio/wav")
)
async def xtts_stream(request: Request, core: GuardedCore) -> Response:
    fields = validate(WavFields, body := dict[str, object](request.query_params))
    _, pieces = await _speak(request, core, body, fields, "wav")
    return _audio_stream(request, pieces, "wav")


@router.post("/set_tts_settings", **about("Accepts XTTS's settings, and ignores them", None, dict))
async def xtts_settings() -> Response:
    """They would be one client's, and hold for all."""
    return json_response({"message": "Pannier has none of these settings."})


# Open WebUI and SillyTavern ask for these lists without the password.


@router.get("/v1/audio/voices", **about("The voices", None, {"voices": [{"id": str, "name": str}]}))
async def voices(core: SettledCore) -> Response:
    return json_response({"voices": [{"id": name, "name": name} for name in _speakers(core)]})


@router.get("/speakers", **about("The voices, for XTTS", None, [{"name": str, "voice_id": str}]))
async def xtts_speakers(request: Request, core: SettledCore) -> Response:
    def described(name: str) -> dict[str, str]:
        query = urlencode({"text": "This is how I sound.", "speaker_wav": name})
        preview = urljoin(str(request.url).rstrip("/"), f"tts_stream?{query}")
        return {"name": name, "voice_id": name, "preview_url": preview}

    return json_response([*map(described, _speakers(core))])


@router.get("/speakers_list", **about("The voices' names", None, [str]))
async def speaker_names(core: SettledCore) -> Response:
    return json_response(_speakers(core))


@router.get("/v1/audio/models", **about("The model that speaks", None, {"models": [{"id": str}]}))
async def models(request: Request, core: SettledCore) -> Response:
    voice = core.models.default_resident(SPEECH)
    names = [voice.config.name if has_password(request) else PROTECTED_NAME] if voice else []
    return json_response({"models": [{"id": name, "name": name} for name in names]})


def _speakers(core: ServingCore) -> tuple[str, ...]:
    voice = core.models.default_resident(SPEECH)
    return voice.info.speakers if voice and voice.info else ()


async def _speak(
    request: Request,
    core: ServingCore,
    body: dict[str, object],
    fields: WavFields,
    audio_format: AudioFormat,
) -> tuple[int, AsyncIterator[bytes]]:
    """With the voice's sample rate. It returns once there is sound, so a refusal has a status."""
    grant = await lease(request, SPEECH, body)
    order = Speak(fields.input, audio_format, fields.voice, fields.speed, fields.language)
    events = grant.lease.follow(order, grant.config.options.max_waiting_requests)

    async def pieces(event: RequestEvent) -> AsyncIterator[bytes]:
        while isinstance(event, Sound):
            yield event.data
            event = await anext(events)

    first = await anext(events)
    core.metrics.speeches += 1
    return grant.lease.model.sample_rate, pieces(first)


def _audio_stream(request: Request, pieces: AsyncIterator[bytes], audio_format: str) -> Response:
    async def until_failure() -> AsyncIterator[bytes]:
        try:
            async for piece in pieces:
                yield piece
        except PannierError:
            # Audio has no place for an error, and a reply that ended well would pass for whole.
            request.state.close_connection()
            await asyncio.Future()

    return StreamingResponse(until_failure(), 200, UNBUFFERED, _MEDIA_TYPES[audio_format])


async def _as_events(pieces: AsyncIterator[bytes]) -> AsyncIterator[str]:
    try:
        async for piece in pieces:
            yield data_event(
                {"type": "speech.audio.delta", "audio": base64.b64encode(piece).decode()}
            )
    except PannierError as error:
        yield data_event(openai_error(error))
    else:
        yield data_event({"type": "speech.audio.done"})
