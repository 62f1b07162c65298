"""Reranking, in the form that Jina, Cohere and llama-server share."""

from typing import Annotated

from fastapi import APIRouter, Request, Response
from pydantic import BeforeValidator, Field

from runtime.api.common.embeddings import MAX_TEXTS
from runtime.api.dependencies import GuardedCore
from runtime.api.description import about
from runtime.api.fields.generation import Fields
from runtime.api.http.bodies import json_response, parse_object, validate
from runtime.api.leasing import lease
from runtime.protocol import Rerank, Reranked
from runtime.roles import RERANK

router = APIRouter()


def _text_of(document: object) -> object:
    return document.get("text") if isinstance(document, dict) else document


class RerankFields(Fields):
    query: str
    documents: Annotated[
        list[Annotated[str, BeforeValidator(_text_of)]], Field(max_length=MAX_TEXTS)
    ]
    top_n: Annotated[int, Field(ge=0)] = 0
    return_documents: bool = False


@router.post(
    "/v1/rerank",
    **about(
        "Order documents by how well they answer a query",
        RerankFields,
        {"results": [{"index": int, "relevance_score": float}], "model": str},
    ),
)
@router.post("/v1/reranking")
async def rerank(request: Request, _: GuardedCore) -> Response:
    fields = validate(RerankFields, body := parse_object(await request.body()))
    grant = await lease(request, RERANK, body)
    answer = Reranked(0, [], 0)
    if fields.documents:
        order = Rerank(fields.query, tuple(fields.documents))
        answer = await grant.lease.ask(order, Reranked, grant.config.options.max_waiting_requests)
    ranked = sorted(enumerate(answer.scores), key=lambda each: -each[1])[: fields.top_n or None]
    results = [
        {
            "index": index,
            "relevance_score": score,
            **({"document": {"text": fields.documents[index]}} if fields.return_documents else {}),
        }
        for index, score in ranked
    ]
    usage = {"prompt_tokens": answer.tokens, "total_tokens": answer.tokens}
    return json_response(
        {"object": "list", "model": grant.name, "results": results, "usage": usage}
    )
