"""How the last reply went. It tells nothing of any text."""

import time

from fastapi import APIRouter, Request, Response

from runtime.api.dependencies import SettledCore
from runtime.api.description import about
from runtime.api.http.bodies import json_response
from runtime.protocol import Finished, FinishReason

_STOP_REASONS = {FinishReason.LENGTH: 0, FinishReason.END_TOKEN: 1, FinishReason.STOP_STRING: 2}
_NEVER_DONE_HERE = ("hordeexitcounter", "total_img_gens")

router = APIRouter()


@router.get(
    "/api/extra/perf",
    **about("The last reply's speeds and counts", None, {"last_eval_speed": float, "queue": int}),
)
async def performance(request: Request, core: SettledCore) -> Response:
    generations, now = core.generations, time.monotonic()
    last, open_count = (
        generations.last or Finished(0, FinishReason.CANCELLED),
        len(generations.open),
    )
    loaded = core.models.pool.loaded
    read_per_s = (last.prompt_tokens - last.cached_tokens) / last.prompt_s if last.prompt_s else 0
    written_per_s = last.reply_tokens_per_s
    return json_response(
        {
            "last_process": 1000 / read_per_s if read_per_s else 0,
            "last_eval": 1000 / written_per_s if written_per_s else 0,
            "last_process_time": last.prompt_s,
            "last_eval_time": last.reply_s,
            "last_process_speed": read_per_s,
            "last_eval_speed": written_per_s,
            "last_token_count": last.reply_tokens,
            "last_input_count": last.prompt_tokens,
            "last_seed": last.seed,
            "last_draft_success": last.accepted_drafts,
            "last_draft_failed": last.drafted_tokens - last.accepted_drafts,
            "stop_reason": _STOP_REASONS.get(last.reason, -1),
            "total_gens": generations.count,
            "total_tts_gens": core.metrics.speeches,
            "total_transcribe_gens": core.metrics.transcriptions,
            "queue": sum(max(0, x.open_replies - x.info.sequences) for x in loaded if x.info),
            "idle": int(not open_count),
            "uptime": now - generations.started_at,
            "idletime": 0 if open_count else now - generations.active_at,
            "quiet": request.app.state.options.quiet,
            **dict.fromkeys(_NEVER_DONE_HERE, 0),
        }
    )
