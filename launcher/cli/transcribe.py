"""`pannier transcribe`: prints what is said in a recording."""

import json
from collections.abc import Sequence

from launcher.cli import files
from launcher.cli.console.terminal import write_reply
from launcher.cli.engine import running_small_engine
from launcher.cli.own_flags import split_own_flags, split_words
from launcher.settings.command_line import parse_command_line
from launcher.settings.paths import as_path
from runtime.errors import UsageError
from runtime.host.engine_host import raise_if_failed
from runtime.protocol import Rejected, Segment, Transcribe, Transcribed
from runtime.roles import TRANSCRIPTION
from runtime.transcripts import SUBTITLE_FORMATS, verbose_json

_USAGE = "Run: pannier transcribe FILE [--whispermodel FILE] [--language en] [--format srt]"


def _line(_: int, segment: Segment) -> str:
    return f"{segment.text.strip()}\n"


_FORMATS = {"text": ("", _line, ""), **SUBTITLE_FORMATS}


def run(arguments: Sequence[str]) -> int:
    own, rest = split_own_flags(
        arguments, ["--json", "--translate"], ["--language", "--format", "--prompt"]
    )
    words, flags = split_words(rest)
    if len(words) != 1:
        raise UsageError("transcribe takes one recording, before any flags.", _USAGE)
    if not (path := as_path(words[0]).absolute()).is_file():
        raise UsageError(f"The recording {path} does not exist.", "Check its name and folder.")
    if (form := own.get("--format", "text").lower()) not in _FORMATS:
        raise UsageError(f"transcribe cannot write {form}.", "Choose text, srt or vtt, or --json.")
    opening, cue, _ = _FORMATS[form]
    translates, segments = "--translate" in own, list[Segment]()
    order = Transcribe(path, own.get("--language", ""), own.get("--prompt", ""), 0, translates)
    with running_small_engine(files.settings_for(parse_command_line(flags)), TRANSCRIPTION) as host:
        host.wait_until_loaded()
        for event in host.generate(order):
            if isinstance(event, Rejected):
                subject = path.name if event.field == "file" else f"The --{event.field}"
                raise UsageError(f"{subject} {event.problem}", "")
            raise_if_failed(event)
            if isinstance(event, Segment):
                segments.append(event)
            if "--json" not in own:
                said = cue(len(segments), event) if isinstance(event, Segment) else ""
                write_reply(opening + said)
                opening = ""
            elif isinstance(event, Transcribed):
                task = "translate" if translates else "transcribe"
                print(json.dumps(verbose_json(segments, event, task, 0), indent=2))
    return 0
