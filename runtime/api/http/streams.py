"""Streamed replies."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable

from fastapi.responses import StreamingResponse

# Proxies and clients give up on a silent connection, most of them after a minute.
PING_AFTER_S = 10.0
SSE_COMMENT = ": ping\n\n"
# The second keeps nginx from gathering a stream.
UNBUFFERED = {"Cache-Control": "no-cache", "X-Accel-Buffering": "no"}

Ping = str | Callable[[], str]


def stream(
    chunks: AsyncIterator[str], ping: Ping = SSE_COMMENT, media_type: str = "text/event-stream"
) -> StreamingResponse:
    return StreamingResponse(with_pings(chunks, ping, PING_AFTER_S), 200, UNBUFFERED, media_type)


def data_event(data: object) -> str:
    return f"data: {json.dumps(data)}\n\n"


def named_event(data: dict[str, object]) -> str:
    return f"event: {data['type']}\ndata: {json.dumps(data)}\n\n"


async def with_pings(chunks: AsyncIterator[str], ping: Ping, after_s: float) -> AsyncIterator[str]:
    async def next_text() -> str | None:
        """Text that is held back gives only empty chunks."""
        async for chunk in chunks:
            if chunk:
                return chunk
        return None

    while True:
        coming = asyncio.ensure_future(next_text())
        try:
            while not (await asyncio.wait([coming], timeout=after_s))[0]:
                yield ping if isinstance(ping, str) else ping()
        finally:
            coming.cancel()
        if (chunk := coming.result()) is None:
            return
        yield chunk
