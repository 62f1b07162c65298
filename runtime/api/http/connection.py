"""One client's connection. uvicorn sets no deadline on a request, and no limit on its headers."""

import asyncio
import http
import time
from collections import deque
from collections.abc import Callable
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

from runtime.api.http.errors import Refusal

# For a request's headers, from the connection's start or the end of the last reply.
HEADERS_S = 20.0
# For more of a body to come, or for more of a reply to be taken.
STALLED_S = 30.0
# Each byte buys a body this much time, so one that only drips runs out of it.
_S_PER_BODY_BYTE = 1 / 500
_MOST_HEADER_BYTES = 128 << 10
_MOST_PIPELINED = 100


class Connection(HttpToolsProtocol):
    def __init__(
        self,
        on_refusal: Callable[["Connection", Refusal], None],
        on_lost: Callable[["Connection"], None],
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._on_refusal, self._on_lost = on_refusal, on_lost
        self._deadline = time.monotonic() + HEADERS_S
        # Counts of requests, as a client may send the next before the last is answered.
        self._begun = self._received = self._answered = 0
        self._unanswered: deque[RequestResponseCycle] = deque()
        self._header_bytes = self._unsent_bytes = 0
        self._taken_at = time.monotonic()
        self._opening: asyncio.Task[Any] | None = None

    @property
    def can_be_dropped(self) -> bool:
        if not self.transport:
            return bool(self._opening)
        return self._received <= self._answered or self.transport.is_closing()

    @property
    def is_busy(self) -> bool:
        """With a body on its way in, or the end of a reply on its way out."""
        return self._begun > self._received or bool(self._unsent_bytes)

    @property
    def is_half_sent(self) -> bool:
        return bool(self._header_bytes) or self._begun > self._received

    def opens_in(self, task: "asyncio.Task[Any]") -> None:
        """Until a TLS handshake is over there is no transport, only the task that awaits it."""
        self._opening = task

    def check_deadline(self) -> None:
        now = time.monotonic()
        if self.scheme == "https" and self.transport.is_closing():
            # asyncio hides what is unsent here, and has a deadline of its own.
            return
        unsent_bytes = self.transport.get_write_buffer_size() if self.transport else 0
        if unsent_bytes != self._unsent_bytes or not unsent_bytes:
            self._unsent_bytes, self._taken_at = unsent_bytes, now
        if unsent_bytes:
            self._deadline = max(self._deadline, now + HEADERS_S)
            if now - self._taken_at > STALLED_S:
                cause = f"The client has not read any of its reply for {STALLED_S:.0f} seconds."
                self.drop(Refusal(408, cause, "The request was cancelled. Send it again."))
        elif now > self._deadline and self.can_be_dropped:
            # Browsers open connections that they may never use.
            late = Refusal(408, "The request did not arrive in time.", "Send it again.")
            self.drop(late if self.is_half_sent else None)

    def drop(self, refusal: Refusal | None = None) -> None:
        if refusal:
            self._on_refusal(self, refusal)
        if self._begun > self._received:
            self.scope["state"]["was_dropped"] = True
        if self.transport:
            is_mid_reply = self._unanswered and self._unanswered[0].response_started
            if refusal and not (self.transport.is_closing() or self._unsent_bytes or is_mid_reply):
                self.transport.write(bare_response(refusal))
            self.transport.abort()
        elif self._opening:
            self._opening.cancel()
        self._on_lost(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._on_lost(self)
        # uvicorn tells only the latest request, and an earlier one's reply would be written on.
        for cycle in self._unanswered:
            cycle.disconnected = True
            cycle.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # The parser's callbacks take back whatever turns out to be a body's.
        self._header_bytes += len(data)
        super().data_received(data)
        if self._header_bytes > _MOST_HEADER_BYTES:
            self.drop(Refusal(431, "The request's headers are too large.", "Send fewer."))
        elif len(self._unanswered) > _MOST_PIPELINED:
            self.drop(Refusal(429, "Too many requests came at once.", "Wait for their replies."))

    def send_400_response(self, msg: str) -> None:
        remedy = "If the client uses https://, start Pannier with --ssl, or use http://."
        self._on_refusal(self, Refusal(400, "What was sent is not an HTTP request.", remedy))
        self._header_bytes = 0
        super().send_400_response(msg)

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self.scope["state"]["close_connection"] = self.transport.close
        self._unanswered.append(self.cycle)
        self._begun += 1
        self._header_bytes, self._deadline = 0, time.monotonic() + STALLED_S

    def on_body(self, body: bytes) -> None:
        bought = self._deadline + len(body) * _S_PER_BODY_BYTE
        self._header_bytes, self._deadline = 0, min(bought, time.monotonic() + STALLED_S)
        super().on_body(body)

    def on_message_complete(self) -> None:
        self._received += 1
        self._header_bytes = 0
        super().on_message_complete()

    def on_response_complete(self) -> None:
        self._unanswered.popleft()
        self._answered += 1
        self._deadline = time.monotonic() + HEADERS_S
        super().on_response_complete()


def bare_response(refusal: Refusal) -> bytes:
    """For a client whose route, and so whose dialect, is not known."""
    text = f"{refusal}\n"
    return (
        f"HTTP/1.1 {refusal.status} {http.HTTPStatus(refusal.status).phrase}\r\n"
        f"content-type: text/plain\r\ncontent-length: {len(text)}\r\n"
        f"connection: close\r\n\r\n{text}"
    ).encode()
