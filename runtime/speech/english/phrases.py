"""The phonemes of a sentence, in which a word's sound depends on its neighbours."""

# ruff: noqa: RUF001

import re

from runtime.speech.english.ipa import VOWELS, in_accent, to_ipa
from runtime.speech.english.reading import read_aloud
from runtime.speech.english.words import Words
from runtime.speech.piper_config import Accent

_TOKEN = re.compile(r"(?:[A-Z]\.){2,}|'?[A-Za-z][A-Za-z']*|[,.;:!?]")
_MARKS = frozenset(",.;:!?")


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Within a phrase these have no stress, and the next set only a slight one.
_UNSTRESSED = _words(
    """am and are as at be been by can could for from had has have he her his i if in is it it's
    its me my of or our shall she than that the their there they they're this to was we we're were
    what will with would you you're your i'm i'll i've i'd he's she's that's there's we'll you'll"""
)
_LIGHT = _words(
    """but did does him into not on onto over should so some them these those through under up
    upon us when where which while who whom whose may might must"""
)
# Even at a phrase's end.
_NEVER_STRESSED = _words("it me him her us them you")
# In the American notation: before a consonant, and before a vowel.
_WEAK_FORMS = {"the": ("ðə", "ðɪ"), "to": ("tə", "tʊ"), "a": ("ɐ", "ɐ"), "an": ("ɐn", "ɐn")}
# The word before tells "the record" from "to record", and "have read" from "will read".
_PARTS_OF_SPEECH = {
    "VERB": _words(
        """i you we they he she who to will would can could shall should may might must please do
        does did don't doesn't didn't won't can't cannot couldn't wouldn't shouldn't let's not
        never i'll you'll we'll they'll people"""
    ),
    "NOUN": _words("a an the my your his her its our their no any every of in for another"),
    "VBD": _words("have has had having i've you've we've they've was were been already"),
    "ADJ": _words("is are am be very so too quite it's i'm"),
}


class Phonemiser:
    def __init__(self, accent: Accent) -> None:
        self._accent = accent
        self._words = Words(accent)

    def phonemes(self, sentence: str) -> str:
        tokens = _TOKEN.findall(read_aloud(sentence))
        spoken: list[str] = []
        following = ""
        # Backwards, because a word's end depends on the sound after it.
        for index in reversed(range(len(tokens))):
            token = tokens[index]
            if token in _MARKS:
                if index and tokens[index - 1] not in _MARKS:
                    spoken.append(f"{token} ")
                following = ""
            elif sounds := self._sounds(tokens, index, following):
                parts = " ".join(to_ipa(part, self._accent) for part in sounds.split())
                spoken.append(f"{parts} " if following else parts)
                following = sounds
        return "".join(reversed(spoken)).strip()

    def _sounds(self, tokens: list[str], index: int, following: str) -> str:
        word = tokens[index]
        if "." in word:
            return self._words.letters(word.replace(".", ""))
        before = tokens[index - 1] if index else "."
        after = tokens[index + 1] if index + 1 < len(tokens) else "."
        is_shouted = any(x.isupper() and len(x) > 1 and "." not in x for x in (before, after))
        # The rest are quotation marks.
        if not (word.lower() in ("'em", "'til", "'cause") or word.lower().endswith("in'")):
            word = word.strip("'")
        lower = word.lower()
        is_before_vowel = bool(following) and following.lstrip("ˈˌ")[0] in VOWELS
        is_letter = word == "A" and before not in _MARKS and not is_shouted
        if lower in _WEAK_FORMS and following and not is_letter:
            return in_accent(_WEAK_FORMS[lower][is_before_vowel], self._accent)
        part = _part_of_speech(before.lower(), lower, after.lower())
        sounds = self._words.sounds(word, part, is_shouted)
        if not word.isupper() or word == "I":
            sounds = _stressed(lower, sounds, is_last=not following)
        if self._accent == "gb" and is_before_vowel and lower.endswith(("r", "re")):
            return sounds if sounds.endswith("ɹ") else f"{sounds}ɹ"
        return sounds


def _part_of_speech(before: str, word: str, after: str) -> str:
    if word == "used":
        return "VBD" if after == "to" and before not in ("is", "are", "be", "been") else "DEFAULT"
    if word == "read" and before in ("he", "she"):
        return "VBD"
    if word == "wound":
        return "VERB" if after in ("up", "down", "around", "through", "its") else "NOUN"
    found = next((part for part, cues in _PARTS_OF_SPEECH.items() if before in cues), None)
    if word in ("close", "closer") and found != "VERB":
        found = None
    if word == "read" and found == "NOUN":
        return "DEFAULT"
    # An article or an object after a word makes it a verb: "Close the door".
    return found or ("VERB" if after in ("the", "your", "my", "it", "a", "them") else "DEFAULT")


def _stressed(word: str, sounds: str, is_last: bool) -> str:
    bare = re.sub("[ˈˌ]", "", sounds)
    if word in _NEVER_STRESSED or (word in _UNSTRESSED and not is_last):
        return bare
    if "ˈ" not in sounds:
        sounds = re.sub(f"[{VOWELS}]", r"ˈ\g<0>", bare, count=1)
    return sounds.replace("ˈ", "ˌ") if word in _LIGHT and not is_last else sounds
