"""The engine that writes down what is said in a recording, a window at a time."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from threading import Event

import numpy as np
from numpy.typing import NDArray

from runtime.audio.decoding import SAMPLE_RATE, read_audio
from runtime.audio.silence import is_silent
from runtime.channel import ParentChannel
from runtime.errors import BadRequest, EngineError
from runtime.loading.questions import progress_reporter
from runtime.loading.startup import loading
from runtime.native.whisper import MOST_TOKENS, Whisper, WhisperFailed
from runtime.protocol import Generate, ModelInfo, Segment, Transcribe, Transcribed
from runtime.workers.turns import Steps, Turns

_WINDOW_SAMPLES = 30 * SAMPLE_RATE
# With a second more than it reads, whisper.cpp knows that the recording goes on.
_HELD_SAMPLES = _WINDOW_SAMPLES + SAMPLE_RATE
# OpenAI's own threshold.
_NO_SPEECH_PROBABILITY = 0.6
# Wind and knocks score just under that, and the words invented for them are unlikely ones.
_DOUBTFUL_PROBABILITY = 0.4
_LEAST_LOGPROB = -1
# Whisper reads only a prompt's end, and its tokenizer is slow.
_PROMPT_CHARACTERS = 8 * MOST_TOKENS


def run(channel: ParentChannel) -> None:
    with loading(channel) as load:
        whisper = Whisper(load.spec, progress_reporter(channel))
        load.count(whisper.allocations())
        turns = Turns(channel, partial(_transcribe, whisper, channel.send), whisper.interrupt)
        load.report(ModelInfo(load.spec.context_tokens, sequences=1))
    turns.run()


def _transcribe(
    whisper: Whisper, send: Callable[[list[Segment]], None], order: Generate, _: Event
) -> Steps:
    request, request_id = order.request, order.request_id
    assert isinstance(request, Transcribe)
    language = _language_number(whisper, request.language)
    prompt = whisper.tokenize(f" {request.prompt.strip()}"[-_PROMPT_CHARACTERS:].rstrip())
    recording = _Recording(read_audio(request.audio))
    while len(window := recording.window()):
        used_samples = _WINDOW_SAMPLES
        try:
            detected, no_speech = (0, 1.0) if is_silent(window) else whisper.encode(window)
            if no_speech < _NO_SPEECH_PROBABILITY:
                language = detected if language is None else language
                used_s = whisper.decode(language, request.into_english, prompt, request.temperature)
                used_samples = round(used_s * SAMPLE_RATE) or _WINDOW_SAMPLES
                segments = [*whisper.segments(request_id, recording.position_s, no_speech)]
                end_s = round(recording.position_s + len(window) / SAMPLE_RATE, 2)
                if said := [_within(x, end_s) for x in spoken(segments)]:
                    send(said)
                prompt = [*prompt, *(token for x in said for token in x.tokens)][-MOST_TOKENS:]
        except WhisperFailed:
            raise EngineError("Whisper could not finish the recording.", "Try again.") from None
        recording.advance(used_samples)
        yield
    name = "" if language is None else whisper.language_names[language]
    return Transcribed(request_id, name, recording.position_s)


def spoken(segments: list[Segment]) -> list[Segment]:
    """Of one window's segments, those that are not made up."""
    doubtful = (x for x in segments if x.no_speech_probability > _DOUBTFUL_PROBABILITY)
    if any(x.mean_logprob < _LEAST_LOGPROB for x in doubtful):
        return []
    return [x for x in segments if re.search(r"\w", x.text)]


def _within(segment: Segment, end_s: float) -> Segment:
    """Whisper hears a short recording padded to a whole window, and may time words in that."""
    return replace(segment, start_s=min(segment.start_s, end_s), end_s=min(segment.end_s, end_s))


def _language_number(whisper: Whisper, asked: str) -> int | None:
    name = asked.strip().lower()
    if name in ("", "auto"):
        return None
    if name in whisper.language_names:
        return whisper.language_names.index(name)
    # Browsers give a region too, as in en-US.
    if (code := re.split("[-_]", name)[0]) in whisper.language_codes:
        return whisper.language_codes.index(code)
    if len(whisper.language_codes) == 1:
        problem = "cannot be transcribed by this Whisper model, which knows only English."
        raise BadRequest("language", problem, "Use a model without .en in its name.")
    raise BadRequest("language", "is not one that Whisper knows.", "Give a code such as en or de.")


class _Recording:
    """Holds a window of samples, however long the whole is."""

    def __init__(self, pieces: Iterator[NDArray[np.float32]]) -> None:
        self._pieces = pieces
        self._held = np.zeros(0, np.float32)
        self._passed_samples = 0

    @property
    def position_s(self) -> float:
        return self._passed_samples / SAMPLE_RATE

    def window(self) -> NDArray[np.float32]:
        pieces, length = [self._held], len(self._held)
        while length < _HELD_SAMPLES and (piece := next(self._pieces, None)) is not None:
            pieces.append(piece)
            length += len(piece)
        self._held = np.concatenate(pieces)
        return self._held[:_HELD_SAMPLES]

    def advance(self, samples: int) -> None:
        self._passed_samples += min(samples, len(self._held))
        self._held = self._held[samples:]
