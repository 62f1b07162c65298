"""What every request passes through before its route."""

import asyncio
import re

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runtime.api.access import Access
from runtime.api.errors import Refusal, error_response

_CORS_HEADERS = [
    (b"access-control-allow-origin", b"*"),
    (b"access-control-allow-methods", b"*"),
    # The wildcard does not cover Authorization.
    (b"access-control-allow-headers", b"*, Authorization, Content-Type, apikey, genkey"),
]
_VERSIONLESS_PATHS = ("/chat/completions", "/completions", "/models", "/responses")


class Gateway:
    def __init__(self, app: ASGIApp, paths: list[str], access: Access, max_body_bytes: int) -> None:
        self._app = app
        self._paths = sorted(paths, key=len, reverse=True)
        self._access = access
        self._max_body_bytes = max_body_bytes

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
            if route != "/" and path.endswith(route):
                return route
        return next((f"/v1{end}" for end in _VERSIONLESS_PATHS if path.endswith(end)), path or "/")

    async def _read_body(self, request: Request) -> bytes:
        too_large = Refusal(
            413,
            f"The request is larger than {self._max_body_bytes >> 20} MB.",
            "Send less, or raise --maxrequestsize.",
        )
        if int(request.headers.get("content-length", 0)) > self._max_body_bytes:
            raise too_large
        body = bytearray()
        async for chunk in request.stream():
            body += chunk
            if len(body) > self._max_body_bytes:
                raise too_large
        return bytes(body)

    async def _serve_until_hang_up(
        self, scope: Scope, body: bytes, receive: Receive, send: Send
    ) -> None:
        """Runs the route as a task of its own, which ends when the client goes."""
        unread: asyncio.Queue[Message] = asyncio.Queue()
        unread.put_nowait({"type": "http.request", "body": body})
        route = asyncio.ensure_future(self._app(scope, unread.get, send))
        # With the body read, all that can still arrive is the end of the exchange.
        hang_up = asyncio.ensure_future(receive())
        try:
            await asyncio.wait((route, hang_up), return_when=asyncio.FIRST_COMPLETED)
            if route.done():
                route.result()
        finally:
            route.cancel()
            hang_up.cancel()
