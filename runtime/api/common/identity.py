"""The routes by which clients learn what they are talking to."""

import asyncio
from dataclasses import replace

from fastapi import APIRouter, Request, Response
from fastapi.responses import JSONResponse

from runtime import __version__
from runtime.api.dependencies import SettledCore, access_of, core_of, has_password
from runtime.api.description import about
from runtime.api.http.errors import Refusal
from runtime.api.kobold.generation import DEFAULT_REPLY_TOKENS
from runtime.protocol import ModelInfo
from runtime.roles import EMBEDDING, RERANK, SPEECH, TEXT, TRANSCRIPTION
from runtime.services.options import SharingOptions
from runtime.serving.config import PROTECTED_NAME, ModelFacts
from runtime.serving.core import ServingCore
from runtime.serving.listing import OfferedModel, offered_models
from runtime.serving.manager import State

# Clients switch their features on by these two numbers, so ours goes under a key of its own.
_KOBOLDAI_VERSION = "1.2.5"
_KOBOLDCPP_VERSION = "1.115"
_ABSENT_FEATURES = ("txt2img", "audio", "music")

router = APIRouter()


def _sharing(request: Request) -> SharingOptions:
    sharing: SharingOptions = request.app.state.options.sharing
    return sharing


def visible_model_name(request: Request) -> str:
    models = core_of(request).models
    if not has_password(request):
        return PROTECTED_NAME
    config = None if models.state is State.UNLOADED else models.text_config
    return config.name if config else "inactive"


async def visible_models(request: Request) -> list[OfferedModel]:
    """Without the password, only the current one, and not its name."""
    models = core_of(request).models
    if not has_password(request):
        facts = (
            await asyncio.to_thread(x.config.facts) if (x := models.text_model) else ModelFacts()
        )
        return [OfferedModel(PROTECTED_NAME, facts, models.text_model, models.current)]
    offered = await offered_models(models)
    if models.text_model and not models.options.router:
        offered[0] = replace(offered[0], name=visible_model_name(request))
    return offered


def text_model_info(core: ServingCore) -> ModelInfo:
    """Of the current text model's latest load. A server that has none is asked too."""
    known = core.models.text_model and core.models.text_model.info
    return known or ModelInfo(core.models.current.options.context_tokens, sequences=0)


@router.get("/health", **about("Whether a request would be served", None, {"status": str}))
@router.head("/health")
async def health(request: Request) -> Response:
    found = await core_of(request).health.check()
    # The explanation names the user's files.
    reason = {"error": str(found.error)} if found.error and has_password(request) else {}
    headers = {"Retry-After": "1"} if found.state in (State.LOADING, State.STALLED) else {}
    status = 200 if found.serves else 503
    return JSONResponse({"status": found.state.value, **reason}, status, headers)


@router.get("/ping", **about("A sign of life", None, {"status": str}))
async def ping(_: SettledCore) -> Response:
    return JSONResponse({"status": "healthy"})


@router.get("/api/v1/model", **about("The model's name", None, {"result": str}))
async def model(request: Request, _: SettledCore) -> Response:
    return JSONResponse({"result": visible_model_name(request)})


@router.get("/api/v1/info/version", **about("The KoboldAI version", None, {"result": str}))
async def koboldai_version(_: SettledCore) -> Response:
    return JSONResponse({"result": _KOBOLDAI_VERSION})


@router.get(
    "/api/extra/version",
    **about("What this server can do", None, {"result": str, "version": str, "pannier": str}),
)
async def koboldcpp_version(request: Request, core: SettledCore) -> Response:
    models, admin, is_protected = (
        core.models,
        request.app.state.options.admin,
        access_of(request).protected,
    )
    has_text_model = bool(models.text_model) and models.state is not State.UNLOADED
    admin_level = 2 if admin.password or is_protected else 1
    return JSONResponse(
        {
            "result": "KoboldCpp",
            "version": _KOBOLDCPP_VERSION,
            "pannier": __version__,
            "protected": is_protected,
            "llm": has_text_model or models.options.router,
            "vision": bool(text_model_info(core).longest_image_side),
            "embeddings": bool(models.default_for(EMBEDDING)),
            "rerank": bool(models.default_for(RERANK)),
            "transcribe": models.can_serve(TRANSCRIPTION),
            "tts": models.can_serve(SPEECH),
            "router": models.options.router,
            # KoboldAI Lite then sends its instruct mode as chat completions.
            "jinja": models.current.options.chat.prefer_template,
            "guidance": models.current.options.guidance,
            "savedata": bool(core.story_slots),
            "multiplayer": _sharing(request).multiplayer,
            "websearch": bool(_sharing(request).search_url),
            "mcp": bool(_sharing(request).mcp_servers),
            "admin": admin_level if admin.enabled else 0,
            **dict.fromkeys(_ABSENT_FEATURES, False),
        }
    )


@router.get("/api/v1/config/max_length", **about("The default reply length", None, {"value": int}))
async def max_length(request: Request, _: SettledCore) -> Response:
    return JSONResponse({"value": _sharing(request).horde.reply_tokens or DEFAULT_REPLY_TOKENS})


@router.get("/api/v1/config/max_context_length", **about("The context size", None, {"value": int}))
async def offered_context_length(request: Request, core: SettledCore) -> Response:
    whole = text_model_info(core).context_tokens
    return JSONResponse({"value": min(_sharing(request).horde.context_tokens or whole, whole)})


@router.get("/api/extra/true_max_context_length", **about("The context size", None, {"value": int}))
async def max_context_length(core: SettledCore) -> Response:
    return JSONResponse({"value": text_model_info(core).context_tokens})


@router.get("/api/v1/config/soft_prompt", **about("Always empty", None, {"value": str}))
async def soft_prompt(_: SettledCore) -> Response:
    return JSONResponse({"value": ""})


@router.get("/api/v1/config/soft_prompts_list", **about("Always empty", None, {"values": [str]}))
async def soft_prompts(_: SettledCore) -> Response:
    return JSONResponse({"values": []})


@router.get(
    "/props",
    **about("The chat template and context size", None, {"chat_template": str, "n_ctx": int}),
)
async def props(request: Request, core: SettledCore) -> Response:
    info = text_model_info(core)
    context, name, text = info.context_tokens, visible_model_name(request), core.models.text_config
    return JSONResponse(
        {
            "chat_template": core.formatter(
                core.models.default_for(TEXT) or core.models.current
            ).template(info),
            "id": 0,
            "id_task": -1,
            "total_slots": info.sequences,
            "modalities": {"vision": bool(info.longest_image_side), "audio": False},
            "model_path": name,
            "model_alias": text.id if text and text.name == name else name,
            "n_ctx": context,
            "default_generation_settings": {"n_ctx": context},
        }
    )


@router.get(
    "/.well-known/serviceinfo", **about("Where the APIs are", None, {"software": dict, "api": dict})
)
async def service_info(_: SettledCore) -> Response:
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
async def nothing_of_that_kind(_: SettledCore) -> Response:
    """Clients ask whatever the flags say, and an empty list is KoboldCpp's answer for "off"."""
    return JSONResponse([])


@router.get("/slots")
async def slots() -> Response:
    raise Refusal(501, "This server does not show its slots.", "See /api/extra/perf.")
