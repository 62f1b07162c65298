"""Embeddings, in the dialects that have them."""

import asyncio
import base64
import json
import math
import time
from array import array
from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from pydantic import BeforeValidator, Field

from runtime.api.dependencies import GuardedCore
from runtime.api.description import about
from runtime.api.fields.generation import Fields
from runtime.api.fields.types import as_list
from runtime.api.http.bodies import parse_object, validate
from runtime.api.leasing import asked_model, lease
from runtime.api.ollama.keep_alive import honour_keep_alive, keep_alive_s, unload
from runtime.chat.conversation import Json
from runtime.errors import BadRequest
from runtime.protocol import Embed, Embedded
from runtime.roles import EMBEDDING
from runtime.serving.manager import Grant

MAX_TEXTS = 2048

router = APIRouter()


def _texts(value: object) -> object:
    if isinstance(value, list) and value and isinstance(value[0], int | list):
        # LangChain sends the ids of OpenAI's own vocabulary.
        raise ValueError(
            "must be text, not token ids. In LangChain, set check_embedding_ctx_length=False"
        )
    return as_list(value)


class EmbeddingFields(Fields):
    input: Annotated[
        list[str],
        Field(max_length=MAX_TEXTS),
        BeforeValidator(_texts, json_schema_input_type=str | list[str]),
    ]
    truncate: bool = True
    dimensions: Annotated[int, Field(ge=0)] = 0
    encoding_format: Literal["float", "base64"] = "float"


class OneTextFields(Fields):
    prompt: str


_LISTED = about(
    "Embed texts",
    EmbeddingFields,
    {"data": [{"index": int, "embedding": object}], "model": str, "usage": {"total_tokens": int}},
)


@router.post("/v1/embeddings", **_LISTED)
@router.post("/api/extra/embeddings", **_LISTED)
async def embeddings(request: Request, _: GuardedCore) -> Response:
    fields = validate(EmbeddingFields, body := parse_object(await request.body()))
    grant = await lease(request, EMBEDDING, body)
    vectors, tokens = await _embedded(grant, fields)
    data = [
        {
            "object": "embedding",
            "index": index,
            "embedding": (
                base64.b64encode(vector).decode() if fields.encoding_format == "base64" else vector
            ),
        }
        for index, vector in enumerate(vectors)
    ]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return await _large({"object": "list", "data": data, "model": grant.name, "usage": usage})


@router.post(
    "/api/embed", **about("Embed texts", EmbeddingFields, {"embeddings": [[float]], "model": str})
)
async def ollama_embed(request: Request, core: GuardedCore) -> Response:
    started_at = time.monotonic_ns()
    fields = validate(EmbeddingFields, {"input": []}, body := parse_object(await request.body()))
    if not fields.input and keep_alive_s(body) == 0:
        name, vectors, tokens = (
            await unload(core, asked_model(body), EMBEDDING),
            list["array[float]"](),
            0,
        )
    else:
        grant = await lease(request, EMBEDDING, body)
        honour_keep_alive(body, grant.lease)
        name, (vectors, tokens) = grant.name, await _embedded(grant, fields)
    return await _large(
        {
            "model": name,
            "embeddings": vectors,
            "total_duration": time.monotonic_ns() - started_at,
            "load_duration": 0,
            "prompt_eval_count": tokens,
        }
    )


@router.post("/api/embeddings", **about("Embed one text", OneTextFields, {"embedding": [float]}))
async def ollama_embed_one(request: Request, _: GuardedCore) -> Response:
    text = validate(OneTextFields, body := parse_object(await request.body())).prompt
    grant = await lease(request, EMBEDDING, body)
    honour_keep_alive(body, grant.lease)
    (vector,), _tokens = await _embedded(grant, EmbeddingFields(input=[text]))
    return await _large({"embedding": vector})


async def _embedded(grant: Grant, fields: EmbeddingFields) -> tuple[list["array[float]"], int]:
    if not fields.input:
        return [], 0
    order = Embed(tuple(fields.input), fields.truncate)
    answer = await grant.lease.ask(order, Embedded, grant.config.options.max_waiting_requests)
    if fields.dimensions > (width := len(answer.vectors[0])):
        raise BadRequest("dimensions", f"may be at most {width} with this model.")
    vectors = answer.vectors
    if 0 < fields.dimensions < width:
        vectors = await asyncio.to_thread(lambda: [_unit(x[: fields.dimensions]) for x in vectors])
    return vectors, answer.tokens


def _unit(vector: "array[float]") -> "array[float]":
    length = math.hypot(*vector) or 1
    return array("f", (value / length for value in vector))


async def _large(content: Json) -> Response:
    """Millions of numbers take a second to write, which streams must not wait for."""
    text = await asyncio.to_thread(json.dumps, content, default=list)
    return Response(text, media_type="application/json")
