"""A transcript as text, as subtitles, and as OpenAI's JSON."""

import html
import zlib
from collections.abc import Sequence

from runtime.protocol import Segment, Transcribed


def plain_text(segments: Sequence[Segment]) -> str:
    return "".join(segment.text for segment in segments).strip()


def srt_cue(number: int, segment: Segment) -> str:
    return f"{number}\n{_times(segment, ',')}\n{_line(segment)}\n\n"


def vtt_cue(number: int, segment: Segment) -> str:
    return f"{_times(segment, '.')}\n{html.escape(_line(segment), quote=False)}\n\n"


# Each one's opening, the cue for a segment, and its media type.
SUBTITLE_FORMATS = {
    "srt": ("", srt_cue, "application/x-subrip; charset=utf-8"),
    "vtt": ("WEBVTT\n\n", vtt_cue, "text/vtt"),
}


def verbose_json(
    segments: Sequence[Segment], end: Transcribed, task: str, temperature: float
) -> dict[str, object]:
    return {
        "task": task,
        "language": end.language,
        "duration": end.duration_s,
        "text": plain_text(segments),
        "segments": [
            {
                "id": index,
                "seek": round(segment.start_s * 100),
                "start": segment.start_s,
                "end": segment.end_s,
                "text": segment.text,
                "tokens": segment.tokens,
                "temperature": temperature,
                "avg_logprob": segment.mean_logprob,
                "compression_ratio": len(x := segment.text.encode()) / len(zlib.compress(x)),
                "no_speech_prob": segment.no_speech_probability,
            }
            for index, segment in enumerate(segments)
        ],
    }


def _line(segment: Segment) -> str:
    """An empty line would end the cue."""
    return " ".join(segment.text.split())


def _times(segment: Segment, point: str) -> str:
    def time(seconds: float) -> str:
        minutes, milliseconds = divmod(round(seconds * 1000), 60_000)
        whole, part = divmod(milliseconds, 1000)
        return f"{minutes // 60:02}:{minutes % 60:02}:{whole:02}{point}{part:03}"

    return f"{time(segment.start_s)} --> {time(segment.end_s)}"
