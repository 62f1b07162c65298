"""What the routes of every dialect share."""

import asyncio
from collections.abc import AsyncIterator
from dataclasses import replace
from typing import Annotated

from fastapi import Depends, Request
from fastapi.responses import StreamingResponse

from runtime.api.access import Access
from runtime.api.bodies import FieldsT, parse_object, validate
from runtime.api.generations import Caller, Generation, Generations
from runtime.api.options import ServerOptions
from runtime.chat.formatter import ChatFormatter
from runtime.errors import EngineError, PannierError
from runtime.host.engine_host import EngineHost
from runtime.protocol import GenerationRequest, ModelInfo


class Service:
    def __init__(self, host: EngineHost, options: ServerOptions) -> None:
        self.host = host
        self.options = options
        self.access = Access(options)
        self.chat = ChatFormatter(options.chat)
        self.generations = Generations(host, options.max_waiting_requests)

    @property
    def model(self) -> ModelInfo:
        """Routes get a Service only once the model is loaded."""
        assert self.host.model
        return self.host.model

    async def read_fields(self, request: Request, shape: type[FieldsT]) -> FieldsT:
        body = parse_object(await request.body())
        return validate(shape, self.options.request_defaults, body, self.options.request_overrides)

    async def generate(
        self, request: GenerationRequest, caller: Caller, dialect_reply_tokens: int | None
    ) -> Generation:
        reply_tokens = request.reply_tokens
        if not reply_tokens and (
            default := self.options.default_reply_tokens or dialect_reply_tokens
        ):
            reply_tokens = min(default, self.model.context_tokens // 2)
        limits = [limit for limit in (reply_tokens, self.options.max_reply_tokens) if limit]
        request = replace(
            request,
            reply_tokens=min(limits, default=None),
            # "The rest of the context" is what the prompt leaves.
            prompt_first=request.prompt_first or not reply_tokens,
        )
        return await self.generations.start(request, caller)


def caller_of(request: Request, genkey: str) -> Caller:
    return Caller(request.client.host if request.client else "", genkey)


def event_stream(events: AsyncIterator[str]) -> StreamingResponse:
    # The second header keeps nginx from gathering the stream.
    headers = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
    return StreamingResponse(events, media_type="text/event-stream", headers=headers)


async def _loaded_service(request: Request) -> Service:
    service: Service = request.app.state.service
    try:
        await asyncio.wrap_future(service.host.loaded)
    except PannierError:
        if service.access.has_password(request.headers):
            raise
        # The explanation names the user's files.
        raise EngineError("The model could not be loaded.", "See the server's log.") from None
    return service


async def _authorised_service(request: Request) -> Service:
    request.app.state.service.access.require_password(request.headers)
    return await _loaded_service(request)


OpenService = Annotated[Service, Depends(_loaded_service)]
GuardedService = Annotated[Service, Depends(_authorised_service)]
