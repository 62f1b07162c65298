"""What every request passes through before its route."""

import asyncio
import re
from contextlib import ExitStack

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runtime.api.http.access import Access
from runtime.api.http.errors import Refusal, error_response
from runtime.serving.manager import ModelManager

_CORS_HEADERS = [
    (b"access-control-allow-origin", b"*"),
    (b"access-control-allow-methods", b"*"),
    # The wildcard does not cover Authorization.
    (b"access-control-allow-headers", b"*, Authorization, Content-Type, apikey, genkey"),
]
_VERSIONLESS_PATHS = (
    "/chat/completions",
    "/completions",
    "/models",
    "/responses",
    "/embeddings",
    "/rerank",
    "/reranking",
)
# These are whole paths, since many another ends as they do.
_PAGES = ("/", "/api", "/docs")
# A client that takes nothing of a stream for this long has lost its place.
STALLED_S = 30


class Gateway:
    def __init__(
        self, app: ASGIApp, paths: list[str], access: Access, models: ModelManager
    ) -> None:
        self._app = app
        self._paths = sorted(paths, key=len, reverse=True)
        self._access = access
        self._models = models

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = self._route_for(scope["path"])
        scope = {**scope, "path": path}

        async def send_with_cors(message: Message) -> None:
            if message["type"] == "http.response.start":
                message = {**message, "headers": [*message["headers"], *_CORS_HEADERS]}
            await send(message)

        try:
            self._access.require_known_site(Headers(scope=scope))
            if scope["method"] == "OPTIONS" or (scope["method"] == "HEAD" and path != "/health"):
                return await Response()(scope, receive, send_with_cors)
            body = await self._read_body(Request(scope, receive))
        except Refusal as refusal:
            return await error_response(path, refusal)(scope, receive, send_with_cors)
        except ClientDisconnect:
            return None
        return await self._serve_until_hang_up(scope, body, receive, send_with_cors)

    def _route_for(self, path: str) -> str:
        """KoboldCpp matches the end of a path, and clients' base URLs have come to rely on it."""
        path = re.sub("/+", "/", path).rstrip("/").replace("/api/latest/", "/api/v1/")
        for route in self._paths:
            if route not in _PAGES and path.endswith(route):
                return route
        return next((f"/v1{end}" for end in _VERSIONLESS_PATHS if path.endswith(end)), path or "/")

    async def _read_body(self, request: Request) -> bytes:
        limit = self._models.current.options.max_request_bytes
        too_large = Refusal(
            413,
            f"The request is larger than {limit >> 20} MB.",
            "Send less, or raise --maxrequestsize.",
        )
        if int(request.headers.get("content-length", 0)) > limit:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > limit:
                raise too_large
        return bytes(body)

    async def _serve_until_hang_up(
        self, scope: Scope, body: bytes, receive: Receive, send: Send
    ) -> None:
        """Runs the route as a task of its own, which ends when the client goes."""
        unread: asyncio.Queue[Message] = asyncio.Queue()
        unread.put_nowait({"type": "http.request", "body": body})

        async def send_or_give_up(message: Message) -> None:
            stall = asyncio.get_running_loop().call_later(STALLED_S, route.cancel)
            try:
                await send(message)
            finally:
                stall.cancel()

        async def serve() -> None:
            # A stream outlives its route's function, so its lease is released here.
            with ExitStack() as leases:
                await self._app({**scope, "state": {"leases": leases}}, unread.get, send_or_give_up)

        route: asyncio.Future[None] = asyncio.ensure_future(serve())
        # With the body read, all that can still arrive is the end of the exchange.
        hang_up = asyncio.ensure_future(receive())
        try:
            await asyncio.wait((route, hang_up), return_when=asyncio.FIRST_COMPLETED)
            if route.done() and not route.cancelled():
                route.result()
        finally:
            route.cancel()
            hang_up.cancel()
