"""OpenAI's completions of plain text, whole and streamed."""

import asyncio
import json
import secrets
import time
from collections.abc import AsyncIterator, Sequence
from dataclasses import replace

from fastapi import APIRouter, Request, Response

from runtime.api.dependencies import GuardedCore
from runtime.api.description import EVENTS, about
from runtime.api.fields.prompts import (
    Prompts,
    asks_for_no_tokens,
    verbatim,
    with_infill,
    with_prompts,
)
from runtime.api.http.errors import openai_error
from runtime.api.http.streams import data_event, stream
from runtime.api.leasing import caller_of, read_text_request
from runtime.api.logprobs import Json, echoed_logprobs_object, logprobs_object
from runtime.api.openai.fields import OpenAIFields
from runtime.errors import BadRequest, PannierError
from runtime.protocol import (
    Finished,
    FinishReason,
    GenerationRequest,
    Infill,
    ModelInfo,
    TokenLogprob,
)
from runtime.serving.generations import Generation

router = APIRouter()


class CompletionFields(OpenAIFields):
    prompt: Prompts
    suffix: str = ""
    echo: bool = False

    def requests(self, model: ModelInfo) -> list[GenerationRequest]:
        if self.echo and (self.suffix or self.images):
            raise BadRequest("echo", "cannot go with a suffix, or with images.")
        plain = replace(self.to_request("", self.stream), echo=self.echo)
        # Without echo, KoboldCpp's clients mean the default length by 0.
        if self.echo and asks_for_no_tokens(self):
            plain = replace(plain, reads_only=True)
        requests = with_prompts(plain, self.prompt, self.n)
        if not self.suffix:
            return requests
        return [with_infill(x, Infill(self.suffix), model, "suffix") for x in requests]


@router.post(
    "/v1/completions",
    **about(
        "Continue a text, fill in its middle, or score it",
        CompletionFields,
        {
            "id": str,
            "choices": [{"text": str, "finish_reason": str}],
            "usage": {"prompt_tokens": int, "completion_tokens": int},
        },
        EVENTS,
    ),
)
async def completions(request: Request, _: GuardedCore) -> Response:
    text_model, fields = await read_text_request(request, CompletionFields)
    asked = fields.reply_options()
    generations = await text_model.generate_in_turn(
        fields.requests(text_model.model),
        verbatim(asked) if fields.suffix or fields.echo else asked,
        caller_of(request, fields, fields.genkey or None),
        fields.n,
    )
    head: Json = {
        "id": f"cmpl-{secrets.token_hex(12)}",
        "object": "text_completion",
        "created": int(time.time()),
        "model": text_model.name,
    }
    if fields.stream:
        return stream(_chunks(generations, head, fields))
    # A scored batch can come to many megabytes, so each choice is written out as it ends.
    choices: list[str] = []
    ends = []
    async for generation in generations:
        await generation.whole_text()
        choices.append(await asyncio.to_thread(_whole_choice, len(choices), generation))
        ends.append(generation.finished)
    rest = json.dumps({**head, "usage": _usage(ends, fields.n)})
    body = f'{rest[:-1]}, "choices": [{", ".join(choices)}]}}'
    return Response(body, media_type="application/json")


def _whole_choice(index: int, generation: Generation) -> str:
    if generation.request.echo:
        text, logprobs = _take_echo(generation, generation.logprobs)
    else:
        text, logprobs = "", logprobs_object(generation.logprobs)
    logprobs_wanted = logprobs if generation.has_logprobs else None
    return json.dumps(_choice(index, text + generation.text, logprobs_wanted, generation.finished))


async def _chunks(
    generations: AsyncIterator[Generation], head: Json, fields: CompletionFields
) -> AsyncIterator[str]:
    """The choices are written side by side, and sent one after the other."""
    ends: list[Finished] = []
    try:
        async for generation in generations:
            async for choices in _streamed_choices(len(ends), generation):
                yield "".join(data_event({**head, "choices": [choice]}) for choice in choices)
            ends.append(generation.finished)
        if fields.stream_options.include_usage:
            yield data_event({**head, "choices": [], "usage": _usage(ends, fields.n)})
    except PannierError as error:
        yield data_event(openai_error(error))
    yield "data: [DONE]\n\n"


async def _streamed_choices(index: int, generation: Generation) -> AsyncIterator[list[Json]]:
    characters = 0

    def echo() -> list[Json]:
        nonlocal characters
        if not generation.echoed:
            return []
        text, logprobs = _take_echo(generation, [])
        characters = len(text)
        return [_choice(index, text, logprobs if generation.has_logprobs else None)]

    async for texts in generation.texts():
        choices = echo()
        for each in texts:
            sampled = each.token_logprob
            logprobs = logprobs_object([sampled], characters) if sampled else None
            choices.append(_choice(index, each.text, logprobs))
            characters += len(each.text)
        yield choices
    yield [*echo(), _choice(index, "", None, generation.finished)]


def _take_echo(generation: Generation, reply: Sequence[TokenLogprob]) -> tuple[str, Json]:
    """The generation outlives its reply, and should not hold on to the scores."""
    tokens, generation.echoed = generation.echoed, []
    text = generation.prompt
    if generation.request.prompt_parts:
        text = b"".join(x.piece for x in tokens).decode(errors="replace")
    return text, echoed_logprobs_object(tokens, reply, len(text))


def _choice(index: int, text: str, logprobs: Json | None, end: Finished | None = None) -> Json:
    reason = end and ("length" if end.reason is FinishReason.LENGTH else "stop")
    return {"index": index, "text": text, "logprobs": logprobs, "finish_reason": reason}


def _usage(ends: Sequence[Finished], choices: int) -> Json:
    """A prompt counts once, however many choices it has."""
    firsts = ends[:: max(choices, 1)]
    read, written = sum(x.prompt_tokens for x in firsts), sum(x.reply_tokens for x in ends)
    accepted = sum(x.accepted_drafts for x in ends)
    return {
        "prompt_tokens": read,
        "completion_tokens": written,
        "total_tokens": read + written,
        "prompt_tokens_details": {"cached_tokens": sum(x.cached_tokens for x in firsts)},
        "completion_tokens_details": {
            "accepted_prediction_tokens": accepted,
            "rejected_prediction_tokens": sum(x.drafted_tokens for x in ends) - accepted,
        },
    }
