"""OpenAI's routes."""

import asyncio
import time
from dataclasses import replace

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from runtime.api.identity import visible_model_name
from runtime.api.openai.fields import ChatFields, CompletionFields
from runtime.api.openai.replies import CHAT, COMPLETION, reply
from runtime.api.service import GuardedService, OpenService, caller_of
from runtime.errors import BadRequest

_STARTED_AT = int(time.time())

router = APIRouter()


@router.get("/v1/models")
async def models(request: Request, service: OpenService) -> Response:
    model = {
        "id": visible_model_name(request, service),
        "object": "model",
        "created": _STARTED_AT,
        "owned_by": "koboldcpp",
    }
    return JSONResponse({"object": "list", "data": [model]})


@router.post("/v1/completions")
async def completions(request: Request, service: GuardedService) -> Response:
    fields = await service.read_fields(request, CompletionFields)
    generation = await service.generate(
        fields.to_request(fields.prompt, fields.stream), caller_of(request, fields.genkey), None
    )
    return await reply(generation, COMPLETION, fields, service.options.model_name)


@router.post("/v1/chat/completions")
async def chat_completions(request: Request, service: GuardedService) -> Response:
    fields = await service.read_fields(request, ChatFields)
    _refuse_what_cannot_be_honoured(fields)
    prompt = await asyncio.to_thread(
        service.chat.format,
        service.model,
        [message.for_template() for message in fields.messages],
        fields.chat_template_kwargs,
        fields.continue_assistant_turn,
    )
    plain = fields.to_request(prompt.text, fields.stream)
    generation = await service.generate(
        replace(plain, stops=plain.stops + prompt.stops, prompt_first=True),
        caller_of(request, fields.genkey),
        None,
    )
    return await reply(generation, CHAT, fields, service.options.model_name)


def _refuse_what_cannot_be_honoured(fields: ChatFields) -> None:
    """A program that asked for a tool call or JSON cannot use prose instead."""
    if fields.tools and fields.tool_choice != "none":
        raise BadRequest("tools", "this version of Pannier does not call tools.")
    if fields.response_format.get("type", "text") != "text":
        raise BadRequest("response_format", "only text is supported; use grammar to force a form.")
