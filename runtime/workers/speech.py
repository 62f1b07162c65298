"""The engine that reads text aloud, a sentence at a time."""

import zlib
from collections.abc import Callable, Sequence
from functools import partial
from threading import Event

import numpy as np

from runtime.audio.encoding import AudioEncoder
from runtime.batch_progress import computing_batch
from runtime.channel import ParentChannel
from runtime.errors import BadRequest
from runtime.loading.startup import Load, loading
from runtime.native import buffer_log
from runtime.protocol import Generate, ModelInfo, Sound, Speak, Spoken
from runtime.speech.sentences import spoken_sentences
from runtime.speech.voice import Voice
from runtime.workers.turns import Steps, Turns

# What clients send when their user has chosen nobody.
_DEFAULT_SPEAKERS = ("", "default", "alloy", "kobo")
# For a text with nothing to say. Players take a file without samples for a broken one.
_PAUSE_S = 0.1


def run(channel: ParentChannel) -> None:
    with loading(channel) as load:
        voice = _load_voice(load)
        turns = Turns(channel, partial(_speak, voice, channel.send))
        tokens = load.spec.context_tokens
        load.report(ModelInfo(tokens, 1, speakers=voice.speakers, sample_rate=voice.sample_rate))
    turns.run()


def _load_voice(load: Load) -> Voice:
    """Each kind imports its own libraries."""
    spec = load.spec
    if spec.voice_config:
        from runtime.speech.piper import PiperVoice

        return PiperVoice(spec.model_path, spec.voice_config, spec.threads)
    from runtime.native.speech import MtmdVoice

    with buffer_log.captured_log() as lines:
        voice = MtmdVoice(spec)
    load.count(buffer_log.allocations(lines, spec.devices))
    return voice


def _speak(
    voice: Voice, send: Callable[[list[Sound]], None], order: Generate, unwanted: Event
) -> Steps:
    request = order.request
    assert isinstance(request, Speak)
    encoder = AudioEncoder(request.audio_format, voice.sample_rate)
    has_words = has_spoken = False
    speaker = _speaker_number(voice.speakers, request.speaker)

    def emit(data: bytes) -> None:
        if data:
            send([Sound(order.request_id, data)])

    for sentence in spoken_sentences(request.text):
        has_words = True
        with computing_batch(len(sentence)):
            for samples in voice.speak(
                sentence, speaker, request.speed, request.language, lambda: not unwanted.is_set()
            ):
                has_spoken |= bool(len(samples))
                emit(encoder.encode(samples))
        yield
    if has_words and not has_spoken:
        raise BadRequest(
            "input",
            "is in an alphabet that this voice cannot read.",
            "Give it English.",
        )
    if not has_spoken:
        emit(encoder.encode(np.zeros(int(_PAUSE_S * voice.sample_rate), np.float32)))
    emit(encoder.finish())
    return Spoken(order.request_id)


def _speaker_number(speakers: Sequence[str], asked: str) -> int:
    """As in KoboldCpp no name is refused, and each one always means the same speaker."""
    names, name = [each.lower() for each in speakers], asked.strip().lower()
    if name in names:
        return names.index(name)
    return (
        0 if name in _DEFAULT_SPEAKERS else zlib.crc32(name.encode(errors="replace")) % len(names)
    )
