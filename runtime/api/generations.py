"""The requests in flight: the queue's limit, their events, and finding them again by key."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import TypeVar

from runtime.api.errors import Refusal
from runtime.errors import EngineError
from runtime.host.engine_host import EngineHost, raise_if_failed
from runtime.protocol import (
    Accepted,
    Finished,
    GenerationRequest,
    Request,
    RequestEvent,
    Text,
    TokenLogprob,
)

# For a client that asks after its reply once it is over.
_KEPT_REPLIES = 16
# Clients count the tokens of many messages at once, even where no reply may wait.
_SPARE_QUESTIONS = 64

_SUMMED = (
    *("prompt_tokens", "cached_tokens", "reply_tokens", "drafted_tokens", "accepted_drafts"),
    *("prompt_s", "reply_s"),
)

AnswerT = TypeVar("AnswerT")


@dataclass(frozen=True)
class Caller:
    address: str
    # None for a reply that nobody can ask after.
    genkey: str | None
    # While its request waited for the model.
    has_aborted: bool = field(default=False, compare=False)


class _Exchange:
    """One request's events, carried over from the host's threads."""

    def __init__(self, host: EngineHost, request: Request) -> None:
        self._host = host
        self._batches: asyncio.Queue[list[RequestEvent]] = asyncio.Queue()
        loop = asyncio.get_running_loop()

        def deliver(events: list[RequestEvent]) -> None:
            loop.call_soon_threadsafe(self._arrived, events)

        self._request_id = host.submit(request, deliver)

    def cancel(self) -> None:
        self._host.cancel(self._request_id)

    async def next_events(self) -> list[RequestEvent]:
        return await self._batches.get()

    def _arrived(self, events: list[RequestEvent]) -> None:
        self._batches.put_nowait(events)


class Generation(_Exchange):
    def __init__(self, host: EngineHost, request: GenerationRequest, caller: Caller) -> None:
        self.caller = caller
        self.grammar = request.sampling.grammar
        self.has_logprobs = request.alternatives is not None
        # All that has arrived, whether or not the client has read it.
        self.so_far: list[Text] = []
        self.outcome: Finished | None = None
        self.prompt_tokens = 0
        self._is_read = False
        super().__init__(host, request)

    @property
    def finished(self) -> Finished:
        """Known once `texts` has ended."""
        assert self.outcome
        return self.outcome

    @property
    def text(self) -> str:
        return "".join(event.text for event in self.so_far)

    @property
    def logprobs(self) -> list[TokenLogprob]:
        return [event.token_logprob for event in self.so_far if event.token_logprob]

    async def accepted(self) -> None:
        """Lets a stream learn of a bad request while it can still send a 4xx."""
        self._take(events := await self.next_events())
        self.prompt_tokens = events[0].prompt_tokens if isinstance(events[0], Accepted) else 0

    async def texts(self) -> AsyncIterator[list[Text]]:
        """The reply's tokens, grouped as they arrived, so that a group can be one write."""
        while not self._is_read:
            events = await self.next_events()
            if texts := [event for event in events if isinstance(event, Text)]:
                yield texts
            self._take(events)

    async def whole_text(self) -> str:
        async for _ in self.texts():
            pass
        return self.text

    def _arrived(self, events: list[RequestEvent]) -> None:
        self.so_far += [event for event in events if isinstance(event, Text)]
        if isinstance(events[-1], Finished):
            self.outcome = events[-1]
        super()._arrived(events)

    def _take(self, events: list[RequestEvent]) -> None:
        raise_if_failed(events[-1])
        self._is_read = isinstance(events[-1], Finished)


class Generations:
    def __init__(self, host: EngineHost, max_waiting: int) -> None:
        self.host = host
        self._max_waiting = max_waiting
        # The oldest first.
        self.open: list[Generation] = []
        self._asking = 0
        self._past: deque[Generation] = deque(maxlen=_KEPT_REPLIES)
        self.last: Finished | None = None
        self.count = 0
        # Over all finished replies, by the name of a field of Finished.
        self.totals: defaultdict[str, float] = defaultdict(int)
        self.started_at = self.active_at = time.monotonic()

    async def start(self, request: GenerationRequest, caller: Caller) -> Generation:
        """The generation lasts no longer than the task that serves its client."""
        self._require_room(len(self.open))
        generation = Generation(self.host, request, caller)
        self.open.append(generation)
        task = asyncio.current_task()
        assert task
        task.add_done_callback(lambda _: self._close(generation))
        await generation.accepted()
        if caller.has_aborted:
            generation.cancel()
        return generation

    async def ask(self, request: Request, answer_type: type[AnswerT]) -> AnswerT:
        """These have a queue of their own, and are answered while replies are being written."""
        self._require_room(self._asking - _SPARE_QUESTIONS)
        exchange = _Exchange(self.host, request)
        self._asking += 1
        try:
            (answer,) = await exchange.next_events()
        finally:
            self._asking -= 1
            exchange.cancel()
        raise_if_failed(answer)
        if not isinstance(answer, answer_type):
            raise EngineError("The engine is restarting.", "Try again.")
        return answer

    def abort(self, caller: Caller) -> bool:
        if caller.genkey:
            chosen = [each for each in self.open if each.caller.genkey == caller.genkey]
        else:
            # Without a key, stop a reply only if there is no doubt whose it is.
            chosen = [each for each in self.open if each.caller.address == caller.address]
            chosen = chosen if len(chosen) == 1 else []
        for generation in chosen:
            generation.cancel()
        return bool(chosen)

    def find(self, caller: Caller) -> Generation | None:
        """Keys are easy to guess, so the address must match as well."""
        running = [each for each in self.open if each.caller == caller]
        if len(running) > 1 and not caller.genkey:
            return None
        return next((x for x in reversed([*self._past, *running]) if x.caller == caller), None)

    def grammar_tokens(self, address: str, grammar: str) -> tuple[int, ...]:
        """Where this caller's last reply left off, if that had the same grammar."""
        last = next((x for x in reversed(self._past) if x.caller.address == address), None)
        return (
            last.outcome.grammar_tokens if last and last.outcome and last.grammar == grammar else ()
        )

    def _require_room(self, taken: int) -> None:
        if taken >= self.host.loaded.result().sequences + self._max_waiting:
            raise Refusal(503, "The server is busy.", "Try again shortly, or raise --multiuser.")

    def _close(self, generation: Generation) -> None:
        self.open.remove(generation)
        generation.cancel()
        self._past.append(generation)
        self.last, self.active_at = generation.outcome or self.last, time.monotonic()
        self.count += 1
        for name in _SUMMED if generation.outcome else ():
            self.totals[name] += getattr(generation.outcome, name)
