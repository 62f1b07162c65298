"""Counting tokens, and making grammars."""

import json
from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import Field

from runtime.api.bodies import json_response, parse_object, validate
from runtime.api.chatting import prompt_of
from runtime.api.description import about
from runtime.api.errors import kobold_error
from runtime.api.fields import Fields
from runtime.api.needs import RoutedService, RunningService
from runtime.api.openai.fields import ChatFields
from runtime.api.service import Service
from runtime.errors import BadRequest
from runtime.protocol import Detokenize, Tokenize, Tokens

# The engine takes no other request in while it tokenises.
MAX_CHARACTERS = 4 << 20
_MAX_TOKENS = 1 << 20

router = APIRouter()


class CountFields(Fields):
    prompt: str = ""
    special: bool = True


class DetokenizeFields(Fields):
    ids: Annotated[list[int], Field(max_length=_MAX_TOKENS)] = Field(default_factory=list)
    special: bool = True


class SchemaFields(Fields):
    """Only for the reference: the body is the schema itself, or holds it under "schema"."""


@router.post(
    "/api/extra/tokencount", **about("Count tokens", CountFields, {"value": int, "ids": [int]})
)
@router.post("/api/extra/tokenize")
async def count_tokens(request: Request, service: RoutedService) -> Response:
    try:
        question = await _question(parse_object(await request.body()), service)
        tokens = await service.tokens_of(question.text, question.images, question.with_bos)
    except BadRequest as error:
        return json_response({"value": -1} | kobold_error(error), 400)
    ids = [token for token in tokens if token >= 0]
    return json_response({"value": len(tokens), "ids": ids, "prompt": question.text})


@router.post(
    "/api/extra/detokenize", **about("Turn tokens into text", DetokenizeFields, {"result": str})
)
async def detokenize(request: Request, service: RoutedService) -> Response:
    fields = validate(DetokenizeFields, parse_object(await request.body()))
    answer = await service.generations.ask(Detokenize(tuple(fields.ids), fields.special), Tokens)
    return json_response({"result": answer.text, "success": True})


@router.post(
    "/api/extra/json_to_grammar",
    **about("Turn a JSON schema into GBNF", SchemaFields, {"result": str}),
)
async def json_to_grammar(request: Request, service: RunningService) -> Response:
    body = parse_object(await request.body())
    try:
        grammar = await service.grammar_of(json.dumps(body.get("schema") or body), "schema")
    except BadRequest as error:
        return json_response({"result": "", "success": False} | kobold_error(error), 400)
    return json_response({"result": grammar, "success": True})


async def _question(body: dict[str, object], service: Service) -> Tokenize:
    fields = validate(CountFields, body)
    if not body.get("messages"):
        return Tokenize(tokenizable(fields.prompt, "prompt"), fields.special)
    chat = validate(ChatFields, body)
    text = (await prompt_of(service, chat.conversation())).text
    return Tokenize(tokenizable(text, "messages"), fields.special, chat.attached)


def tokenizable(text: str, field: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise BadRequest(field, f"may be at most {MAX_CHARACTERS:,} characters long.")
    return text
