"""OpenAI's reply bodies, whole and streamed."""

import json
import secrets
import time
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass

from fastapi import Response
from fastapi.responses import JSONResponse

from runtime.api.errors import openai_error
from runtime.api.generations import Generation
from runtime.api.logprobs import logprobs_object
from runtime.api.openai.fields import OpenAIFields
from runtime.api.service import event_stream
from runtime.errors import PannierError
from runtime.protocol import Finished, FinishReason, Text

Json = dict[str, object]


@dataclass(frozen=True)
class ReplyShape:
    id_prefix: str
    whole_object: str
    chunk_object: str
    whole: Callable[[str], Json]
    chunk: Callable[[str], Json]
    opening_chunk: Json | None = None


COMPLETION = ReplyShape(
    id_prefix="cmpl",
    whole_object="text_completion",
    chunk_object="text_completion",
    whole=lambda text: {"text": text},
    chunk=lambda text: {"text": text},
)
CHAT = ReplyShape(
    id_prefix="chatcmpl",
    whole_object="chat.completion",
    chunk_object="chat.completion.chunk",
    whole=lambda text: {"message": {"role": "assistant", "content": text}},
    chunk=lambda text: {"delta": {"content": text} if text else {}},
    opening_chunk={"delta": {"role": "assistant", "content": ""}},
)


async def reply(
    generation: Generation, shape: ReplyShape, fields: OpenAIFields, model_name: str
) -> Response:
    head: Json = {
        "id": f"{shape.id_prefix}-{secrets.token_hex(12)}",
        "object": shape.chunk_object if fields.stream else shape.whole_object,
        "created": int(time.time()),
        "model": model_name,
    }
    if fields.stream:
        return event_stream(_chunks(generation, shape, head, fields.stream_options.include_usage))
    text = await generation.whole_text()
    finished = generation.finished
    logprobs = logprobs_object(generation.chances) if generation.has_chances else None
    choices = _choices(shape.whole(text) | {"logprobs": logprobs}, finished)
    return JSONResponse({**head, "choices": choices, "usage": _usage(finished)})


async def _chunks(
    generation: Generation, shape: ReplyShape, head: Json, include_usage: bool
) -> AsyncIterator[str]:
    offset = 0

    def chunk(content: Json, finished: Finished | None = None) -> str:
        return _event({**head, "choices": _choices(content, finished)})

    def token_chunk(token: Text) -> str:
        nonlocal offset
        logprobs = token.chance and logprobs_object([token.chance], offset)
        offset += len(token.text)
        return chunk(shape.chunk(token.text) | {"logprobs": logprobs})

    if shape.opening_chunk:
        yield chunk(shape.opening_chunk)
    try:
        async for texts in generation.texts():
            yield "".join(map(token_chunk, texts))
    except PannierError as error:
        yield _event(openai_error(error))
    else:
        yield chunk(shape.chunk(""), generation.finished)
        if include_usage:
            yield _event({**head, "choices": [], "usage": _usage(generation.finished)})
    yield "data: [DONE]\n\n"


def _event(data: Json) -> str:
    return f"data: {json.dumps(data)}\n\n"


def _choices(content: Json, finished: Finished | None) -> list[Json]:
    reason = finished and ("length" if finished.reason is FinishReason.LENGTH else "stop")
    return [{"index": 0, "logprobs": None, **content, "finish_reason": reason}]


def _usage(finished: Finished) -> Json:
    return {
        "prompt_tokens": finished.prompt_tokens,
        "completion_tokens": finished.reply_tokens,
        "total_tokens": finished.prompt_tokens + finished.reply_tokens,
        "prompt_tokens_details": {"cached_tokens": finished.cached_tokens},
    }
