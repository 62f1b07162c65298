"""Counts for Prometheus, in its text format. They tell nothing of any text."""

from fastapi import APIRouter, Response

from runtime.api.dependencies import SettledCore
from runtime.api.description import about

_MEDIA_TYPE = "text/plain; version=0.0.4"
# By the field of Finished that each sums.
_COUNTERS = {
    "prompt_tokens": ("prompt_tokens_total", "Tokens in prompts, cached ones too."),
    "cached_tokens": ("cached_tokens_total", "Tokens in prompts that were not read again."),
    "reply_tokens": ("reply_tokens_total", "Tokens in replies."),
    "drafted_tokens": ("drafted_tokens_total", "Draft tokens that were verified."),
    "accepted_drafts": ("accepted_drafts_total", "Draft tokens that were accepted."),
    "prompt_s": ("prompt_seconds_total", "Time that requests spent on their prompts."),
    "reply_s": ("reply_seconds_total", "Time that requests spent on their replies."),
}

router = APIRouter()


@router.get("/metrics", **about("Counts since the server started", stream="text/plain"))
async def metrics(core: SettledCore) -> Response:
    generations = core.generations
    rows = [
        *((*each, generations.totals[field]) for field, each in _COUNTERS.items()),
        ("requests_total", "Replies that have ended.", generations.count),
        ("requests_open", "Replies being written or waiting.", len(generations.open)),
    ]
    text = "".join(
        f"# HELP pannier_{name} {meaning}\n"
        f"# TYPE pannier_{name} {'counter' if name.endswith('_total') else 'gauge'}\n"
        f"pannier_{name} {value}\n"
        for name, meaning, value in rows
    )
    return Response(text, media_type=_MEDIA_TYPE)
