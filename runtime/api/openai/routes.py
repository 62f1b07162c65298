"""OpenAI's routes."""

import time

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from runtime.api.chatting import Reply, chat
from runtime.api.identity import visible_model_name
from runtime.api.openai.fields import ChatFields, CompletionFields
from runtime.api.openai.replies import respond
from runtime.api.service import GuardedService, OpenService, caller_of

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
    plain, caller = (
        fields.to_request(fields.prompt, fields.stream),
        caller_of(request, fields.genkey or None),
    )
    generations = await service.generate(fields, plain, caller, fields.n)
    return await respond([Reply(x, None) for x in generations], fields, service.options.model_name)


@router.post("/v1/chat/completions")
async def chat_completions(request: Request, service: GuardedService) -> Response:
    fields = await service.read_fields(request, ChatFields)
    caller = caller_of(request, fields.genkey or None)
    replies = await chat(service, fields, fields.conversation(), caller, fields.stream, fields.n)
    return await respond(replies, fields, service.options.model_name)
