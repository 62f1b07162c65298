"""Keeps a tunnel from ending a request whose reply has not begun. Cloudflare waits about 100 s."""

import asyncio
import json

from starlette.types import Message, Send

_SILENT_S, _FILLER_EVERY_S = 80.0, 15.0
_EVENT_ROUTES = ("/stream", "/completions", "/completion", "/infill", "/messages", "/responses")
# Filler would spoil the file that they send.
AUDIO_ROUTES = ("/api/extra/tts", "/tts_to_audio", "/v1/audio/speech")


class KeptAlive:
    """After a long silence it sends a 200, and then blank lines, which JSON and events allow.

    A failure after that has only its body to tell of it.
    """

    def __init__(self, path: str, body: bytes, send: Send) -> None:
        self._path, self._body, self._send = path, body, send
        self._is_filling = False
        self._filler = asyncio.create_task(self._fill())

    async def __call__(self, message: Message) -> None:
        self.stop()
        if not (self._is_filling and message["type"] == "http.response.start"):
            await self._send(message)

    def stop(self) -> None:
        self._filler.cancel()

    async def _fill(self) -> None:
        await asyncio.sleep(_SILENT_S)
        kind = b"text/event-stream" if self._asks_for_events() else b"application/json"
        self._is_filling = True
        headers = [(b"content-type", kind), (b"cache-control", b"no-cache")]
        await self._send({"type": "http.response.start", "status": 200, "headers": headers})
        while True:
            # Some readers of one object a line take an empty line amiss, but no space.
            filler = b"\n" if kind == b"text/event-stream" else b" "
            await self._send({"type": "http.response.body", "body": filler, "more_body": True})
            await asyncio.sleep(_FILLER_EVERY_S)

    def _asks_for_events(self) -> bool:
        try:
            is_streamed = json.loads(self._body)["stream"]
        except (ValueError, KeyError, TypeError, RecursionError):
            is_streamed = False
        return self._path.endswith(_EVENT_ROUTES if is_streamed else "/stream")
