"""What a GGUF voice is given to read: the text, or what its `tts` template makes of it."""

from typing import Any

import llama_cpp.llama_cpp as llama

from runtime.errors import EngineError
from runtime.native.chat_library import ChatLibraryError, SpeechTemplate, has_chat_library
from runtime.native.library import mtmd_library
from runtime.native.model import Model

_DICTIONARIES = b"tokenizer.tts_dicts"


class SpeechPrompts:
    def __init__(self, model: Model, projector: Any, name: str) -> None:
        self._projector, self._name = projector, name
        self._template: SpeechTemplate | None = None
        source = llama.llama_model_chat_template(model.handle, b"tts")
        self.has_template = bool(source)
        if not source:
            return
        if not has_chat_library():
            raise EngineError(
                f"{name} needs llama.cpp's template engine, which this installation lacks.",
                "Start Pannier with run.py, or use its executable.",
            )
        vocabulary = llama.llama_model_get_vocab(model.handle)
        self._marks = {
            "bos_token": _token_text(vocabulary, llama.llama_vocab_bos(vocabulary)),
            "eos_token": _token_text(vocabulary, llama.llama_vocab_eos(vocabulary)),
        }
        try:
            self._template = _with_dictionaries(SpeechTemplate(source), model.handle)
        except ChatLibraryError as error:
            raise self._faulty(error) from error

    def prompt(self, text: str, speaker: str, language: str) -> str:
        if not self._template:
            return text
        variables: dict[str, object] = {
            "messages": [{"role": "user", "content": text}],
            "voice": speaker,
            "language": language,
            **self._marks,
        }
        try:
            guess_sounds = mtmd_library().mtmd_gen_audio_g2p
            return self._template.render(variables, guess_sounds, self._projector)
        except ChatLibraryError as error:
            raise self._faulty(error) from error

    def _faulty(self, error: ChatLibraryError) -> EngineError:
        reason = str(error).strip().rpartition("\n")[2][:200].rstrip(".")
        return EngineError(
            f"The tts template of {self._name} failed: {reason}.",
            "Download the voice again, or choose another.",
        )


def _with_dictionaries(template: SpeechTemplate, model: Any) -> SpeechTemplate:
    for index in range(llama.llama_model_meta_arr_n(model, _DICTIONARIES)):
        name = llama.llama_model_meta_arr_str(model, _DICTIONARIES, index) or b""
        entries = llama.llama_model_meta_arr_n(model, b"tokenizer.tts_dict.%b.keys" % name)
        template.add_dictionary(name, max(entries, 0), llama.llama_model_meta_arr_str, model)
    return template


def _token_text(vocabulary: Any, token: int) -> str:
    text = llama.llama_vocab_get_text(vocabulary, token) if token >= 0 else b""
    return text.decode(errors="replace")
