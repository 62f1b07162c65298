"""Ollama's routes."""

import asyncio
import hashlib
import json
import time
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import replace
from datetime import UTC, datetime

from fastapi import APIRouter, Request, Response

from runtime.api.bodies import json_response, parse_object
from runtime.api.chatting import Reply, chat
from runtime.api.description import LINES, about
from runtime.api.identity import routable_names, visible_model_name
from runtime.api.needs import GuardedStation, OpenService, routed_service, station_of
from runtime.api.ollama.fields import ChatFields, GenerateFields
from runtime.api.service import Service, caller_of
from runtime.api.station import State, Station
from runtime.api.streams import stream
from runtime.chat.conversation import Call, Json, Part, Thought, Turn, Words
from runtime.chat.reader import THINKING_MARKS
from runtime.errors import BadRequest, PannierError

# Clients turn features on by it. This one brought the think field.
_OLLAMA_VERSION = "0.9.0"
_STARTED_AT = datetime.now(UTC).isoformat()
_NEVER = "9999-12-31T23:59:59Z"

Shape = Callable[[list[Part]], Json]

router = APIRouter()


@router.get("/api/version", **about("The Ollama version", None, {"version": str}))
async def version(_: OpenService) -> Response:
    return json_response({"version": _OLLAMA_VERSION})


@router.get("/api/tags", **about("List the models", None, {"models": [{"name": str}]}))
async def models(request: Request, service: OpenService) -> Response:
    others = [_listed(name, {}) for name in await routable_names(request)]
    return json_response({"models": [await _current(request, service), *others]})


@router.get("/api/ps", **about("List the loaded model", None, {"models": [{"name": str}]}))
async def loaded_models(request: Request, service: OpenService) -> Response:
    is_loaded = station_of(request).state is State.AWAKE
    return json_response({"models": [await _current(request, service)] if is_loaded else []})


async def _current(request: Request, service: Service) -> Json:
    model = _listed(visible_model_name(request, service), await _facts(service))
    return model | {"context_length": service.model.context_tokens}


def _listed(name: str, facts: Mapping[str, object]) -> Json:
    return {
        "name": name,
        "model": name,
        "modified_at": _STARTED_AT,
        "expires_at": _NEVER,
        "size": facts.get("size_bytes", 0),
        # Of the name: clients use it only to tell models apart.
        "digest": hashlib.sha256(name.encode(errors="replace")).hexdigest(),
        "details": _details(facts),
    }


@router.post(
    "/api/show", **about("The model's facts", None, {"details": dict, "capabilities": [str]})
)
async def show(request: Request, service: OpenService) -> Response:
    if others := await routable_names(request):
        body = parse_object((await request.body()).strip() or b"{}")
        if (body.get("model") or body.get("name")) in others:
            # The rest is known only of a model that has loaded.
            facts = {"details": _details({}), "model_info": {}, "modified_at": _STARTED_AT}
            return json_response({**facts, "capabilities": ["completion", "tools"]})
    details, template = _details(await _facts(service)), service.chat.template(service.model)
    thinks = any(mark in template for mark in (*THINKING_MARKS, "<|channel|>"))
    sees = bool(service.model.longest_image_side)
    abilities = {"completion": True, "tools": True, "thinking": thinks, "vision": sees}
    return json_response(
        {
            "template": template,
            "modified_at": _STARTED_AT,
            "details": details,
            "model_info": {
                "general.architecture": details["family"],
                f"{details['family']}.context_length": service.model.context_tokens,
            },
            "capabilities": [name for name, has in abilities.items() if has],
        }
    )


@router.post(
    "/api/chat",
    **about("Answer a chat", ChatFields, {"message": {"content": str}, "done": bool}, LINES),
)
async def chat_route(request: Request, station: GuardedStation) -> Response:
    if await _unloads(request, station):
        return json_response(
            _line(station.service, _as_message([]), done=True, done_reason="unload")
        )
    service = await routed_service(request)
    fields = await service.read_fields(request, ChatFields)
    if not fields.messages:
        return _loaded(service, _as_message)
    conversation = fields.conversation_of([message.turn() for message in fields.messages])
    (reply,) = await chat(service, fields, conversation, caller_of(request, None), fields.stream)
    return await _respond(service, reply, _as_message, fields.stream)


@router.post(
    "/api/generate",
    **about("Answer a prompt", GenerateFields, {"response": str, "done": bool}, LINES),
)
async def generate(request: Request, station: GuardedStation) -> Response:
    if await _unloads(request, station):
        return json_response(
            _line(station.service, _as_response([]), done=True, done_reason="unload")
        )
    service = await routed_service(request)
    fields, caller = await service.read_fields(request, GenerateFields), caller_of(request, None)
    if fields.suffix:
        raise BadRequest(
            "suffix", "is not supported.", "Write the model's own fill-in prompt, with raw."
        )
    if not fields.prompt:
        return _loaded(service, _as_response)
    if fields.raw:
        plain = fields.to_request(fields.prompt, fields.stream)
        if schema := fields.schema_asked_for():
            grammar = await service.grammar_of(json.dumps(schema), "format")
            plain = replace(plain, sampling=replace(plain.sampling, grammar=grammar))
        (generation,) = await service.generate(fields, plain, caller)
        reply = Reply(generation, None)
    else:
        turns = [
            *([Turn("system", fields.system)] if fields.system else []),
            Turn("user", fields.prompt),
        ]
        (reply,) = await chat(service, fields, fields.conversation_of(turns), caller, fields.stream)
    return await _respond(service, reply, _as_response, fields.stream)


async def _unloads(request: Request, station: Station) -> bool:
    """Whether it has no text, and a keep_alive of nothing. The model is then put to sleep."""
    body = parse_object(await request.body())
    if (
        body.get("prompt")
        or body.get("messages")
        or body.get("keep_alive") not in (0, "0", "0s", "0m")
    ):
        return False
    await station.put_to_sleep()
    return True


def _loaded(service: Service, shape: Shape) -> Response:
    """A request with no text only asks for the model to be loaded."""
    return json_response(_line(service, shape([]), done=True, done_reason="load"))


async def _respond(service: Service, reply: Reply, shape: Shape, streamed: bool) -> Response:
    started_at = time.monotonic()

    def last_line(parts: list[Part]) -> Json:
        finished = reply.generation.finished
        return _line(
            service,
            shape(parts),
            done=True,
            done_reason="length" if reply.was_cut_short else "stop",
            total_duration=round((time.monotonic() - started_at) * 1e9),
            load_duration=0,
            prompt_eval_count=finished.prompt_tokens,
            # Clients divide by these.
            prompt_eval_duration=max(1, round(finished.prompt_s * 1e9)),
            eval_count=finished.reply_tokens,
            eval_duration=max(1, round(finished.reply_s * 1e9)),
        )

    def going_on(parts: list[Part]) -> str:
        return json.dumps(_line(service, shape(parts), done=False)) + "\n"

    async def lines() -> AsyncIterator[str]:
        try:
            async for steps in reply.steps():
                yield "".join(going_on(step.parts) for step in steps if step.parts)
            yield json.dumps(last_line([])) + "\n"
        except PannierError as error:
            yield json.dumps({"error": str(error)}) + "\n"

    if streamed:
        return stream(lines(), going_on([]), "application/x-ndjson")
    await reply.whole()
    return json_response(last_line([Thought(reply.reasoning), Words(reply.text), *reply.calls]))


def _line(service: Service, content: Json, **more: object) -> Json:
    return {
        "model": service.options.model_name,
        "created_at": datetime.now(UTC).isoformat(),
        **content,
        **more,
    }


def _as_response(parts: list[Part]) -> Json:
    message = _as_message(parts)["message"]
    return {
        "response": message["content"],
        **({"thinking": x} if (x := message.get("thinking")) else {}),
    }


def _as_message(parts: list[Part]) -> Json:
    more = {
        "thinking": "".join(x.text for x in parts if isinstance(x, Thought)),
        "tool_calls": [
            {"id": x.id, "function": {"name": x.name, "arguments": x.arguments}}
            for x in parts
            if isinstance(x, Call)
        ],
    }
    content = "".join(x.text for x in parts if isinstance(x, Words))
    return {
        "message": {"role": "assistant", "content": content, **{k: v for k, v in more.items() if v}}
    }


async def _facts(service: Service) -> Mapping[str, object]:
    return await asyncio.to_thread(service.options.model_facts)


def _details(facts: Mapping[str, object]) -> Json:
    return {
        "format": "gguf",
        "family": facts.get("architecture", ""),
        "families": [facts.get("architecture", "")],
        "parameter_size": facts.get("parameters", ""),
        "quantization_level": facts.get("quantisation", ""),
    }
