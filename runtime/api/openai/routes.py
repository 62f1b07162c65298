"""OpenAI's routes."""

import json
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
        fields,
        fields.to_request(fields.prompt, fields.stream),
        caller_of(request, fields.genkey or None),
        None,
    )
    return await reply(generation, COMPLETION, fields, service.options.model_name)


@router.post("/v1/chat/completions")
async def chat_completions(request: Request, service: GuardedService) -> Response:
    fields = await service.read_fields(request, ChatFields)
    _refuse_what_cannot_be_honoured(fields)
    prompt = await service.chat_prompt(fields)
    plain = fields.to_request(prompt.text, fields.stream)
    if (schema := fields.reply_schema()) is not None:
        grammar = await service.grammar_of(json.dumps(schema), "response_format")
        plain = replace(plain, sampling=replace(plain.sampling, grammar=grammar))
    generation = await service.generate(
        fields,
        replace(plain, stops=plain.stops + prompt.stops, prompt_first=True),
        caller_of(request, fields.genkey or None),
        None,
    )
    return await reply(generation, CHAT, fields, service.options.model_name)


def _refuse_what_cannot_be_honoured(fields: ChatFields) -> None:
    """A program that asked for a tool call cannot use prose instead."""
    if fields.tools and fields.tool_choice != "none":
        raise BadRequest("tools", "this version of Pannier does not call tools.")
