"""An engine's life: load, then turn requests into jobs and run them."""

import os
import queue
import threading
import traceback

from runtime.channel import ParentChannel
from runtime.engine.job import Job
from runtime.engine.loading import answer_questions, load
from runtime.engine.outbox import Outbox
from runtime.engine.prompt import with_bos
from runtime.engine.scheduler import Scheduler
from runtime.errors import BadRequest, EngineError
from runtime.native.model import NativeRefusal
from runtime.native.vocabulary import Vocabulary
from runtime.protocol import (
    Accepted,
    Cancel,
    Detokenize,
    Generate,
    GenerationRequest,
    LoadFailed,
    LoadSpec,
    Received,
    Rejected,
    RequestEvent,
    Tokenize,
    Tokens,
)

Inbox = queue.SimpleQueue[Job | Cancel]


def run_engine(channel: ParentChannel) -> None:
    try:
        spec = answer_questions(channel)
        model, context = load(channel, spec)
    except NativeRefusal:
        raise SystemExit(1) from None
    except EngineError as error:
        channel.send(LoadFailed(error.cause, error.remedy))
        raise SystemExit(1) from None
    vocabulary = model.vocabulary
    inbox: Inbox = queue.SimpleQueue()
    # A dead intake thread would leave every client waiting; a dead engine is restarted.
    threading.excepthook = _exit_with_traceback
    threading.Thread(
        target=_prepare_jobs, args=(channel, vocabulary, spec, inbox), daemon=True
    ).start()
    _generate(Scheduler(context, spec, vocabulary.size, Outbox(channel.send)), inbox)


def _generate(scheduler: Scheduler, inbox: Inbox) -> None:
    while True:
        while scheduler.idle or not inbox.empty():
            match inbox.get():
                case Cancel(request_id):
                    scheduler.cancel(request_id)
                case job:
                    scheduler.add(job)
        scheduler.step()


def _prepare_jobs(
    channel: ParentChannel, vocabulary: Vocabulary, spec: LoadSpec, inbox: Inbox
) -> None:
    """Tokenises and parses grammars here, so that running streams do not wait for either."""
    while True:
        match channel.receive():
            case Generate(request_id, Tokenize() | Detokenize() as request):
                channel.send(Received(request_id))
                channel.send([_translate(request_id, request, vocabulary)])
            case Generate(request_id, GenerationRequest() as request):
                channel.send(Received(request_id))
                try:
                    job = Job(request_id, request, vocabulary, spec.context_tokens)
                except BadRequest as error:
                    channel.send([Rejected(request_id, error.field, error.problem)])
                else:
                    channel.send([Accepted(request_id, len(job.tokens))])
                    inbox.put(job)
            case Cancel() as cancel:
                inbox.put(cancel)


def _translate(
    request_id: int, request: Tokenize | Detokenize, vocabulary: Vocabulary
) -> RequestEvent:
    if isinstance(request, Tokenize):
        tokens = vocabulary.tokenize(request.text)
        return Tokens(request_id, with_bos(tokens, vocabulary) if request.with_bos else tokens, "")
    if not all(0 <= token < vocabulary.size for token in request.tokens):
        return Rejected(request_id, "ids", f"must each be from 0 to {vocabulary.size - 1}.")
    pieces = (vocabulary.piece(token, request.render_special) for token in request.tokens)
    return Tokens(request_id, [], b"".join(pieces).decode(errors="replace"))


def _exit_with_traceback(failure: threading.ExceptHookArgs) -> None:
    traceback.print_exception(failure.exc_value)
    os._exit(1)
