"""Counts for Prometheus. They tell nothing of any text, and wait for no load."""

import contextlib
from collections.abc import Callable, Iterator

import psutil
from fastapi import APIRouter, Request, Response

from runtime.api.common.exposition import MEDIA_TYPE, Family
from runtime.api.dependencies import core_of, has_password
from runtime.api.description import about
from runtime.serving.config import PROTECTED_NAME
from runtime.serving.core import ServingCore

# By their keys in ModelTotals.sums.
_COUNTERS = {
    "prompt_tokens": ("prompt_tokens_total", "Tokens in prompts, cached ones too."),
    "cached_tokens": ("cached_tokens_total", "Tokens in prompts that were not read again."),
    "reply_tokens": ("reply_tokens_total", "Tokens in replies."),
    "drafted_tokens": ("drafted_tokens_total", "Draft tokens that were verified."),
    "accepted_drafts": ("accepted_drafts_total", "Draft tokens that were accepted."),
    "prompt_s": ("prompt_seconds_total", "Time that requests spent on their prompts."),
    "reply_s": ("reply_seconds_total", "Time that requests spent on their replies."),
    "choices": ("requests_total", "Replies that have ended."),
    "input_requests": ("input_requests_total", "Requests for embeddings or reranking."),
    "input_tokens": ("input_tokens_total", "Tokens that were embedded or reranked."),
}

Label = Callable[[str], str]

router = APIRouter()


@router.get("/metrics", **about("Counts since the server started", None, None, "text/plain"))
async def metrics(request: Request) -> Response:
    core, shows_names = core_of(request), has_password(request)

    def label(model: str) -> str:
        name = core.metrics.label_of(model)
        return name if shows_names else PROTECTED_NAME

    # rate() misses the first rise of a series that was never seen at zero.
    for config in (*core.models.current.residents, *(x.config for x in core.models.pool.loaded)):
        label(config.name)
    families = [*_of_engines(core, label), *_of_requests(core, label), *_of_the_server(request)]
    text = "".join(map(str, families))
    return Response(text.encode(errors="replace"), media_type=MEDIA_TYPE)


def _of_requests(core: ServingCore, label: Label) -> Iterator[Family]:
    models = core.metrics.models
    for field, (name, meaning) in _COUNTERS.items():
        counter = Family(f"pannier_{name}", "counter", meaning)
        for model, totals in models.items():
            counter.add(totals.sums[field], model=label(model))
        yield counter
    first_token = Family(
        "pannier_time_to_first_token_seconds", "histogram", "From a request's arrival."
    )
    speed = Family("pannier_reply_tokens_per_second", "histogram", "After the first token.")
    for model, totals in models.items():
        first_token.add_histogram(totals.first_token_s, model=label(model))
        speed.add_histogram(totals.tokens_per_s, model=label(model))
    errors = Family("pannier_errors_total", "counter", "Requests that were refused, or failed.")
    for (model, event, status), count in core.metrics.errors.items():
        errors.add(count, model=model and label(model), kind=event, status=str(status))
    yield from (first_token, speed, errors)


def _of_engines(core: ServingCore, label: Label) -> Iterator[Family]:
    pool = core.models.pool
    loaded = Family("pannier_model_loaded", "gauge", "Engines that have the model loaded.")
    replies = Family("pannier_requests_open", "gauge", "Replies being written or waiting.")
    restarts = Family("pannier_engine_restarts_total", "counter", "Engines that were replaced.")
    planned = Family("pannier_planned_memory_bytes", "gauge", "What a model's plan takes.")
    used = Family("pannier_engine_resident_memory_bytes", "gauge", "An engine's RAM in use.")
    for model, count in pool.restart_counts().items():
        restarts.add(count, model=label(model))
    for generation in core.generations.open:
        replies.add(1, model=label(generation.resident.config.name))
    for resident in pool.loaded:
        model, footprint = (
            label(resident.config.name),
            core.models.source.footprint(resident.config),
        )
        loaded.add(1, model=model)
        planned.add(footprint.ram_bytes, model=model, memory="ram")
        planned.add(footprint.vram_bytes, model=model, memory="vram")
        if resident.host and (pid := resident.host.pid):
            with contextlib.suppress(psutil.Error, OSError):
                used.add(_resident_bytes(pid), model=model)
    for model in core.metrics.models:
        for family in (loaded, replies, restarts):
            family.add(0, model=label(model))
    yield from (loaded, replies, restarts, planned, used)


def _of_the_server(request: Request) -> Iterator[Family]:
    memory = Family("process_resident_memory_bytes", "gauge", "The server's own RAM in use.")
    with contextlib.suppress(psutil.Error, OSError):
        memory.add(psutil.Process().memory_info().rss)
    connections = Family("pannier_connections_open", "gauge", "Clients' connections.")
    connections.add(len(request.app.state.connections))
    yield from (memory, connections)


def _resident_bytes(pid: int) -> int:
    engine = psutil.Process(pid)
    # On Windows, a virtual environment's python.exe only starts the real one.
    children = engine.children() if psutil.WINDOWS else []
    return sum(process.memory_info().rss for process in (engine, *children))
