"""One request, from its prompt to its last token."""

import time
from array import array
from dataclasses import replace

from runtime.engine.prompt import fit_prompt
from runtime.engine.stops import ReplyText
from runtime.native.candidates import BrokenLogits, Candidates
from runtime.native.context import Logits
from runtime.native.sampler import Sampler
from runtime.native.vocabulary import Vocabulary
from runtime.protocol import (
    Failed,
    Finished,
    FinishReason,
    GenerationRequest,
    RequestEvent,
    Text,
)


class Job:
    def __init__(
        self, request_id: int, request: GenerationRequest, vocabulary: Vocabulary, context: int
    ) -> None:
        self.request_id = request_id
        self.request = request
        self._vocabulary = vocabulary
        prompt = fit_prompt(request, vocabulary, context)
        # The prompt, then the reply so far.
        self.tokens = array("i", prompt.tokens)
        self._prompt_tokens = len(prompt.tokens)
        self._reply_limit = prompt.reply_tokens
        window = min(request.sampling.penalty_window_tokens, context)
        sampling = replace(request.sampling, penalty_window_tokens=window)
        self._sampler = Sampler(vocabulary, sampling, prompt.tokens)
        self._text = ReplyText(request.stops, request.trim_stop)
        # A control token has no text to match, so it is matched by its id.
        self._stop_tokens = {vocabulary.control_token(stop) for stop in request.stops}
        if request.stop_at_end_token:
            self._stop_tokens |= vocabulary.end_tokens
        self.done = False
        self._cached_tokens = 0
        self._started_at: float | None = None
        self._first_token_at: float | None = None

    @property
    def reply_tokens(self) -> int:
        return len(self.tokens) - self._prompt_tokens

    @property
    def tokens_to_come(self) -> int:
        return self._reply_limit - self.reply_tokens

    def start(self, cached_tokens: int) -> None:
        """Only the first start counts: a job starts again after it was parked."""
        if self._started_at is None:
            self._started_at = time.perf_counter()
            self._cached_tokens = cached_tokens

    def advance(self, logits: Logits, candidates: Candidates) -> list[RequestEvent]:
        try:
            token = self._sampler.pick(logits, candidates)
        except BrokenLogits:
            self.done = True
            cause = "The model computed values that are not numbers."
            remedy = "Download the file again; if that does not help, try another quantisation."
            return [Failed(self.request_id, cause, remedy)]
        self._first_token_at = self._first_token_at or time.perf_counter()
        if token is None:
            return self.finish(FinishReason.END_TOKEN)
        self.tokens.append(token)
        if token in self._stop_tokens:
            return self.finish(FinishReason.END_TOKEN)
        piece = self._vocabulary.piece(token, self.request.render_special)
        events = self._text_events(self._text.add(piece))
        if self._text.stopped:
            events += self.finish(FinishReason.STOP_STRING)
        elif not self.tokens_to_come:
            events += self.finish(FinishReason.LENGTH)
        return events

    def finish(self, reason: FinishReason) -> list[RequestEvent]:
        self.done = True
        now = time.perf_counter()
        first_token_at = self._first_token_at or now
        finished = Finished(
            self.request_id,
            reason,
            prompt_tokens=self._prompt_tokens,
            cached_tokens=self._cached_tokens,
            reply_tokens=self.reply_tokens,
            prompt_s=first_token_at - (self._started_at or now),
            reply_s=now - first_token_at,
        )
        return [*self._text_events(self._text.finish()), finished]

    def _text_events(self, text: str) -> list[RequestEvent]:
        return [Text(self.request_id, text)] if text else []
