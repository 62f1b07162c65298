"""An engine's life: load, then turn requests into jobs and run them."""

import os
import queue
import threading
import time
import traceback

from runtime.channel import ParentChannel
from runtime.engine.embedding import EmbeddingJob, Embeddings
from runtime.engine.images import ImageTokenizer
from runtime.engine.job import Job
from runtime.engine.loading import Models, answer_questions, load
from runtime.engine.outbox import Outbox
from runtime.engine.prompt import with_bos
from runtime.engine.scheduler import Scheduler
from runtime.errors import BadRequest, EngineError
from runtime.native.model import NativeRefusal
from runtime.protocol import (
    Accepted,
    Cancel,
    Detokenize,
    Embed,
    Generate,
    GenerationRequest,
    LoadFailed,
    LoadSpec,
    Received,
    Rejected,
    Retire,
    Snapshot,
    Tokenize,
    Tokens,
)

Inbox = queue.SimpleQueue[Job | EmbeddingJob | Generate | Cancel | Retire]


def run_engine(channel: ParentChannel) -> None:
    try:
        spec = answer_questions(channel)
        models = load(channel, spec)
    except NativeRefusal:
        raise SystemExit(1) from None
    except EngineError as error:
        channel.send(LoadFailed(error.cause, error.remedy))
        raise SystemExit(1) from None
    inbox: Inbox = queue.SimpleQueue()
    # A dead intake thread would leave every client waiting; a dead engine is restarted.
    threading.excepthook = _exit_with_traceback
    threading.Thread(target=_prepare_jobs, args=(channel, models, spec, inbox), daemon=True).start()
    _work(channel, models, spec, inbox)


def _work(channel: ParentChannel, models: Models, spec: LoadSpec, inbox: Inbox) -> None:
    projector = models.sight.projector if models.sight else None
    scheduler = Scheduler(
        models.context,
        spec,
        models.vocabulary.size,
        Outbox(channel.send),
        projector,
        models.drafter,
    )
    embeddings = Embeddings(models.embedder, channel.send) if models.embedder else None
    replies_turn_ends_at = 0.0
    while True:
        while not inbox.empty() or (scheduler.idle and (not embeddings or embeddings.idle)):
            try:
                message = inbox.get(timeout=scheduler.cache_writer.wait_s)
            except queue.Empty:
                scheduler.cache_writer.work(is_awaited=lambda: not inbox.empty())
                continue
            match message:
                case Retire():
                    scheduler.cache_writer.finish()
                    os._exit(0)
                case Cancel(request_id):
                    scheduler.cancel(request_id)
                    if embeddings:
                        embeddings.cancel(request_id)
                case Generate(request_id, Snapshot() as order):
                    channel.send([scheduler.snapshot(request_id, order)])
                case EmbeddingJob() as texts if embeddings:
                    embeddings.add(texts)
                case Job() as job:
                    scheduler.add(job)
        now = time.monotonic()
        if embeddings and not embeddings.idle and (scheduler.idle or now > replies_turn_ends_at):
            embeddings.step()
            # Each gets half of the time.
            replies_turn_ends_at = 2 * time.monotonic() - now
        if not scheduler.idle:
            scheduler.step()


def _prepare_jobs(channel: ParentChannel, models: Models, spec: LoadSpec, inbox: Inbox) -> None:
    """Tokenises and parses grammars here, so that running streams do not wait for either."""
    while True:
        match channel.receive():
            case Generate(request_id) as order:
                channel.send(Received(request_id))
                try:
                    _prepare(order, channel, models, spec, inbox)
                except BadRequest as error:
                    channel.send([Rejected(request_id, error.field, error.problem)])
            case Cancel() | Retire() as message:
                inbox.put(message)


def _prepare(
    order: Generate, channel: ParentChannel, models: Models, spec: LoadSpec, inbox: Inbox
) -> None:
    request_id, vocabulary = order.request_id, models.vocabulary
    match order.request:
        case GenerationRequest() as request:
            job = Job(request_id, request, vocabulary, spec.context_tokens, models.sight)
            channel.send([Accepted(request_id, len(job.tokens))])
            inbox.put(job)
        case Tokenize(text, wants_bos, images):
            tokens = ImageTokenizer(vocabulary, images, models.sight).tokenize(text)
            tokens = with_bos(tokens, vocabulary) if wants_bos else tokens
            channel.send([Tokens(request_id, tokens, "")])
        case Detokenize(ids, render_special):
            if not all(0 <= token < vocabulary.size for token in ids):
                raise BadRequest("ids", f"must each be from 0 to {vocabulary.size - 1}.")
            pieces = (vocabulary.piece(token, render_special) for token in ids)
            channel.send([Tokens(request_id, [], b"".join(pieces).decode(errors="replace"))])
        case Embed() as request:
            assert models.embedder
            inbox.put(EmbeddingJob(request_id, request, models.embedder))
        case Snapshot():
            inbox.put(order)


def _exit_with_traceback(failure: threading.ExceptHookArgs) -> None:
    traceback.print_exception(failure.exc_value)
    os._exit(1)
