"""The sound of one word: from the dictionary, from its parts, letter by letter, or by a guess."""

# ruff: noqa: RUF001

import re

from runtime.speech.english.dictionary import Dictionary
from runtime.speech.english.ipa import VOWELS, in_accent
from runtime.speech.english.letter_sounds import guess_sounds
from runtime.speech.piper_config import Accent

# These and the tables below are in the American notation.
_OWN_WORDS = {
    "hmm": "hˈʌm", "hm": "hˈʌm", "mm": "ˈʌm", "mhm": "əmhˈʌm", "shh": "ʃˈʊʃ", "psst": "psˈɪt",
    "tsk": "tˈɪsk", "haha": "hɑhˈɑ", "hehe": "hihˈi", "pannier": "pˈæniəɹ", "kobold": "kˈObOld",
    "json": "ʤˈAsən", "wifi": "wˈIfˌI", "linux": "lˈɪnəks", "nvidia": "ɛnvˈɪdiə", "cuda": "kˈudə",
    "github": "ɡˈɪthˌʌb", "youtube": "jˈutˌub", "microsoft": "mˈIkɹəsˌɔft", "qwen": "kwˈɛn",
    "lyra": "lˈIɹə", "stephen": "stˈivən", "sean": "ʃˈɔn", "chloe": "klˈOi", "zoe": "zˈOi",
}  # fmt: skip
# In capitals these are initials, though each is also a word.
_SPELLED = frozenset(
    """AC AD AI API AKA CIA DIY EU ETA FAQ ID IOU IP IT IRA LA LED MIT OS SOS UFO UI UN US USA
    WHO CEO UK EPA ISO DOA ER MA BA PA IQ""".split()  # noqa: SIM905
)
_EVERYDAY = frozenset({"IT", "US", "WHO", "LED", "AD"})
_SUFFIXES = {
    "ness": "nəs", "less": "ləs", "ment": "mənt", "ful": "fəl", "ly": "li", "ish": "ɪʃ",
    "able": "əbəl", "ing": "ɪŋ", "est": "ɪst", "er": "əɹ", "ism": "ˌɪzəm", "ist": "ɪst",
    "ize": "ˌIz", "ise": "ˌIz", "y": "i", "in'": "ɪn",
}  # fmt: skip
_CLITICS = {"'ll": "əl", "'ve": "əv", "'re": "əɹ", "'d": "d", "n't": "ənt"}
_PREFIXES = {
    "un": "ʌn", "re": "ɹˌi", "pre": "pɹˌi", "non": "nˌɑn", "dis": "dɪs", "mis": "mˌɪs",
    "de": "dˌi", "sub": "sˌʌb", "multi": "mˌʌlti",
}  # fmt: skip
_CAMEL_PART = re.compile(r"[A-Z]{2,}s(?![a-z])|[A-Z]+(?![a-z])(?:'s)?|[A-Z]?[a-z']+")
_SAYABLE = re.compile(
    r"(?:(?:[BCFGP][LR]|[DT]R|S[CKLMNPTW]|[CST]H|[^AEIOU])[AEIOUY]{1,2}[LMNRS]?)+[^AEIOU]?"
)
_DRAWN_OUT = re.compile(r"(.)\1{2,}")
_LONGEST_WORD = 40
_SHORTEST_PART = 4


class Words:
    def __init__(self, accent: Accent) -> None:
        self._accent = accent
        self._dictionary = Dictionary(accent)

    def sounds(self, word: str, part_of_speech: str = "DEFAULT", is_shouted: bool = False) -> str:
        """`word` has letters from A to Z and apostrophes. It is shouted if among other capitals."""
        if len(word) > _LONGEST_WORD:
            starts = range(0, len(word), _LONGEST_WORD // 2)
            return " ".join(self.sounds(word[x : x + _LONGEST_WORD // 2]) for x in starts)
        if plural := re.fullmatch(r"([A-Z]{2,})'?s|([A-Z])'s", word):
            return self._with_s(self.sounds(plural[1] or plural[2]))
        if word.isupper() and word.isalpha() and self._is_initials(word, is_shouted):
            return self.letters(word)
        if known := self._known(word, part_of_speech) or self._derived(word, part_of_speech):
            return known
        if word.lower().endswith("'s"):
            return self._with_s(self.sounds(word[:-2]))
        parts = _CAMEL_PART.findall(word.strip("'"))
        if len(parts) > 1 and "'" not in word:
            return " ".join(map(self.sounds, parts))
        return self._unknown(word.lower().replace("'", ""))

    def letters(self, word: str) -> str:
        names = [self._dictionary.get(letter) or "" for letter in word.upper()]
        return "".join([*map(_secondary, names[:-1]), *names[-1:]])

    def _is_initials(self, word: str, is_shouted: bool) -> bool:
        if len(word) == 1 or (word in _SPELLED and not (is_shouted and word in _EVERYDAY)):
            return True
        is_word = self._known(word) or (len(word) > 3 and self._derived(word, "DEFAULT"))
        return not is_word and (len(word) <= 3 or not _SAYABLE.fullmatch(word)) and len(word) <= 6

    def _known(self, word: str, part_of_speech: str = "DEFAULT") -> str | None:
        lower = word.lower()
        if lower in _OWN_WORDS:
            return in_accent(_OWN_WORDS[lower], self._accent)
        # A capital may only start the sentence, so "Polish" is tried as "polish" first.
        for spelling in dict.fromkeys((lower, word, word.capitalize(), word.upper())):
            if found := self._dictionary.get(spelling, part_of_speech):
                return found
        return None

    def _derived(self, word: str, part_of_speech: str, depth: int = 2) -> str | None:
        """The sound of a known stem with at most `depth` affixes."""
        word = word.lower()

        def stem(*spellings: str, part: str = part_of_speech, shortest: int = 3) -> str | None:
            spellings = tuple(x for x in spellings if len(x) >= shortest)
            found = next(filter(None, (self._known(x, part) for x in spellings)), None)
            if found or depth == 1:
                return found
            return next(filter(None, (self._derived(x, part, 1) for x in spellings)), None)

        if word.endswith("'s"):
            return (found := stem(word[:-2], shortest=1)) and self._with_s(found)
        for clitic, sounds in _CLITICS.items():
            if word.endswith(clitic) and (found := stem(word[: -len(clitic)], shortest=1)):
                return self._joined(found, sounds)
        if word.endswith("s") and not word.endswith("ss"):
            singulars = (word[:-1], re.sub("ies$", "y", word), re.sub("es$", "", word))
            if found := stem(*(x for x in singulars if x != word)):
                return self._with_s(found)
        if word.endswith("ed") and (found := stem(*_stems(word[:-2]), part="VERB")):
            last = found[-1]
            return found + ("ᵻd" if last in "td" else "t" if last in "pkfθsʃʧ" else "d")
        for suffix, sounds in _SUFFIXES.items():
            if word.endswith(suffix):
                part = "VERB" if suffix in ("ing", "in'", "er", "able") else part_of_speech
                if found := stem(*_stems(word[: -len(suffix)], suffix), part=part):
                    return self._joined(found, sounds)
        for prefix, sounds in _PREFIXES.items():
            if word.startswith(prefix) and (found := stem(word[len(prefix) :], shortest=4)):
                return in_accent(sounds, self._accent) + found
        return None

    def _unknown(self, word: str) -> str:
        if _DRAWN_OUT.search(word):
            for shorter in (_DRAWN_OUT.sub(r"\1", word), _DRAWN_OUT.sub(r"\1\1", word)):
                if len(shorter) > 1 and (found := self._known(shorter)):
                    return found
        if not re.search("[aeiouy]", word):
            return self.letters(word)
        cuts = range(_SHORTEST_PART, len(word) - _SHORTEST_PART + 1)
        for cut in sorted(cuts, key=lambda cut: abs(2 * cut - len(word))):
            first, second = (self._dictionary.get(x) for x in (word[:cut], word[cut:]))
            if first and second and word[cut] not in "aeiou":
                return first + _secondary(second)
        return in_accent(guess_sounds(_DRAWN_OUT.sub(r"\1\1", word)), self._accent)

    def _joined(self, stem: str, ending: str) -> str:
        ending = in_accent(ending, self._accent)
        if stem.endswith("l") and ending.startswith("l"):
            return stem + ending[1:]
        # The British say a final r only when a vowel follows it.
        has_r = self._accent == "gb" and stem.endswith(("ə", "ɜː", "ɑː", "ɔː", "ɛː"))
        return stem + ("ɹ" if has_r and ending.lstrip("ˌ")[0] in VOWELS else "") + ending

    @staticmethod
    def _with_s(stem: str) -> str:
        last = stem[-1:]
        return stem and stem + ("ᵻz" if last in "szʃʒʧʤ" else "s" if last in "ptkfθ" else "z")


def _stems(base: str, suffix: str = "ed") -> list[str]:
    """How a word may have been spelled before `suffix` made it `base`, the likeliest first."""
    if base.endswith("i"):
        return [base[:-1] + "y", base + "e", base]
    if suffix[0] not in "aeiy":
        return [base]
    if len(base) > 2 and base[-1] == base[-2]:
        return [base, base[:-1]]
    # "hoping" is from "hope", since "hop" would have doubled its p.
    return (
        [base + "e", base] if re.search("[^aeiou][aeiouy][^aeiouwx]$", base) else [base, base + "e"]
    )


def _secondary(sounds: str) -> str:
    return sounds.replace("ˈ", "ˌ")
