"""Serves HTTP until a signal comes or no model is left to serve."""

import asyncio
import os
import socket
import threading
from collections.abc import Callable, Sequence
from types import FrameType

import uvicorn
from fastapi import FastAPI, Request, Response
from starlette.exceptions import HTTPException
from starlette.routing import Route

from runtime.api.anthropic import routes as anthropic
from runtime.api.audio import speech, transcription
from runtime.api.common import conversations, embeddings, identity, mcp, metrics, rerank, web_page
from runtime.api.http.access import Access
from runtime.api.http.connections import Connections
from runtime.api.http.errors import Refusal, error_response
from runtime.api.http.event_loop import new_event_loop
from runtime.api.http.gateway import Gateway
from runtime.api.http.paths import Paths
from runtime.api.http.request_record import record_of
from runtime.api.kobold import (
    admin,
    generation,
    multiplayer,
    performance,
    stories,
    tokens,
    web_search,
)
from runtime.api.llama_server import routes as llama_server
from runtime.api.llama_server import tokens as llama_server_tokens
from runtime.api.ollama import management as ollama_management
from runtime.api.ollama import models as ollama_models
from runtime.api.ollama import routes as ollama
from runtime.api.openai import completions, responses
from runtime.api.openai import routes as openai
from runtime.api.options import ServerOptions
from runtime.api.reference import routes as reference
from runtime.api.request_defaults import check_request_defaults
from runtime.api.sharing import Sharing
from runtime.errors import PannierError
from runtime.host.engine_host import EngineHost
from runtime.logs.entries import Entry, Log
from runtime.serving.core import ServingCore

# For error replies to reach their clients.
_SHUTDOWN_GRACE_S = 2
# Whose X-Forwarded-For is believed. uvicorn's default lacks the form that --host :: shows.
_THIS_MACHINE = "127.0.0.1,::1,::ffff:127.0.0.1"
_ROUTERS = [
    each.router
    for each in (
        identity,
        generation,
        performance,
        metrics,
        stories,
        conversations,
        multiplayer,
        web_search,
        mcp,
        tokens,
        openai,
        completions,
        responses,
        anthropic,
        ollama,
        ollama_models,
        ollama_management,
        llama_server,
        llama_server_tokens,
        embeddings,
        rerank,
        transcription,
        speech,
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
        core: ServingCore,
        stop: threading.Event,
        connections: Connections,
        sharing: Sharing,
    ) -> None:
        super().__init__(config)
        self._sharing = sharing
        self._connections = connections
        self._stop = stop
        self._on_ready = on_ready
        self._core = core
        self.failure: Exception | None = None

    async def run_with(self, hosts: Sequence[EngineHost]) -> None:
        self._core.begin(hosts)
        try:
            # With no socket of its own, uvicorn only looks after what we accept.
            await self.serve([])
        finally:
            await self._core.stop()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # uvicorn would raise the signal again afterwards; being told to stop is no failure.
        self.should_exit = True

    async def main_loop(self) -> None:
        # From here on uvicorn has the signals; one may have come before.
        self.should_exit |= self._stop.is_set()
        running = asyncio.create_task(self._run_core())
        accepting = self._connections.accept(
            self.config.ssl, config=self.config, server_state=self.server_state, app_state={}
        )
        async with asyncio.TaskGroup() as tasks:
            task = tasks.create_task(accepting)
            await super().main_loop()
            task.cancel()
        running.cancel()
        # Before uvicorn waits for open requests, so that they end at once, with an error.
        await self._core.stop()
        self._connections.wind_down(_SHUTDOWN_GRACE_S)

    async def _run_core(self) -> None:
        def on_ready() -> None:
            self._on_ready()
            self._sharing.start(self.config, self.server_state)

        try:
            self.failure = await self._core.run(on_ready)
        except Exception as error:
            self.failure = error
        self.should_exit = True


def serve(
    options: ServerOptions,
    core: ServingCore,
    hosts: Sequence[EngineHost],
    listener: socket.socket,
    on_ready: Callable[[], None],
    stop: threading.Event,
    log: Log,
) -> None:
    """`hosts` are those of the initial config's residents, and are loading already."""
    check_request_defaults(core.models.initial.options)

    def count_and_log(entry: Entry) -> None:
        core.metrics.count(entry)
        log(entry)

    connections = Connections(listener, count_and_log)
    sharing = Sharing(options, core, count_and_log)
    config = uvicorn.Config(
        _application(options, core, connections, sharing, count_and_log),
        forwarded_allow_ips=os.environ.get("FORWARDED_ALLOW_IPS", _THIS_MACHINE),
        ssl_certfile=options.certificate.chain if options.certificate else None,
        ssl_keyfile=options.certificate.key if options.certificate else None,
        lifespan="off",
        ws="none",
        log_config=None,
        log_level="error",
        server_header=False,
        # For a request that outlives even its connection.
        timeout_graceful_shutdown=2 * _SHUTDOWN_GRACE_S,
    )
    server = _Server(config, on_ready, core, stop, connections, sharing)
    with asyncio.Runner(loop_factory=new_event_loop) as runner:
        runner.run(server.run_with(hosts))
    if server.failure:
        raise server.failure


def _application(
    options: ServerOptions, core: ServingCore, connections: Connections, sharing: Sharing, log: Log
) -> Gateway:
    app = FastAPI(
        openapi_url=None,
        exception_handlers={PannierError: _explain, HTTPException: _explain_routing},
    )
    app.state.core, app.state.options, app.state.access = core, options, Access(options)
    app.state.routers, app.state.connections, app.state.sharing = _ROUTERS, connections, sharing
    for router in _ROUTERS:
        app.include_router(router)
    paths = [
        route.path for router in _ROUTERS for route in router.routes if isinstance(route, Route)
    ]
    return Gateway(app, Paths(paths), app.state.access, core.models, log)


async def _explain(request: Request, error: PannierError) -> Response:
    record_of(request).error = error
    return error_response(request.scope["path"], error)


async def _explain_routing(request: Request, error: HTTPException) -> Response:
    path = request.scope["path"]
    refusal = Refusal(
        error.status_code,
        f"{request.method} {path} is not a route of this server.",
        "KoboldAI clients post to /api/v1/generate, and OpenAI clients to /v1/chat/completions.",
    )
    return await _explain(request, refusal)
