"""The routes by which clients learn what they are talking to."""

import asyncio

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from runtime import __version__
from runtime.api.description import about
from runtime.api.errors import Refusal
from runtime.api.kobold.generation import DEFAULT_REPLY_TOKENS
from runtime.api.needs import OpenService, station_of
from runtime.api.service import Service
from runtime.api.station import State

# Clients switch their features on by these two numbers, so ours goes under a key of its own.
_KOBOLDAI_VERSION = "1.2.5"
_KOBOLDCPP_VERSION = "1.115"
_ABSENT_FEATURES = (
    *("txt2img", "audio", "transcribe", "multiplayer", "websearch", "tts"),
    *("music", "mcp"),
)

router = APIRouter()


def visible_model_name(request: Request, service: Service) -> str:
    if not service.access.has_password(request.headers):
        return "koboldcpp/protected-model"
    unloaded = station_of(request).state is State.UNLOADED
    return "inactive" if unloaded else service.options.model_name


async def routable_names(request: Request) -> list[str]:
    """What else a request may name as its model."""
    station = station_of(request)
    if not (station.admin.router and station.access.has_password(request.headers)):
        return []
    return await asyncio.to_thread(station.shelf.names)


@router.get("/health", **about("Whether a request would be served", None, {"status": str}))
@router.head("/health")
async def health(request: Request) -> Response:
    station = station_of(request)
    if station.is_loading:
        return JSONResponse({"status": "loading"}, 503, {"Retry-After": "1"})
    serves = station.state is not State.UNLOADED or station.admin.router
    return JSONResponse({"status": station.state.value}, 200 if serves else 503)


@router.get("/ping", **about("A sign of life", None, {"status": str}))
async def ping(_: OpenService) -> Response:
    return JSONResponse({"status": "healthy"})


@router.get("/api/v1/model", **about("The model's name", None, {"result": str}))
async def model(request: Request, service: OpenService) -> Response:
    return JSONResponse({"result": visible_model_name(request, service)})


@router.get("/api/v1/info/version", **about("The KoboldAI version", None, {"result": str}))
async def koboldai_version(_: OpenService) -> Response:
    return JSONResponse({"result": _KOBOLDAI_VERSION})


@router.get(
    "/api/extra/version",
    **about("What this server can do", None, {"result": str, "version": str, "pannier": str}),
)
async def koboldcpp_version(request: Request, service: OpenService) -> Response:
    admin = service.options.admin
    return JSONResponse(
        {
            "result": "KoboldCpp",
            "version": _KOBOLDCPP_VERSION,
            "pannier": __version__,
            "protected": service.access.protected,
            "llm": station_of(request).state is not State.UNLOADED or admin.router,
            "vision": bool(service.model.longest_image_side),
            "embeddings": bool(service.model.embedder_path),
            "router": admin.router,
            "jinja": True,
            "guidance": service.options.guidance,
            "savedata": bool(service.slots),
            "admin": (
                (2 if admin.password or service.access.protected else 1) if admin.enabled else 0
            ),
            **dict.fromkeys(_ABSENT_FEATURES, False),
        }
    )


@router.get("/api/v1/config/max_length", **about("The default reply length", None, {"value": int}))
async def max_length(_: OpenService) -> Response:
    return JSONResponse({"value": DEFAULT_REPLY_TOKENS})


@router.get("/api/v1/config/max_context_length", **about("The context size", None, {"value": int}))
@router.get("/api/extra/true_max_context_length", **about("The context size", None, {"value": int}))
async def max_context_length(service: OpenService) -> Response:
    return JSONResponse({"value": service.model.context_tokens})


@router.get("/api/v1/config/soft_prompt", **about("Always empty", None, {"value": str}))
async def soft_prompt(_: OpenService) -> Response:
    return JSONResponse({"value": ""})


@router.get("/api/v1/config/soft_prompts_list", **about("Always empty", None, {"values": [str]}))
async def soft_prompts(_: OpenService) -> Response:
    return JSONResponse({"values": []})


@router.get(
    "/props",
    **about("The chat template and context size", None, {"chat_template": str, "n_ctx": int}),
)
async def props(request: Request, service: OpenService) -> Response:
    context = service.model.context_tokens
    return JSONResponse(
        {
            "chat_template": service.chat.template(service.model),
            "id": 0,
            "id_task": -1,
            "total_slots": service.model.sequences,
            "modalities": {"vision": bool(service.model.longest_image_side), "audio": False},
            "model_path": visible_model_name(request, service),
            "n_ctx": context,
            "default_generation_settings": {"n_ctx": context},
        }
    )


@router.get(
    "/.well-known/serviceinfo", **about("Where the APIs are", None, {"software": dict, "api": dict})
)
async def service_info(_: OpenService) -> Response:
    return JSONResponse(
        {
            "version": "0.2",
            "software": {"name": "Pannier", "version": __version__},
            "api": {
                "koboldai": {"name": "KoboldAI API", "rel_url": "/api"},
                "openai": {"name": "OpenAI API", "rel_url": "/v1"},
            },
        }
    )


@router.get("/sdapi/v1/sd-models")
@router.post("/api/extra/websearch")
async def nothing_of_that_kind(_: OpenService) -> Response:
    """Clients ask whatever the flags say, and an empty list is KoboldCpp's answer for "off"."""
    return JSONResponse([])


@router.get("/slots")
async def slots() -> Response:
    raise Refusal(501, "This server does not show its slots.", "See /api/extra/perf.")
