"""Serves HTTP until a signal comes or the engine is gone for good."""

import asyncio
import socket
import threading
from collections.abc import Callable
from types import FrameType

import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.routing import Route

from runtime.api import embeddings, identity, metrics, web_page
from runtime.api.anthropic import routes as anthropic
from runtime.api.errors import Refusal, error_response
from runtime.api.event_loop import new_event_loop
from runtime.api.gateway import Gateway
from runtime.api.kobold import admin, generation, performance, stories, tokens
from runtime.api.ollama import routes as ollama
from runtime.api.openai import responses
from runtime.api.openai import routes as openai
from runtime.api.options import Lineup, Shelf
from runtime.api.reference import routes as reference
from runtime.api.request_defaults import check_request_defaults
from runtime.api.station import Station
from runtime.errors import PannierError
from runtime.host.engine_host import EngineHost

# For error replies to reach their clients.
_SHUTDOWN_GRACE_S = 2
_ROUTERS = [
    each.router
    for each in (
        identity,
        generation,
        performance,
        metrics,
        stories,
        tokens,
        openai,
        responses,
        anthropic,
        ollama,
        embeddings,
        admin,
        reference,
        web_page,
    )
]


class _Server(uvicorn.Server):
    def __init__(
        self,
        config: uvicorn.Config,
        on_ready: Callable[[], None],
        station: Station,
        stop: threading.Event,
    ) -> None:
        super().__init__(config)
        self._stop = stop
        self._on_ready = on_ready
        self._station = station
        self.failure: Exception | None = None

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # uvicorn would raise the signal again afterwards; being told to stop is no failure.
        self.should_exit = True

    async def main_loop(self) -> None:
        # From here on uvicorn has the signals; one may have come before.
        self.should_exit |= self._stop.is_set()
        watcher = asyncio.create_task(self._watch_station())
        await super().main_loop()
        watcher.cancel()
        # Before uvicorn waits for open requests, so that they end at once, with an error.
        self._station.stop()

    async def _watch_station(self) -> None:
        try:
            await self._station.steady_service()
            self._on_ready()
            self.failure = await self._station.watch()
        except Exception as error:
            self.failure = error
        self.should_exit = True


def serve(
    lineup: Lineup,
    host: EngineHost,
    shelf: Shelf,
    listener: socket.socket,
    on_ready: Callable[[], None],
    stop: threading.Event,
) -> None:
    """`host` is that of `lineup`, and is loading already."""
    options = lineup.options
    check_request_defaults(options)
    station = Station(lineup, host, shelf)
    config = uvicorn.Config(
        _application(station),
        ssl_certfile=options.certificate.chain if options.certificate else None,
        ssl_keyfile=options.certificate.key if options.certificate else None,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        server_header=False,
        timeout_graceful_shutdown=_SHUTDOWN_GRACE_S,
    )
    server = _Server(config, on_ready, station, stop)
    try:
        with asyncio.Runner(loop_factory=new_event_loop) as runner:
            runner.run(server.serve([listener]))
    finally:
        station.stop()
        station.service.close()
    if server.failure:
        raise server.failure


def _application(station: Station) -> Gateway:
    app = FastAPI(
        openapi_url=None,
        exception_handlers={PannierError: _explain, HTTPException: _explain_routing},
    )
    app.state.station = station
    app.state.routers = _ROUTERS
    for router in _ROUTERS:
        app.include_router(router)
    paths = [
        route.path for router in _ROUTERS for route in router.routes if isinstance(route, Route)
    ]
    return Gateway(app, paths, station)


async def _explain(request: Request, error: PannierError) -> Response:
    return error_response(request.scope["path"], error)


async def _explain_routing(request: Request, error: HTTPException) -> Response:
    path = request.scope["path"]
    refusal = Refusal(
        error.status_code,
        f"{request.method} {path} is not a route of this server.",
        "KoboldAI clients post to /api/v1/generate, and OpenAI clients to /v1/chat/completions.",
    )
    return error_response(path, refusal)
