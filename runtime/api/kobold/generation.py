"""KoboldAI's generation routes."""

import json
from collections.abc import AsyncIterator
from typing import Annotated

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse
from pydantic import Field

from runtime.api.bodies import parse_object, validate
from runtime.api.errors import kobold_error
from runtime.api.fields import Fields, GenerationFields
from runtime.api.generations import Generation
from runtime.api.service import GuardedService, Service, caller_of, event_stream
from runtime.errors import PannierError
from runtime.protocol import Finished, FinishReason

DEFAULT_REPLY_TOKENS = 1024

router = APIRouter()


class KoboldFields(GenerationFields):
    prompt: str = ""


class AbortFields(Fields):
    genkey: Annotated[str, Field(coerce_numbers_to_str=True)] = ""


@router.post("/api/v1/generate")
async def generate(request: Request, service: GuardedService) -> Response:
    generation = await _start(request, service, streamed=False)
    text = await generation.whole_text()
    result = {
        "text": text,
        "finish_reason": _finish_reason(generation.finished),
        "prompt_tokens": generation.finished.prompt_tokens,
        "completion_tokens": generation.finished.reply_tokens,
        "cached_tokens": generation.finished.cached_tokens,
        "logprobs": None,
        "tool_calls": [],
    }
    return JSONResponse({"results": [result]})


@router.post("/api/extra/generate/stream")
async def generate_stream(request: Request, service: GuardedService) -> Response:
    return event_stream(_events(await _start(request, service, streamed=True)))


@router.post("/api/extra/abort")
async def abort(request: Request, service: GuardedService) -> Response:
    fields = validate(AbortFields, parse_object((await request.body()).strip() or b"{}"))
    # Strings, not booleans: that is what clients compare with.
    aborted = "true" if service.generations.abort(caller_of(request, fields.genkey)) else "false"
    return JSONResponse({"success": aborted, "done": aborted})


async def _start(request: Request, service: Service, streamed: bool) -> Generation:
    fields = await service.read_fields(request, KoboldFields)
    return await service.generate(
        fields.to_request(fields.prompt, streamed),
        caller_of(request, fields.genkey),
        DEFAULT_REPLY_TOKENS,
    )


async def _events(generation: Generation) -> AsyncIterator[str]:
    try:
        async for texts in generation.texts():
            yield "".join(_event(text, None) for text in texts)
        yield _event("", _finish_reason(generation.finished))
    except PannierError as error:
        yield _event("", "error", **kobold_error(error))


def _event(token: str, finish_reason: str | None, **extra: object) -> str:
    data = json.dumps({"token": token, "finish_reason": finish_reason, **extra})
    return f"event: message\ndata: {data}\n\n"


def _finish_reason(finished: Finished) -> str:
    # Here "stop" means that the model itself ended; a stop string counts as "length".
    return "stop" if finished.reason is FinishReason.END_TOKEN else "length"
