"""The English dictionaries of the misaki package, by hexgrad, under the Apache License 2.0.

Only its data is used, since its code needs spaCy and espeak. Its notation is IPA with one character
for each sound: A, I, W and Y are the vowels of day, my, how and boy, and O (American) or Q
(British) is that of go. A stress mark stands just before its vowel.
"""

import json
from importlib.util import find_spec
from pathlib import Path

from runtime.errors import EngineError
from runtime.speech.piper_config import Accent

_ENTRY = b'\n  "'


class Dictionary:
    """Searches the files' sorted text as it is, which takes a sixth of the memory of parsing it."""

    def __init__(self, accent: Accent) -> None:
        package = find_spec("misaki")
        folders = (package and package.submodule_search_locations) or ["misaki"]
        data = Path(next(iter(folders)), "data")
        try:
            self._texts = [(data / f"{accent}_{x}.json").read_bytes() for x in ("gold", "silver")]
        except OSError as error:
            raise EngineError(
                f"The English dictionary cannot be read: {error}.", "Install Pannier again."
            ) from error

    def get(self, word: str, part_of_speech: str = "DEFAULT") -> str | None:
        """Case counts. The parts of speech are NOUN, VERB, ADJ, and VBD for the past tense."""
        for text in self._texts:
            if entry := _find(text, word.encode()):
                found = json.loads(entry)
                if isinstance(found, dict):
                    found = found.get(part_of_speech) or found["DEFAULT"]
                return str(found)
        return None


def _find(text: bytes, word: bytes) -> bytes | None:
    low, high = 0, len(text)
    while low < high:
        middle = (low + high) // 2
        entry = text.find(_ENTRY, middle)
        start = entry + len(_ENTRY)
        end = text.find(b'": ', start)
        if entry < 0 or text[start:end] > word:
            high = middle
        elif text[start:end] < word:
            low = start
        else:
            value = end + len(b'": ')
            closer = b"}" if text.startswith(b"{", value) else b'"'
            return text[value : text.index(closer, value + 1) + 1]
    return None
