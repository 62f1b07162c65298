"""OpenAI's completions and chat completions, whole and streamed."""

import json
import secrets
import time
from collections.abc import AsyncIterator, Sequence

from fastapi import Response

from runtime.api.http.bodies import json_response
from runtime.api.http.errors import openai_error
from runtime.api.http.streams import data_event, stream
from runtime.api.logprobs import logprobs_object
from runtime.api.openai.fields import ChatFields, OpenAIFields
from runtime.chat.conversation import ArgumentsPiece, Call, CallBegun, Json, Thought, Words
from runtime.errors import PannierError
from runtime.serving.reply import Reply, Step


async def respond(replies: Sequence[Reply], fields: OpenAIFields, model_name: str) -> Response:
    is_chat = isinstance(fields, ChatFields)
    chat_object = "chat.completion.chunk" if fields.stream else "chat.completion"
    head: Json = {
        "id": f"{'chatcmpl' if is_chat else 'cmpl'}-{secrets.token_hex(12)}",
        "object": chat_object if is_chat else "text_completion",
        "created": int(time.time()),
        "model": model_name,
    }
    if fields.stream:
        return stream(_chunks(replies, head, is_chat, fields.stream_options.include_usage))
    choices = [_whole_choice(index, await x.whole(), is_chat) for index, x in enumerate(replies)]
    return json_response({**head, "choices": choices, "usage": _usage(replies)})


def _whole_choice(index: int, reply: Reply, is_chat: bool) -> Json:
    message: Json = {"role": "assistant", "content": reply.text or (None if reply.calls else "")}
    if reply.reasoning:
        message["reasoning_content"] = reply.reasoning
    if reply.calls:
        message["tool_calls"] = [
            _tool_call(x, json.dumps(x.arguments, ensure_ascii=False)) for x in reply.calls
        ]
    generation = reply.generation
    return {
        "index": index,
        **({"message": message} if is_chat else {"text": reply.text}),
        "logprobs": logprobs_object(generation.logprobs) if generation.has_logprobs else None,
        "finish_reason": _finish_reason(reply),
    }


async def _chunks(
    replies: Sequence[Reply], head: Json, is_chat: bool, with_usage: bool
) -> AsyncIterator[str]:
    """The choices are written side by side, and sent one after the other."""
    try:
        for index, reply in enumerate(replies):
            choice = _ChoiceStream(head, index, is_chat)
            if is_chat:
                yield choice.chunk({"role": "assistant", "content": ""})
            async for steps in reply.steps():
                yield "".join(map(choice.step, steps))
            yield choice.chunk({}, finish_reason=_finish_reason(reply))
        if with_usage:
            yield data_event({**head, "choices": [], "usage": _usage(replies)})
    except PannierError as error:
        yield data_event(openai_error(error))
    yield "data: [DONE]\n\n"


class _ChoiceStream:
    def __init__(self, head: Json, index: int, is_chat: bool) -> None:
        self._head, self._index, self._is_chat = head, index, is_chat
        self._characters = self._calls = 0

    def chunk(self, delta: Json, logprobs: object = None, finish_reason: str | None = None) -> str:
        content = {"delta": delta} if self._is_chat else {"text": delta.get("content", "")}
        choice = {
            "index": self._index,
            **content,
            "logprobs": logprobs,
            "finish_reason": finish_reason,
        }
        return data_event({**self._head, "choices": [choice]})

    def step(self, step: Step) -> str:
        logprobs = step.token_logprob and logprobs_object([step.token_logprob], self._characters)
        delta: Json = {}
        for part in step.parts:
            match part:
                case Words(text):
                    delta["content"] = delta.get("content", "") + text
                    self._characters += len(text)
                case Thought(text):
                    delta["reasoning_content"] = delta.get("reasoning_content", "") + text
                case CallBegun(name, call_id):
                    begun = _tool_call(Call(name, {}, call_id), arguments="")
                    delta.setdefault("tool_calls", []).append({"index": self._calls, **begun})
                    self._calls += 1
                case ArgumentsPiece(text):
                    more = {"index": self._calls - 1, "function": {"arguments": ""}}
                    delta.setdefault("tool_calls", [more])[-1]["function"]["arguments"] += text
        return self.chunk(delta, logprobs) if delta or logprobs else ""


def _tool_call(call: Call, arguments: str) -> Json:
    function = {"name": call.name, "arguments": arguments}
    return {"id": call.id, "type": "function", "function": function}


def _finish_reason(reply: Reply) -> str:
    return "length" if reply.was_cut_short else "tool_calls" if reply.calls else "stop"


def _usage(replies: Sequence[Reply]) -> Json:
    first = replies[0].generation.finished
    written = sum(reply.generation.finished.reply_tokens for reply in replies)
    drafted = sum(reply.generation.finished.drafted_tokens for reply in replies)
    accepted = sum(reply.generation.finished.accepted_drafts for reply in replies)
    cut = {"truncated": True} if replies[0].prompt_was_cut else {}
    return {
        "prompt_tokens": first.prompt_tokens,
        "completion_tokens": written,
        "total_tokens": first.prompt_tokens + written,
        "prompt_tokens_details": {"cached_tokens": first.cached_tokens, **cut},
        "completion_tokens_details": {
            "accepted_prediction_tokens": accepted,
            "rejected_prediction_tokens": drafted - accepted,
        },
    }
