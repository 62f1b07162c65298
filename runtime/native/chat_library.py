"""llama.cpp's parsers for chat replies, through build_spec/chat_shim. It loads no engine.

The library can abort or spin on a stranger's template, so only a sandbox calls it, or a voice's
own process.
"""

import ctypes
import json
import os
from ctypes import c_bool, c_char_p, c_int, c_int32, c_size_t, c_void_p
from functools import cache
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

_numbers = count()


class ChatLibraryError(Exception):
    pass


def has_chat_library() -> bool:
    return _library() is not None


class ChatParser:
    """Reads the replies that one template gives with one list of tools."""

    def __init__(self, request: dict[str, object]) -> None:
        self._number = next(_numbers)
        self._library = _library()
        self.description = _answer(
            self._library.pannier_chat_open(self._number, json.dumps(request).encode())
        )

    def __del__(self) -> None:
        self._library.pannier_chat_close(self._number)

    def parse(self, text: str, is_partial: bool) -> dict[str, Any]:
        data = text.encode(errors="replace")
        return _answer(self._library.pannier_chat_parse(self._number, data, len(data), is_partial))


class SpeechTemplate:
    """A voice's `tts` template, which may call llama.cpp's functions for reading text aloud."""

    def __init__(self, source: bytes) -> None:
        self._number = next(_numbers)
        self._library = _library()
        _answer(self._library.pannier_speech_open(self._number, source))

    def __del__(self) -> None:
        self._library.pannier_chat_close(self._number)

    def add_dictionary(self, name: bytes, entries: int, read_item: Any, model: Any) -> None:
        """`read_item` is the engine's llama_model_meta_arr_str."""
        add = self._library.pannier_speech_add_dictionary
        _answer(add(self._number, name, entries, read_item, model))

    def render(self, variables: dict[str, object], guess_sounds: Any, projector: Any) -> str:
        """`guess_sounds` is the engine's mtmd_gen_audio_g2p."""
        text = json.dumps(variables, ensure_ascii=False).encode(errors="replace")
        answer = self._library.pannier_speech_render(self._number, text, guess_sounds, projector)
        return str(_answer(answer)["prompt"])


def _answer(data: bytes) -> dict[str, Any]:
    answer: dict[str, Any] = json.loads(data)
    if "error" in answer:
        raise ChatLibraryError(answer["error"])
    return answer


@cache
def _library() -> Any:
    """It lies beside the engine's libraries, unless the engine was built without it."""
    package = find_spec("llama_cpp")
    assert package and package.origin
    folder = Path(os.environ.get("LLAMA_CPP_LIB_PATH") or Path(package.origin).with_name("lib"))
    if not (path := next(folder.glob("pannier_chat.*"), None)):
        return None
    library = ctypes.CDLL(str(path.absolute()))
    library.pannier_chat_open.argtypes = (c_int, c_char_p)
    library.pannier_chat_parse.argtypes = (c_int, c_char_p, c_size_t, c_bool)
    library.pannier_chat_open.restype = library.pannier_chat_parse.restype = c_char_p
    for function, arguments in (
        (library.pannier_speech_open, (c_int, c_char_p)),
        (library.pannier_speech_add_dictionary, (c_int, c_char_p, c_int32, c_void_p, c_void_p)),
        (library.pannier_speech_render, (c_int, c_char_p, c_void_p, c_void_p)),
    ):
        function.argtypes, function.restype = arguments, c_char_p
    return library
