"""Embeds texts a batch at a time, so that replies can be written in between."""

from array import array
from collections import deque
from collections.abc import Callable

import numpy as np

from runtime.errors import BadRequest
from runtime.native.batch import Chunk
from runtime.native.embedder import Embedder
from runtime.protocol import Embed, Embedded, Failed, Finished, FinishReason, RequestEvent

# Texts in one batch attend over each other's cells in vain, so more would be slower.
_PACKED_TOKENS = 512
# Several times what ordinary text needs. The rest would be tokenised only to be cut.
_CHARACTERS_PER_TOKEN = 32


class EmbeddingJob:
    def __init__(self, request_id: int, request: Embed, embedder: Embedder) -> None:
        self.request_id = request_id
        self.texts = deque(_tokens(text, request.truncate, embedder) for text in request.texts)
        self.tokens = sum(map(len, self.texts))
        self.vectors: list[array[float]] = []


def _tokens(text: str, truncate: bool, embedder: Embedder) -> "array[int]":
    limit, vocabulary = embedder.spec.context_tokens, embedder.vocabulary
    head = text[: limit * _CHARACTERS_PER_TOKEN]
    tokens = vocabulary.tokenize(head, framed=True)
    if not truncate and (len(tokens) > limit or head != text):
        raise BadRequest("input", f"holds a text of over {limit} tokens, and truncate is false.")
    if len(tokens) > limit:
        # The closing token stays, since the model may read the whole text's vector off it.
        closing = tokens[-1:] if vocabulary.tokenize("", framed=True)[-1:] == tokens[-1:] else []
        tokens = tokens[: limit - len(closing)] + closing
    return array("i", tokens or [vocabulary.eos or 0])


class Embeddings:
    def __init__(self, embedder: Embedder, send: Callable[[list[RequestEvent]], None]) -> None:
        self._embedder = embedder
        self._send = send
        self._jobs: deque[EmbeddingJob] = deque()
        # Of the first job's first text, where that is longer than a batch.
        self._read_tokens = 0

    @property
    def idle(self) -> bool:
        return not self._jobs

    def add(self, job: EmbeddingJob) -> None:
        self._jobs.append(job)

    def cancel(self, request_id: int) -> None:
        if job := next((x for x in self._jobs if x.request_id == request_id), None):
            self._end(job, Finished(request_id, FinishReason.CANCELLED))

    def step(self) -> None:
        job = self._jobs[0]
        chunks = self._next_chunks(job)
        vectors = self._embedder.read(chunks)
        self._read_tokens += len(chunks[0].tokens)
        if self._read_tokens < len(job.texts[0]):
            return
        self._read_tokens = 0
        if not np.isfinite(vectors).all():
            cause = "The embeddings model computed values that are not numbers."
            self._end(job, Failed(job.request_id, cause, "Try another quantisation of it."))
            return
        for vector in vectors:
            job.texts.popleft()
            job.vectors.append(array("f", (vector / (np.linalg.norm(vector) or 1)).tobytes()))
        if job.texts:
            # A search must not wait until a whole library has been indexed.
            self._jobs.rotate(-1)
        else:
            self._end(job, Embedded(job.request_id, job.vectors, job.tokens))

    def _next_chunks(self, job: EmbeddingJob) -> list[Chunk]:
        spec, start = self._embedder.spec, self._read_tokens
        chunks = [Chunk(0, start, job.texts[0][start : start + spec.batch_tokens], True)]
        room = min(spec.batch_tokens, _PACKED_TOKENS) - len(job.texts[0])
        for sequence in range(1, min(spec.sequences, len(job.texts))):
            if (room := room - len(job.texts[sequence])) < 0:
                break
            chunks.append(Chunk(sequence, 0, job.texts[sequence], True))
        return chunks

    def _end(self, job: EmbeddingJob, event: RequestEvent) -> None:
        if job is self._jobs[0]:
            self._read_tokens = 0
        self._jobs.remove(job)
        self._send([event])
