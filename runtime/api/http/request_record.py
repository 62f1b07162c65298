"""What is learnt of a request while it is served, and the log's entry that comes of it."""

import time
from collections.abc import Mapping
from typing import Any

from runtime.api.http.errors import status_of
from runtime.errors import BadRequest, EngineError, PannierError
from runtime.logs.entries import Entry, Event, Log
from runtime.protocol import Embedded, Failed, Finished, Reranked
from runtime.serving.errors import BrokenModel, ContextOverflow, UnknownModel
from runtime.serving.exchange import Exchange
from runtime.serving.generations import Generation
from runtime.serving.manager import Grant
from runtime.serving.usage import usage_of

# nginx's code for a client that left before any answer.
_HUNG_UP = 499
_POLLED_ROUTES = (
    *("/health", "/ping", "/metrics", "/props", "/favicon.ico", "/api/ps", "/api/version"),
    *("/api/v1/model", "/api/extra/version", "/api/extra/perf", "/api/extra/generate/check"),
    *("/api/extra/data/list", "/api/extra/conversations/list"),
    "/api/extra/multiplayer/status",
)


class RequestRecord:
    def __init__(self, scope: Mapping[str, Any]) -> None:
        self._client = client_name(scope["client"][0]) if scope.get("client") else ""
        self._method, self._route = scope["method"], scope["path"]
        self._arrived_at = time.monotonic()
        self._grants: list[Grant] = []
        self.model = ""
        self.status = _HUNG_UP
        self.error: Exception | None = None

    def leased(self, grant: Grant) -> None:
        self._grants.append(grant)
        self.model = grant.name

    def end(self, log: Log) -> None:
        """A client that hangs up is gone before the engine has told what it did for it."""
        exchanges = [each for grant in self._grants for each in grant.lease.exchanges]
        if unfinished := next((each for each in exchanges if not each.last_event.done()), None):
            unfinished.last_event.add_done_callback(lambda _: self.end(log))
        else:
            log(self._entry(exchanges))

    def _entry(self, exchanges: list[Exchange]) -> Entry:
        ends = [each.last_event.result() for each in exchanges]
        # A stream that fails has sent its 200 already.
        failures = (EngineError(x.cause, x.remedy) for x in ends if isinstance(x, Failed))
        error = self.error or next(failures, None)
        replies = [each for each in exchanges if isinstance(each, Generation)]
        finished = [each for each in ends if isinstance(each, Finished) and replies]
        inputs = [each.tokens for each in ends if isinstance(each, Embedded | Reranked)]
        waits_s = [x.first_token_at - self._arrived_at for x in replies if x.first_token_at]
        return Entry(
            _event_of(error),
            _without_clients_text(error) if error else "",
            self._client,
            self._method,
            self._route,
            self.status,
            self.model,
            duration_s=time.monotonic() - self._arrived_at,
            input_tokens=sum(inputs) if inputs else None,
            usage=usage_of(finished, min(waits_s, default=None)) if finished else None,
            prompt=replies[0].prompt if replies else None,
            replies=tuple(each.text for each in replies) or None,
            is_routine=self._method in ("OPTIONS", "HEAD")
            or self._route in _POLLED_ROUTES
            or self._route.startswith("/web/"),
        )


def record_of(scope: Mapping[str, Any]) -> RequestRecord:
    record: RequestRecord = scope["state"]["record"]
    return record


def client_name(address: str) -> str:
    """A socket for both families shows an IPv4 client with this prefix."""
    return address.removeprefix("::ffff:")


def _event_of(error: Exception | None) -> Event:
    if not error:
        return "request"
    if not isinstance(error, PannierError) or isinstance(error, EngineError):
        return "failure"
    return "failure" if status_of(error) == 500 else "refusal"


def _without_clients_text(error: Exception) -> str:
    if not isinstance(error, PannierError):
        return f"Pannier hit an internal error ({type(error).__name__}). Please report it."
    is_harmless = isinstance(error, BrokenModel | ContextOverflow | UnknownModel)
    if isinstance(error, BadRequest) and not is_harmless:
        # Its problem may quote the request, and so may the inner parts of its field.
        return f"The field {error.field.partition('.')[0]} is at fault. The client was told why."
    return str(error)
