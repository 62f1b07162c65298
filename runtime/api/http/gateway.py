"""What every request passes through before its route."""

import asyncio
from contextlib import ExitStack

from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from runtime.api.http.access import Access
from runtime.api.http.errors import OLLAMA_UPLOADS, Refusal, error_response
from runtime.api.http.keep_alive import AUDIO_ROUTES, KeptAlive
from runtime.api.http.paths import Paths
from runtime.api.http.request_record import RequestRecord, record_of
from runtime.logs.entries import Log
from runtime.serving.manager import ModelManager

_CORS_HEADERS = [
    (b"access-control-allow-origin", b"*"),
    (b"access-control-allow-methods", b"*"),
    # The wildcard does not cover Authorization.
    (b"access-control-allow-headers", b"*, Authorization, Content-Type, apikey, genkey"),
]


class Gateway:
    def __init__(
        self, app: ASGIApp, paths: Paths, access: Access, models: ModelManager, log: Log
    ) -> None:
        self._app = app
        self._paths = paths
        self._access = access
        self._models = models
        self._log = log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        scope = {**scope, "path": self._paths.route_for(scope["path"], _wants_a_page(scope))}
        record = scope["state"]["record"] = RequestRecord(scope)

        async def send_with_cors(message: Message) -> None:
            if message["type"] == "http.response.start":
                record.status = message["status"]
                message = {**message, "headers": [*message["headers"], *_CORS_HEADERS]}
            await send(message)

        try:
            await self._admit(scope, receive, send_with_cors)
        except Exception as fault:
            record.error = fault
            raise
        finally:
            # Then its connection has told the log.
            if not scope["state"].get("was_dropped"):
                record.end(self._log)

    async def _admit(self, scope: Scope, receive: Receive, send: Send) -> None:
        path, access = scope["path"], scope["state"].get("access", self._access)
        try:
            # The page's own files are public, and it must run to be able to tell of a refusal.
            if not path.startswith("/web/"):
                access.require_known_site(Headers(scope=scope))
            if scope["method"] == "HEAD" and path.startswith(OLLAMA_UPLOADS):
                # Ollama's client then uploads it, and is told why that cannot be.
                return await Response(status_code=404)(scope, receive, send)
            if scope["method"] == "OPTIONS" or (scope["method"] == "HEAD" and path != "/health"):
                return await Response()(scope, receive, send)
            body = await self._read_body(Request(scope, receive))
        except Refusal as refusal:
            record_of(scope).error = refusal
            if path == "/" and _wants_a_page(scope):
                return await PlainTextResponse(str(refusal), refusal.status)(scope, receive, send)
            return await error_response(path, refusal)(scope, receive, send)
        except ClientDisconnect:
            return None
        if not (access.is_tunnel and scope["method"] == "POST") or path in AUDIO_ROUTES:
            return await self._serve_until_hang_up(scope, body, receive, send)
        kept_alive = KeptAlive(path, body, send)
        try:
            return await self._serve_until_hang_up(scope, body, receive, kept_alive)
        finally:
            kept_alive.stop()

    async def _read_body(self, request: Request) -> bytes:
        if request.scope["path"].startswith(OLLAMA_UPLOADS):
            # A route would come too late: a model's file is far over the limit.
            remedy = "Put the GGUF file in a folder of the library instead."
            raise Refusal(501, "Pannier does not take models from a client.", remedy)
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

        async def serve() -> None:
            # A stream outlives its route's function, so its lease is released here.
            with ExitStack() as leases:
                scope["state"]["leases"] = leases
                await self._app(scope, unread.get, send)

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


def _wants_a_page(scope: Scope) -> bool:
    return scope["method"] == "GET" and "text/html" in Headers(scope=scope).get("accept", "")
