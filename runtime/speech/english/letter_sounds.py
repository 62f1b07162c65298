"""Guesses the sound of a word that no dictionary has, in the American dictionary's notation.

Most such words are names, and invented names are mostly read as if they were Latin or Italian.
"""

# ruff: noqa: RUF001

import re
from dataclasses import dataclass

_C = "[bcdfghjklmnpqrstvwxz]"
_SILENT_E = "(?:[bcdfgklmnpstvz]|th)es?$"
_NO_VOWEL = "(?![aeiouyr]|h[aeiouy])"
# The first pattern that matches wins. Capitals in brackets are vowels that depend on the stress.
_RULES = (
    ("^kn|^gn|^pn|gn$", "n"), ("^ps", "s"), ("^wr|rh|rr", "ɹ"), ("^x", "z"), ("mb$|mn$", "m"),
    ("tion|ssion|cian", "ʃ ən"), ("(?<=[aeiou])sion", "ʒ ən"), ("sion", "ʃ ən"),
    ("[ct]ious", "ʃ əs"), ("(?<=.)ture", "ʧ əɹ"), ("ous$", "əs"), (f"(?<={_C})le$", "əl"),
    ("(?<=..)que$", "k"), ("(?<=..)gue$", "ɡ"), ("tch", "ʧ"), ("sch", "s k"),
    ("ch(?=[rl])|ck|kh|cq(?=u)", "k"), ("ch", "ʧ"), ("sh", "ʃ"), ("zh", "ʒ"), ("th", "θ"),
    ("ph", "f"), ("wh", "w"), ("qu", "k w"), ("dg(?=[eiy])", "ʤ"), ("eigh", "A"), ("igh", "I"),
    ("[ao]ugh", "ɔ"), ("^gh|gh(?=[aeiou])|gg|gu(?=[ei])", "ɡ"), ("gh", ""),
    ("ng(?![aeiouylr])", "ŋ"), ("n(?=k|g[aoulr])", "ŋ"), ("cc(?=[eiy])", "k s"),
    ("s?c(?=[eiy])", "s"), ("g(?=e|y|i[aou])", "ʤ"), ("(?<=[aeiouy])h(?![aeiouy])", ""),
    ("(?<=[bdgj])h", ""), ("^y(?=[aeiou])|(?<=[aeiou])y(?=[aeiou])", "j"),
    ("(?<=[bdglmnrvw])s$|(?<=[^aeiouptkf]e)s$", "z"),
    ("a[ie]r|are$|eir", "ɛɹ"), ("e[ae]r|ere$|ier$", "ɪɹ"), ("ire$|yre$", "Iəɹ"),
    ("ore$|o[oau]r", "ɔɹ"), ("ure$", "ʊɹ"), (f"ar{_NO_VOWEL}", "[AR]"),
    (f"or{_NO_VOWEL}", "ɔɹ"), (f"[eiuy]r{_NO_VOWEL}", "[ER]"), ("eau", "O"),
    ("(?<=..)(?:ey|ie)$", "[Y]"), ("a[iye]|e[iy]", "A"), ("a(?=y)", "A"), ("a[uw]", "ɔ"),
    ("ee|ea(?!$)", "i"), ("oo|ue$|ew|eu|ui", "u"), ("oa|oe$|ow$", "O"), ("o[uw]", "W"),
    ("o[iy]", "Y"), ("aa", "ɑ"), (f"(?<=[aeiouy]{_C})e(?=s?$)|(?<=[aeiouy]{_C}{_C})e$", ""),
    (f"a(?={_SILENT_E})", "A"), (f"e(?={_SILENT_E})", "i"), (f"[iy](?={_SILENT_E})", "I"),
    (f"o(?={_SILENT_E})", "O"), (f"u(?={_SILENT_E})", "u"),
    ("a", "[A]"), ("e", "[E]"), ("i", "[I]"), ("o", "[O]"), ("u", "[U]"), ("y", "[Y]"),
    ("cc?|q", "k"), ("g", "ɡ"), ("j", "ʤ"), ("r", "ɹ"), ("x", "k s"),
)  # fmt: skip
_PATTERN = re.compile(
    "|".join(f"({pattern})" for pattern, _ in _RULES) + r"|(?P<plain>[a-z])(?P=plain)?"
)
# Stressed in a closed syllable, stressed in an open one, unstressed, and last or before a vowel.
_VOWEL_FORMS = {
    "[A]": ("æ", "ɑ", "ə", "ə"),
    "[E]": ("ɛ", "ɛ", "ə", "i"),
    "[I]": ("ɪ", "i", "ɪ", "i"),
    "[O]": ("ɑ", "O", "ə", "O"),
    "[U]": ("ʌ", "u", "ə", "u"),
    "[Y]": ("ɪ", "I", "ɪ", "i"),
    "[AR]": ("ɑɹ", "ɑɹ", "ɑɹ", "ɑɹ"),
    "[ER]": ("ɜɹ", "ɜɹ", "əɹ", "əɹ"),
}
_VOWEL_STARTS = "[AIOWYiuɑɔəɛɪʊ"
_STRESSED_ENDING = re.compile(r"(?:ette|elle|esse|ique|esque|een|eer|oon|ese|ee)s?$")
_AFTER_STRESS = re.compile(r"(?:[aeiou]|[ts]ion|ics?|[iy][aeou][nlms]|ious)$|[aio]s$")


@dataclass
class _Syllable:
    onset: str
    vowel: str
    # The consonant letters up to the next vowel. Two close the syllable.
    letters_after: int = 0


def guess_sounds(word: str) -> str:
    """`word` is in lower-case letters from a to z."""
    syllables: list[_Syllable] = []
    consonants = ""
    for match in _PATTERN.finditer(word):
        sounds = match["plain"] or _RULES[(match.lastindex or 1) - 1][1]
        for sound in sounds.split():
            if sound[0] in _VOWEL_STARTS:
                syllables.append(_Syllable(consonants, sound))
                consonants = ""
            else:
                consonants += sound
                if syllables:
                    is_doubled = len(match[0]) == 2 and match[0] in (match[0][0] * 2, "ck")
                    syllables[-1].letters_after += 1 + is_doubled
    if not syllables:
        return consonants
    stressed = _stressed_index(word, syllables)
    parts = [_spoken(syllables, index, stressed) for index in range(len(syllables))]
    return "".join(parts) + consonants


def _stressed_index(word: str, syllables: list[_Syllable]) -> int:
    last = len(syllables) - 1
    if last == 0 or _STRESSED_ENDING.search(word):
        return last
    if last == 1:
        return 0
    penultimate = syllables[-2]
    if penultimate.vowel in ("[I]", "[E]", "[Y]") and not penultimate.letters_after:
        return last - 2
    is_heavy = penultimate.letters_after > 1 or len(penultimate.vowel) != len("[A]")
    return last - 1 if is_heavy or _AFTER_STRESS.search(word) else last - 2


def _spoken(syllables: list[_Syllable], index: int, stressed: int) -> str:
    syllable = syllables[index]
    is_last = index == len(syllables) - 1
    mark = "ˈ" if index == stressed else "ˌ" if index == stressed - 2 else ""
    if syllable.vowel not in _VOWEL_FORMS:
        return syllable.onset + mark + syllable.vowel
    closed, opened, weak, final = _VOWEL_FORMS[syllable.vowel]
    is_closed = syllable.letters_after > (0 if is_last else 1)
    if not mark:
        is_full = index == 0 and is_closed and not is_last
        vowel = closed if is_full else weak if syllable.letters_after else final
    elif is_closed:
        vowel = closed
    elif not is_last and syllables[index + 1].onset == "ɹ" and syllable.vowel == "[O]":
        vowel = "ɔ"
    elif syllable.vowel == "[E]" and not syllable.letters_after:
        vowel = final
    else:
        # English shortens a stressed vowel with two more syllables after it.
        is_early = len(syllables) - index > 2 and syllable.letters_after > 0
        is_before_ia = is_early and not syllables[index + 1].letters_after
        is_short = is_early and (not is_before_ia or syllable.vowel in ("[I]", "[Y]"))
        vowel = closed if is_short and syllable.vowel != "[U]" else opened
    return syllable.onset + mark + vowel
