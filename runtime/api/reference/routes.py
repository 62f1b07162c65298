"""Serves the reference. Both forms are made when first asked for."""

import asyncio
from functools import cache

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import HTMLResponse

from runtime.api.http.bodies import json_response
from runtime.api.reference.openapi import openapi_document
from runtime.chat.conversation import Json

router = APIRouter()


@router.get("/openapi.json")
async def document(request: Request) -> Response:
    return json_response(await asyncio.to_thread(_document, request.app))


@router.get("/api")
@router.get("/docs")
async def page(request: Request) -> Response:
    from runtime.api.reference.page import reference_page

    policy = "default-src 'none'; style-src 'unsafe-inline'"
    html = reference_page(await asyncio.to_thread(_document, request.app))
    return HTMLResponse(html, headers={"Content-Security-Policy": policy})


@cache
def _document(app: FastAPI) -> Json:
    return openapi_document(app.state.routers)
