"""OpenAI's routes."""

import time

from fastapi import APIRouter, Request, Response

from runtime.api.bodies import json_response
from runtime.api.chatting import Reply, chat
from runtime.api.description import EVENTS, about
from runtime.api.identity import routable_names, visible_model_name
from runtime.api.needs import OpenService, RoutedService
from runtime.api.openai.fields import ChatFields, CompletionFields
from runtime.api.openai.replies import respond
from runtime.api.service import caller_of
from runtime.chat.conversation import Json

_FACTS = {"object": "model", "created": int(time.time()), "owned_by": "koboldcpp"}

router = APIRouter()


def _completion(content: Json) -> Json:
    usage = {"prompt_tokens": int, "completion_tokens": int}
    return {"id": str, "choices": [{**content, "finish_reason": str}], "usage": usage}


@router.get("/v1/models", **about("List the models", None, {"data": [{"id": str}]}))
async def models(request: Request, service: OpenService) -> Response:
    names = [visible_model_name(request, service), *await routable_names(request)]
    return json_response({"object": "list", "data": [{"id": name, **_FACTS} for name in names]})


@router.get("/v1/models/{name:path}")
async def model(name: str, _: OpenService) -> Response:
    """Some clients check their model's name this way, and every name is served."""
    return json_response({"id": name, **_FACTS})


@router.post(
    "/v1/completions",
    **about("Continue a text", CompletionFields, _completion({"text": str}), EVENTS),
)
async def completions(request: Request, service: RoutedService) -> Response:
    fields = await service.read_fields(request, CompletionFields)
    plain, caller = (
        fields.to_request(fields.prompt, fields.stream),
        caller_of(request, fields.genkey or None),
    )
    generations = await service.generate(fields, plain, caller, fields.n)
    return await respond([Reply(x, None) for x in generations], fields, service.options.model_name)


@router.post(
    "/v1/chat/completions",
    **about(
        "Answer a chat",
        ChatFields,
        _completion({"message": {"role": str, "content": object}}),
        EVENTS,
    ),
)
async def chat_completions(request: Request, service: RoutedService) -> Response:
    fields = await service.read_fields(request, ChatFields)
    caller = caller_of(request, fields.genkey or None)
    replies = await chat(service, fields, fields.conversation(), caller, fields.stream, fields.n)
    return await respond(replies, fields, service.options.model_name)
