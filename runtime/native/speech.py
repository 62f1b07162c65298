"""A voice of the pinned engine: a GGUF model, and an mmproj that turns its output into sound."""

import ctypes
from collections.abc import Callable, Iterator
from ctypes import POINTER, byref, c_bool, c_char, c_float, c_int32, c_size_t
from typing import Any

import llama_cpp.llama_cpp as llama
import numpy as np

from runtime.errors import EngineError
from runtime.native.devices import device_handle
from runtime.native.library import mtmd_library
from runtime.native.model import Model, NativeRefusal
from runtime.native.paths import path_to_read
from runtime.native.speech_prompt import SpeechPrompts
from runtime.native.speech_sampler import SpeechSampler
from runtime.native.threads import Threads
from runtime.protocol import CPU, LoadSpec
from runtime.speech.english.reading import read_aloud
from runtime.speech.tempo import at_speed
from runtime.speech.voice import Samples, pause_after

# Kokoro's other voices take phonemes, which nothing here can make for their languages.
_KOKORO_ENGLISH = ("a", "b")
# The engine's limit of 512 frames would cut a long sentence short at 25 frames a second.
_FRAMES_PER_CHARACTER = 4
_OTHER_VOICE = "Choose another voice, such as Piper's en_US-ljspeech-medium."


class MtmdVoice:
    def __init__(self, spec: LoadSpec) -> None:
        mtmd = self._mtmd = mtmd_library()
        self._name = spec.model_path.name
        self._model = Model(spec)
        self._projector = _open_projector(self._model, spec)
        info = mtmd.mtmd_gen_audio_get_info(self._projector)
        self.sample_rate: int = info.sample_rate
        self._channels: int = max(info.n_channels, 1)
        self._is_soprano = info.type == mtmd.MTMD_GEN_AUDIO_TYPE_SOPRANO
        self._is_kokoro = info.type == mtmd.MTMD_GEN_AUDIO_TYPE_KOKORO
        names = [mtmd.mtmd_gen_audio_voice_name(self._projector, x) for x in range(info.n_voices)]
        self._own_speakers = tuple(
            name
            for name in (x.decode(errors="replace") for x in names)
            if not self._is_kokoro or name.startswith(_KOKORO_ENGLISH)
        )
        self.speakers: tuple[str, ...] = self._own_speakers or ("default",)
        self._prompts = SpeechPrompts(self._model, self._projector, self._name)
        if fault := self._fault(info.type):
            raise EngineError(f"{self._name} cannot read text aloud: {fault}.", _OTHER_VOICE)
        self._context = _new_context(self._model, spec)
        self._threads = Threads(self._context, spec)
        # llama.cpp's guide runs Soprano at a temperature of 0.
        self._sampler = SpeechSampler(self._model, is_greedy=self._is_soprano)
        self._generator = mtmd.mtmd_helper_gen_audio_init(self._context, self._projector)
        # Files that do not belong together fail now, and not at the first request.
        if not (self._generator and self._begin(self._prompt("Hello.", 0, ""), 0, "")):
            raise EngineError(
                f"The engine cannot speak with {self._name} and this mmproj.",
                "Use the mmproj that was published with it.",
            )

    def speak(
        self,
        sentence: str,
        speaker: int,
        speed: float,
        language: str,
        is_wanted: Callable[[], bool],
    ) -> Iterator[Samples]:
        # The models know "zh" but not "zh-CN". A Kokoro voice has its own accent.
        language = language.lower().replace("_", "-").partition("-")[0]
        if self._is_kokoro or language == "auto":
            language = ""
        prompt = self._prompt(sentence, speaker, language)
        # A model refuses a language that it lacks, and a prompt with nothing that it can say.
        if prompt.strip() and any(
            self._begin(prompt, speaker, x) for x in dict.fromkeys((language, ""))
        ):
            pieces = self._samples(_FRAMES_PER_CHARACTER * len(sentence), is_wanted)
            yield from at_speed(pieces, self.sample_rate, speed)
        if is_wanted():
            yield pause_after(sentence, self.sample_rate, speed)

    def _fault(self, kind: int) -> str | None:
        mtmd = self._mtmd
        if kind == mtmd.MTMD_GEN_AUDIO_TYPE_NONE:
            return "its mmproj makes no sound"
        if kind in (mtmd.MTMD_GEN_AUDIO_TYPE_YUE2, mtmd.MTMD_GEN_AUDIO_TYPE_MINIMAX_MUSIC3):
            return "it makes songs"
        if kind == mtmd.MTMD_GEN_AUDIO_TYPE_MOSHI:
            return "it translates speech"
        takes_phonemes = self._is_kokoro or kind == mtmd.MTMD_GEN_AUDIO_TYPE_TINY_VOCA
        if takes_phonemes and not self._prompts.has_template:
            return "it was converted without its pronunciation dictionary"
        if self._is_kokoro and not self._own_speakers:
            return "it has no English speaker"
        if kind == mtmd.MTMD_GEN_AUDIO_TYPE_POCKETTTS and not self._own_speakers:
            return "it has no speakers of its own, and can only clone one"
        return None

    def _prompt(self, sentence: str, speaker: int, language: str) -> str:
        # Soprano was trained on words alone.
        text = read_aloud(sentence) if self._is_soprano else sentence
        name = self._own_speakers[speaker] if self._own_speakers else ""
        return self._prompts.prompt(text, name, language)

    def _begin(self, prompt: str, speaker: int, language: str) -> bool:
        mtmd = self._mtmd
        # Not every pipeline clears what the last sentence left.
        if memory := llama.llama_get_memory(self._context):
            llama.llama_memory_clear(memory, False)
        self._sampler.reset()
        order = mtmd.mtmd_helper_gen_audio_inp_default()
        order.stream = True
        order.out_type = mtmd.MTMD_HELPER_GEN_AUDIO_OUTTYPE_PCM
        order.prompt = text = prompt.replace("\0", " ").encode(errors="replace")
        order.prompt_len = len(text)
        order.lang = language.encode(errors="replace")
        if self._own_speakers:
            name = self._own_speakers[speaker].encode()
            order.speaker_ref = mtmd.mtmd_gen_audio_get_voice(self._projector, name)
        failed = mtmd.mtmd_helper_gen_audio_set_input(self._generator, byref(order))
        if order.speaker_ref:
            mtmd.mtmd_bitmap_free(order.speaker_ref)
        return not failed

    def _samples(self, least_frame_limit: int, is_wanted: Callable[[], bool]) -> Iterator[Samples]:
        mtmd, generator, context = self._mtmd, self._generator, self._context
        self._threads.take_share()
        batch_tokens = llama.llama_n_batch(context)
        while tokens_left := mtmd.mtmd_helper_gen_audio_step_prompt(generator, batch_tokens):
            self._check(tokens_left < 0)
            if not is_wanted():
                return
        # Zero means that the model stops by itself.
        limit = mtmd.mtmd_helper_gen_audio_max_frames(generator)
        limit = (
            min(limit and max(limit, least_frame_limit), self._free_cells()) or self._free_cells()
        )
        first_state = llama.llama_get_embeddings_ith(context, -1)
        # The first step may compute anew before it reads this.
        width = self._model.state_width
        state: Any = (c_float * width)(*first_state[:width]) if first_state else None
        frames, has_ended = 0, c_bool()
        while frames < limit and not has_ended:
            if not is_wanted():
                return
            self._threads.take_share()
            token, next_state = self._sampler.draw(context), POINTER(c_float)()
            self._check(
                mtmd.mtmd_helper_gen_audio_step_gen(
                    generator, token, state, byref(next_state), byref(has_ended)
                )
            )
            if not next_state:
                break
            state, frames = next_state, frames + 1
            yield from self._ready_samples()
        # Soprano's decoder takes no fewer than two frames.
        if is_wanted() and not (self._is_soprano and frames < 2):
            self._check(mtmd.mtmd_helper_gen_audio_flush(generator))
            yield from self._ready_samples()

    def _free_cells(self) -> int:
        memory = llama.llama_get_memory(self._context)
        used = llama.llama_memory_seq_pos_max(memory, 0) + 1 if memory else 0
        return int(llama.llama_n_ctx(self._context) // llama.llama_n_seq_max(self._context) - used)

    def _ready_samples(self) -> Iterator[Samples]:
        data, size = POINTER(c_char)(), c_size_t()
        self._check(
            self._mtmd.mtmd_helper_gen_audio_get_output(
                self._generator, byref(c_int32()), byref(data), byref(size), None
            )
        )
        if size.value:
            samples = np.frombuffer(ctypes.string_at(data, size.value), np.float32)
            mono = samples.reshape(-1, self._channels).mean(axis=1, dtype=np.float32)
            yield np.clip(np.nan_to_num(mono), -1, 1)

    def _check(self, has_failed: int) -> None:
        if has_failed:
            raise EngineError(f"The engine failed while {self._name} was speaking.", _OTHER_VOICE)


def _open_projector(model: Model, spec: LoadSpec) -> Any:
    assert spec.projector
    mtmd, device = mtmd_library(), spec.projector.device
    parameters = mtmd.mtmd_context_params_default()
    parameters.use_gpu = device != CPU
    parameters.device = None if device == CPU else device_handle(device)
    parameters.print_timings = False
    parameters.n_threads = spec.threads
    # That would run, and keep memory for, the encoder of a clip to clone.
    parameters.warmup = False
    handle = mtmd.mtmd_init_from_file(path_to_read(spec.projector.path), model.handle, parameters)
    if not handle:
        raise NativeRefusal
    return handle


def _new_context(model: Model, spec: LoadSpec) -> Any:
    """Unlike a text model's, it gives every token's hidden state, and may have no cache."""
    key, is_guided = (
        f"{model.architecture}.classifier_free_guidance",
        ctypes.create_string_buffer(8),
    )
    llama.llama_model_meta_val_str(model.handle, key.encode(), is_guided, len(is_guided))
    # Guidance reads a second sequence, which lacks the text.
    sequences = 2 if is_guided.value == b"true" else 1
    parameters = llama.llama_context_default_params()
    parameters.n_ctx = spec.context_tokens * sequences
    parameters.n_seq_max = sequences
    parameters.kv_unified = True
    parameters.n_batch = parameters.n_ubatch = parameters.n_outputs_max = spec.micro_batch_tokens
    parameters.n_threads = spec.threads
    parameters.n_threads_batch = spec.batch_threads
    parameters.offload_kqv = spec.cache_on_gpu
    parameters.embeddings = True
    parameters.pooling_type = llama.LLAMA_POOLING_TYPE_NONE
    parameters.no_perf = True
    handle = llama.llama_init_from_model(model.handle, parameters)
    if not handle:
        raise NativeRefusal
    return handle
