"""Keeps an engine running, and carries requests to it and events back."""

import contextlib
import itertools
import queue
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Protocol

from runtime.errors import BadRequest, EngineError, PannierError
from runtime.host.child import ChildProcess
from runtime.host.link import EngineDied, EngineLink
from runtime.host.stall_watch import StallWatch
from runtime.host.stalls import DEFAULT_TIMEOUT_S, Stall
from runtime.interrupts import get_interruptibly
from runtime.protocol import (
    Cancel,
    Embedded,
    Failed,
    Finished,
    FinishReason,
    Generate,
    GenerationRequest,
    LastEvent,
    Loaded,
    LoadProgress,
    LoadSpec,
    ModelInfo,
    Received,
    Rejected,
    Request,
    RequestEvent,
    Reranked,
    Retire,
    Segment,
    ShareCpu,
    Sound,
    Spoken,
    Text,
    Transcribed,
)
from runtime.roles import Role

# In a row. An engine that has taken a request, or has run for long, ends the row.
MAX_RESTARTS = 3
_STABLE_AFTER_S = 60
# For writing long conversations to disk. Someone is waiting for us to stop.
_SAVING_S = 2

Deliver = Callable[[list[RequestEvent]], None]


class Loader(Protocol):
    """The launcher's part: what to load, and what to make of a failure."""

    @property
    def title(self) -> str: ...
    @property
    def role(self) -> Role: ...
    @property
    def environment(self) -> Mapping[str, str]: ...
    def choose(self, engine: EngineLink) -> LoadSpec: ...
    def accept(self, report: Loaded) -> bool:
        """False if the load has overfilled a GPU, and the next choice will need less."""

    def has_answered(self) -> None:
        """The model has computed a whole answer, which takes more memory than its load."""

    def explain(self, death: EngineDied, loading: bool) -> EngineError: ...
    def step_down(self, death: EngineDied, loading: bool) -> bool:
        """Whether memory ran out, and the next choice will need less."""


class HostObserver(Protocol):
    def load_progress(self, fraction: float) -> None: ...
    def loading_ended(self) -> None: ...
    def engine_restarting(self, title: str, error: EngineError) -> None: ...
    def reply_finished(
        self, request: GenerationRequest, reply: str, finished: Finished
    ) -> None: ...
    def engine_log(self, line: str) -> None: ...


@dataclass
class _OpenRequest:
    request: Request
    deliver: Deliver
    texts: list[str] = field(default_factory=list)
    received: bool = False
    has_begun: bool = False
    cancelled: bool = False


def raise_if_failed(event: RequestEvent) -> None:
    match event:
        case Rejected(_, name, problem):
            raise BadRequest(name, problem)
        case Failed(_, cause, remedy):
            raise EngineError(cause, remedy)


def _shows_health(event: RequestEvent) -> bool:
    """Whether the model has computed a whole answer."""
    if isinstance(event, Finished):
        return event.reason is not FinishReason.CANCELLED
    return isinstance(event, Embedded | Reranked | Transcribed | Spoken)


class EngineHost:
    """Thread-safe. Observer and `deliver` callbacks come from the host's own threads."""

    def __init__(
        self, loader: Loader, observer: HostObserver, stall_timeout_s: float = DEFAULT_TIMEOUT_S
    ) -> None:
        self._loader = loader
        self._stall_timeout_s = stall_timeout_s
        self._watch: StallWatch | None = None
        self._observer = observer
        self._loaded_at: float | None = None
        self.spec: LoadSpec | None = None
        self.restart_count = 0
        self._restarts_in_a_row = 0
        self._heard_at = time.monotonic()
        self._busy_engines = 1
        self._request_ids = itertools.count(1)
        self._lock = threading.RLock()
        self._requests: dict[int, _OpenRequest] = {}
        self._child: ChildProcess | None = None
        self._end: Exception | None = None
        self.ready = False
        # Of the latest load, since a recovery may change the context.
        self.model: ModelInfo | None = None
        # The first load, or the error that prevented it.
        self.loaded: Future[ModelInfo] = Future()
        # Why the host is over for good.
        self.ended: Future[Exception] = Future()
        # A client that stops waiting must not cancel these for everyone.
        self.loaded.set_running_or_notify_cancel()
        self.ended.set_running_or_notify_cancel()

    def __enter__(self) -> "EngineHost":
        return self.start()

    def start(self) -> "EngineHost":
        threading.Thread(target=self._supervise, daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self, reason: EngineError | None = None) -> None:
        """Returns when the process is gone, which can take seconds."""
        self._end_with(reason or EngineError("Pannier is shutting down.", "Start it again."))
        self.ended.result()

    def share_cpu(self, busy_engines: int) -> None:
        with self._lock:
            if busy_engines != self._busy_engines and self.ready and self._child:
                self._child.send(ShareCpu(busy_engines))
            self._busy_engines = busy_engines

    @property
    def pid(self) -> int | None:
        return self._child.pid if self._child else None

    @property
    def open_requests(self) -> int:
        return len(self._requests)

    @property
    def silent_s(self) -> float:
        """For how long the engine has sent nothing although it has work."""
        return time.monotonic() - self._heard_at if self._requests or not self.ready else 0.0

    @property
    def seems_stalled(self) -> bool:
        """It is restarted unless that passes."""
        return bool(self._watch and self._watch.is_suspect)

    def wait_until_loaded(self) -> ModelInfo:
        # In slices, because Windows does not interrupt an endless wait for Ctrl-C.
        while not wait([self.loaded], timeout=0.2).done:
            pass
        return self.loaded.result()

    def submit(self, request: Request, deliver: Deliver) -> int:
        """A request that comes while no engine is ready waits for the next one."""
        with self._lock:
            request_id = next(self._request_ids)
            if not self._requests:
                self._heard_at = time.monotonic()
            self._requests[request_id] = _OpenRequest(request, deliver)
            if self._end:
                self._fail([request_id], self._end)
            elif self.ready and self._child:
                self._child.send(Generate(request_id, request))
        return request_id

    def cancel(self, request_id: int) -> None:
        with self._lock:
            if request_id not in self._requests:
                return
            self._requests[request_id].cancelled = True
            if self.ready and self._child:
                self._child.send(Cancel(request_id))
            else:
                self._route([Finished(request_id, FinishReason.CANCELLED)])

    def generate(self, request: Request) -> Iterator[RequestEvent]:
        """For callers without an event loop. Closing the iterator cancels the request."""
        batches: queue.SimpleQueue[list[RequestEvent]] = queue.SimpleQueue()
        request_id = self.submit(request, batches.put)
        try:
            while True:
                for event in get_interruptibly(batches):
                    yield event
                    if isinstance(event, LastEvent):
                        return
        finally:
            self.cancel(request_id)

    def _supervise(self) -> None:
        try:
            while not self._end:
                try:
                    self._run_one_engine()
                except EngineDied as death:
                    if not self._end:
                        self._after_death(death)
        except Exception as error:
            self._end_with(error)

    def _run_one_engine(self) -> None:
        self._loaded_at = None
        with self._lock:
            if self._end:
                return
            loader = self._loader
            engine = EngineLink(self._observer.engine_log, loader.environment, loader.role)
            self._child = engine.child
        self.spec = self._loader.choose(engine)
        engine.child.send(self.spec)
        on_stall = partial(self._end_stalled, engine)
        with StallWatch(
            engine.child, self.spec, self._stall_timeout_s, self._oldest_request_id, on_stall
        ) as self._watch:
            self._listen(engine, self._watch)

    def _listen(self, engine: EngineLink, watch: StallWatch) -> None:
        for message in watch.without_heartbeats(engine.messages()):
            self._heard_at = time.monotonic()
            match message:
                case list(events):
                    # First, since the answer may be all that the program is waiting for.
                    if any(map(_shows_health, events)):
                        self._loader.has_answered()
                    self._route(events)
                case Received(request_id):
                    with self._lock, contextlib.suppress(KeyError):
                        self._requests[request_id].received = True
                case LoadProgress(fraction):
                    self._observer.load_progress(fraction)
                case Loaded():
                    self._loaded_at = time.monotonic()
                    self._observer.loading_ended()
                    if not self._loader.accept(message):
                        engine.child.kill()
                        return
                    self._open_for_requests(engine.child, message.info)

    def _oldest_request_id(self) -> int | None:
        with self._lock:
            return next(iter(self._requests), None)

    def _end_stalled(self, engine: EngineLink, stall: Stall) -> None:
        engine.kill_for(stall)
        engine.child.wait_for_exit(self._stall_timeout_s)
        if engine.child.alive:
            # It keeps its pipe open, and its memory too, so no other engine would fit.
            cause = "The engine has stalled inside a driver, and the system cannot end it."
            self._end_with(EngineError(cause, "Restart the machine."))

    def _after_death(self, death: EngineDied) -> None:
        """Raises unless another engine should be started."""
        self.ready = False
        self._observer.loading_ended()
        error = self._loader.explain(death, loading=not self._loaded_at)
        needs_less_next = self._loader.step_down(death, loading=not self._loaded_at)
        if needs_less_next and not self._loaded_at:
            return
        if not self.loaded.done():
            raise error
        with self._lock:
            # Or a client that repeats one fatal request would end the server for everyone.
            died_at_work = any(entry.received for entry in self._requests.values())
        if died_at_work or (
            self._loaded_at and time.monotonic() - self._loaded_at > _STABLE_AFTER_S
        ):
            self._restarts_in_a_row = 0
        if self._restarts_in_a_row == MAX_RESTARTS:
            cause = f"Gave up after {MAX_RESTARTS} restarts in a row. {error.cause}"
            raise EngineError(cause, error.remedy, error.flags)
        self._restarts_in_a_row += 1
        self.restart_count += 1
        with self._lock:
            for entry in self._requests.values():
                # It only lacked memory, and its client has seen nothing of the reply.
                if needs_less_next and not entry.has_begun:
                    entry.received = False
            started = [key for key, entry in self._requests.items() if entry.received]
            self._fail(started, EngineError(error.cause, "Try again."))
        self._observer.engine_restarting(self._loader.title, error)

    def _open_for_requests(self, child: ChildProcess, info: ModelInfo) -> None:
        with self._lock:
            if self._end:
                return
            self.model, self.ready = info, True
            child.send(ShareCpu(self._busy_engines))
            for request_id, entry in list(self._requests.items()):
                child.send(Generate(request_id, entry.request))
                if entry.cancelled:
                    child.send(Cancel(request_id))
            if not self.loaded.done():
                self.loaded.set_result(info)

    def _route(self, events: list[RequestEvent]) -> None:
        by_request: dict[int, list[RequestEvent]] = {}
        for event in events:
            by_request.setdefault(event.request_id, []).append(event)
        with self._lock:
            for request_id, own_events in by_request.items():
                if not (entry := self._requests.get(request_id)):
                    continue
                entry.texts += [event.text for event in own_events if isinstance(event, Text)]
                entry.has_begun |= any(isinstance(x, Text | Segment | Sound) for x in own_events)
                last = own_events[-1]
                if isinstance(last, LastEvent):
                    del self._requests[request_id]
                if isinstance(last, Finished) and isinstance(entry.request, GenerationRequest):
                    self._observer.reply_finished(entry.request, "".join(entry.texts), last)
                if _shows_health(last):
                    self._restarts_in_a_row = 0
                entry.deliver(own_events)

    def _fail(self, request_ids: list[int], error: Exception) -> None:
        if not isinstance(error, PannierError):
            error = EngineError("Pannier has stopped.", "See its log.")
        self._route([Failed(request_id, error.cause, error.remedy) for request_id in request_ids])

    def _end_with(self, error: Exception) -> None:
        with self._lock:
            if self._end:
                return
            may_save = self.ready and self.spec and self.spec.saved_disk_bytes
            self._end, self.ready = error, False
            self._fail(list(self._requests), error)
        # Without the lock, which an event loop takes to submit or cancel a request.
        try:
            if self._child and may_save:
                self._child.send(Retire())
                self._child.wait_for_exit(_SAVING_S)
        finally:
            if self._child:
                self._child.kill()
            if not self.loaded.done():
                self.loaded.set_exception(error)
            self.ended.set_result(error)
