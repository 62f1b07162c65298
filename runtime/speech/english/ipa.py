"""Rewrites the dictionary's notation in the IPA that Piper's voices know."""

# ruff: noqa: RUF001

import re

from runtime.speech.piper_config import Accent

VOWELS = "AIOQWYaiuæɑɒɔəɛɜɪʊʌᵻᵊɐ"
_BEFORE_VOWEL = f"(?=[ˈˌ]?[{VOWELS}])"
_NO_VOWEL = f"(?![ˈˌ]?[{VOWELS}])"
_COMMON = {"A": "eɪ", "I": "aɪ", "W": "aʊ", "Y": "ɔɪ", "ʤ": "dʒ", "ʧ": "tʃ", "ᵊ": "ə"}
_SYMBOLS = {
    "us": str.maketrans(_COMMON | {"O": "oʊ", "Q": "oʊ"}),
    "gb": str.maketrans(_COMMON | {"O": "əʊ", "Q": "əʊ", "æ": "a", "ᵻ": "ɪ"}),
}
_Rules = tuple[tuple[re.Pattern[str], str], ...]


def _rules(*pairs: tuple[str, str]) -> _Rules:
    return tuple((re.compile(pattern), replacement) for pattern, replacement in pairs)


_CONVENTIONS = {
    "us": _rules(
        (f"(?:ʔ[əᵊ]?|(?<=[{VOWELS}ɹ])t)n{_NO_VOWEL}|ʔ[əᵊ]?n", "ʔn\u0329"),
        (f"^[^{VOWELS}ˈˌ]+i(?=[^{VOWELS}]*$)", r"\g<0>ː"),
        (f"ɜɹ{_NO_VOWEL}", "ɜ"),
        (f"əɹ{_BEFORE_VOWEL}", "ɚɹ"),
        ("əɹ", "ɚ"),
        ("(?<=[ˈˌ])i(?!ə)|[ɑɔɜu]", r"\g<0>ː"),
        (f"(?<![ˈˌ])i(?=[ˈˌ]?[{VOWELS}])(?!ə)", "ɪ"),
        ("^ə(?=.)", "ɐ"),
    ),
    "gb": _rules(
        ("ɛː", "eə"),
        ("ɪə", "iə"),
        (f"(?<![ˈˌ])i(?=[ˈˌ]?[{VOWELS}])(?!ə)", "ɪ"),
        ("(?<![ˈˌ])i(?=[zd]$)", "ɪ"),
        ("^ə(?=.)", "ɐ"),
    ),
}
_TO_BRITISH = _rules(
    ("[ɾʔ]", "t"),
    ("ɑ(?!ɹ|$)", "ɒ"),
    ("(?<=[ˈˌ])i(?!ə)|[ɑɔɜu]", r"\g<0>ː"),
    (f"ɛɹ{_NO_VOWEL}", "ɛː"),
    (f"([ɪʊ])ɹ{_NO_VOWEL}", r"\1ə"),
    (f"ɹ{_NO_VOWEL}", ""),
    ("O", "Q"),
    ("æ", "a"),
    ("ᵻ", "ɪ"),
)


def to_ipa(sounds: str, accent: Accent) -> str:
    return _apply(_CONVENTIONS[accent], sounds).translate(_SYMBOLS[accent])


def in_accent(american: str, accent: Accent) -> str:
    """A pronunciation in the American dictionary's notation, as `accent`'s would give it."""
    return american if accent == "us" else _apply(_TO_BRITISH, american)


def _apply(rules: _Rules, sounds: str) -> str:
    for pattern, replacement in rules:
        sounds = pattern.sub(replacement, sounds)
    return sounds
