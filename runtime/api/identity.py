"""The routes by which clients learn what they are talking to."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse

from runtime import __version__
from runtime.api.errors import Refusal
from runtime.api.kobold.generation import DEFAULT_REPLY_TOKENS
from runtime.api.service import OpenService, Service

# Clients switch their features on by these two numbers, so ours goes under a key of its own.
_KOBOLDAI_VERSION = "1.2.5"
_KOBOLDCPP_VERSION = "1.115"
_ABSENT_FEATURES = (
    *("txt2img", "vision", "audio", "transcribe", "multiplayer", "websearch", "tts"),
    *("embeddings", "music", "router", "mcp"),
)

router = APIRouter()


def visible_model_name(request: Request, service: Service) -> str:
    if service.access.has_password(request.headers):
        return service.options.model_name
    return "koboldcpp/protected-model"


@router.get("/health")
@router.head("/health")
async def health(request: Request) -> Response:
    if request.app.state.service.host.ready:
        return JSONResponse({"status": "ok"})
    return JSONResponse({"status": "loading"}, 503, {"Retry-After": "1"})


@router.get("/")
async def home(request: Request, service: OpenService) -> Response:
    return PlainTextResponse(
        f"Pannier {__version__} is serving {visible_model_name(request, service)}.\n\n"
        f"KoboldAI clients: {request.base_url}api\nOpenAI clients:   {request.base_url}v1\n",
        headers={"X-Content-Type-Options": "nosniff"},
    )


@router.get("/ping")
async def ping(_: OpenService) -> Response:
    return JSONResponse({"status": "healthy"})


@router.get("/api/v1/model")
async def model(request: Request, service: OpenService) -> Response:
    return JSONResponse({"result": visible_model_name(request, service)})


@router.get("/api/v1/info/version")
async def koboldai_version(_: OpenService) -> Response:
    return JSONResponse({"result": _KOBOLDAI_VERSION})


@router.get("/api/extra/version")
async def koboldcpp_version(service: OpenService) -> Response:
    return JSONResponse(
        {
            "result": "KoboldCpp",
            "version": _KOBOLDCPP_VERSION,
            "pannier": __version__,
            "protected": service.access.protected,
            "llm": True,
            "jinja": True,
            "guidance": service.options.guidance,
            "savedata": bool(service.slots),
            "admin": 0,
            **dict.fromkeys(_ABSENT_FEATURES, False),
        }
    )


@router.get("/api/v1/config/max_length")
async def max_length(_: OpenService) -> Response:
    return JSONResponse({"value": DEFAULT_REPLY_TOKENS})


@router.get("/api/v1/config/max_context_length")
@router.get("/api/extra/true_max_context_length")
async def max_context_length(service: OpenService) -> Response:
    return JSONResponse({"value": service.model.context_tokens})


@router.get("/api/v1/config/soft_prompt")
async def soft_prompt(_: OpenService) -> Response:
    return JSONResponse({"value": ""})


@router.get("/api/v1/config/soft_prompts_list")
async def soft_prompts(_: OpenService) -> Response:
    return JSONResponse({"values": []})


@router.get("/props")
async def props(request: Request, service: OpenService) -> Response:
    context = service.model.context_tokens
    return JSONResponse(
        {
            "chat_template": service.chat.template(service.model),
            "id": 0,
            "id_task": -1,
            "total_slots": service.model.sequences,
            "modalities": {"vision": False, "audio": False},
            "model_path": visible_model_name(request, service),
            "n_ctx": context,
            "default_generation_settings": {"n_ctx": context},
        }
    )


@router.get("/.well-known/serviceinfo")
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
