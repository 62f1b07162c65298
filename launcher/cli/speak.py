"""`pannier speak`: reads a text aloud into a file, and prints its path."""

import os
import sys
import wave
from collections.abc import Iterator, Sequence
from pathlib import Path

from launcher.cli import files
from launcher.cli.engine import running_small_engine
from launcher.cli.own_flags import split_own_flags, split_words
from launcher.new_files import check_new, creating
from launcher.settings.command_line import parse_command_line
from launcher.settings.paths import as_path
from runtime.errors import UsageError
from runtime.host.engine_host import EngineHost, raise_if_failed
from runtime.protocol import AudioFormat, Rejected, Sound, Speak
from runtime.roles import SPEECH

# About two hours of speech.
MOST_CHARACTERS = 100_000
_USAGE = 'Run: pannier speak "TEXT" OUT.wav [--ttsmodel FILE] [--voice NAME] [--speed 1.2]'
_FORMATS: dict[str, AudioFormat] = {
    ".wav": "samples",
    ".mp3": "mp3",
    ".opus": "opus",
    ".ogg": "opus",
    ".aac": "aac",
}


def run(arguments: Sequence[str]) -> int:
    own, rest = split_own_flags(arguments, [], ["--voice", "--speed", "--language"])
    words, flags = split_words(rest)
    if len(words) != 2:
        raise UsageError(
            "speak takes a text in quotes and the file to write, before any flags.", _USAGE
        )
    if (target := as_path(words[1])).suffix.lower() not in _FORMATS:
        raise UsageError(
            f"speak cannot write {target.name}.", f"End its name in {', '.join(_FORMATS)}."
        )
    check_new(target)
    order = Speak(
        _text(words[0]),
        _FORMATS[target.suffix.lower()],
        own.get("--voice", ""),
        _speed(own.get("--speed", "1")),
        own.get("--language", ""),
    )
    with running_small_engine(files.settings_for(parse_command_line(flags)), SPEECH) as host:
        speakers = (info := host.wait_until_loaded()).speakers
        if order.speaker and order.speaker.lower() not in map(str.lower, speakers):
            raise UsageError(
                f"This voice has no speaker named {order.speaker}.",
                f"Choose from: {', '.join(speakers)}.",
            )
        with creating(target, 0) as draft:
            _write(draft, order, host, info.sample_rate)
    print(target.absolute())
    return 0


def _write(path: Path, order: Speak, host: EngineHost, sample_rate: int) -> None:
    def pieces() -> Iterator[bytes]:
        for event in host.generate(order):
            if isinstance(event, Rejected) and event.field == "input":
                raise UsageError(f"The text {event.problem}", "")
            raise_if_failed(event)
            if isinstance(event, Sound):
                yield event.data

    with path.open("wb") as file:
        if order.audio_format != "samples":
            file.writelines(pieces())
            return
        with wave.open(file, "wb") as wav:
            wav.setparams((1, 2, sample_rate, 0, "NONE", ""))
            for piece in pieces():
                wav.writeframes(piece)


def _text(typed: str) -> str:
    if "." in typed and os.path.isfile(typed):  # noqa: PTH113
        raise UsageError(
            f"{typed} is a file, and speak takes the text itself.",
            "To read a file aloud, give - as the text, and send the file to stdin with <.",
        )
    text = sys.stdin.read(MOST_CHARACTERS + 1).removeprefix("\ufeff") if typed == "-" else typed
    if not text.strip():
        raise UsageError("There is no text to speak.", _USAGE)
    if len(text) > MOST_CHARACTERS:
        raise UsageError(f"The text is longer than {MOST_CHARACTERS:,} characters.", "Split it.")
    return text


def _speed(typed: str) -> float:
    try:
        if 0.25 <= (speed := float(typed)) <= 4:
            return speed
    except ValueError:
        pass
    raise UsageError(f"--speed cannot be {typed}.", "Give a number from 0.25 to 4, such as 1.2.")
