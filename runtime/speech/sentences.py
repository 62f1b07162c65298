"""Cuts a text into the pieces that a voice speaks one at a time."""

import re
from collections.abc import Iterator

from runtime.speech.markdown import plain_blocks

# A voice reads a whole piece before it makes a sound, so the first is kept short.
FIRST_PIECE_CHARACTERS = 100
PIECE_CHARACTERS = 300

_CLOSERS = "\"')\\]\u201d\u2019\u00bb\u300d\u300f"
_WIDE_STOPS = "\u3002\uff01\uff1f\u0964\u061f"
_END = re.compile(rf"([.!?…{_WIDE_STOPS}]++)[{_CLOSERS}]*+")
_LAST_WORD = re.compile(r"[\w.]*+$")
_NEXT_WORD = re.compile(r" [\"'(\[\u201c\u2018]{0,3}(\w{0,12})(\.?)")
# What follows one of these belongs to it.
_LEADING_WORDS = frozenset(
    """mr mrs ms mx dr prof rev fr hon pres gov sen rep gen col maj capt cpt lt sgt cpl pvt cmdr
    adm mt messrs mme mlle vs v e.g i.e cf approx""".split()  # noqa: SIM905
)
_BEFORE_NUMBERS = frozenset(
    """no nos vol ch fig p pp sec art ext est ca c jan feb mar apr jun jul aug sep sept oct nov
    dec""".split()  # noqa: SIM905
)
# These may end a sentence too, which only the next word can tell.
_SHORT_FORMS = frozenset(
    """st jr sr inc ltd co corp bros ave blvd rd dept ft al ph.d""".split()  # noqa: SIM905
)
_SENTENCE_OPENERS = frozenset(
    """A After An And As At But For He Her His How However I If In It Its My Now Our She So That
    The Then There These They This We What When Where Who Why Yet You""".split()  # noqa: SIM905
)
_INITIALS = re.compile(r"(?:[A-Za-z]\.)++[A-Za-z]|[A-Z]")
# Where a long sentence is best cut, in order.
_BREAKS = (
    re.compile(rf"[,;:][{_CLOSERS}]? |[—\u3001\uff0c\uff1b]| [-\u2013] | (?=\()"),
    re.compile(r" (?=(?:and|but|or|because|which|that|when|while|where|who|so|if|with) )"),
    re.compile(r"(?<![\d.]) (?!\d)"),
    re.compile(" "),
)


def spoken_sentences(text: str) -> Iterator[str]:
    """The sentences of plain text or Markdown, with a long one in several parts."""
    limit = FIRST_PIECE_CHARACTERS
    for block in plain_blocks(text):
        # A heading or a list item has no full stop, but is spoken as if it had.
        for sentence in _sentences(f"{block}." if block[-1].isalnum() else block):
            start = 0
            while start < len(sentence):
                end = cut_position(sentence, start, limit)
                piece, start = sentence[start:end].strip(), end
                if any(character.isalnum() for character in piece):
                    yield piece
                    limit = PIECE_CHARACTERS


def cut_position(text: str, start: int, limit: int) -> int:
    """Where the piece that begins at `start` ends, if it may be `limit` long."""
    if len(text) - start <= limit:
        return len(text)
    # Neither side should be left with a word or two, which a voice speaks badly.
    shortest = limit // 5
    last = min(start + limit, len(text) - shortest)
    for pattern in _BREAKS:
        if ends := [match.end() for match in pattern.finditer(text, start + shortest, last)]:
            return ends[-1]
    return last


def _sentences(block: str) -> Iterator[str]:
    start = 0
    for end in _END.finditer(block):
        if _ends_sentence(block, end):
            yield block[start : end.end()].lstrip()
            start = end.end()
    yield block[start:].lstrip()


def _ends_sentence(block: str, end: re.Match[str]) -> bool:
    if end[1][-1] in _WIDE_STOPS:
        return True
    following = _NEXT_WORD.match(block, end.end())
    if not following:
        return False
    next_word = following[1]
    if next_word[:1].islower():
        # A dialogue tag, or the rest after an ellipsis; unless the writer uses no capitals.
        if end[0] not in (".", "!", "?"):
            return False
    elif end[0] != ".":
        return True
    if end[0] != ".":
        return True
    before = _LAST_WORD.search(block[max(0, end.start() - 12) : end.start()])
    word = before[0] if before else ""
    if word.lower() in _LEADING_WORDS and word != "ms":
        return False
    if word.lower() in _BEFORE_NUMBERS and next_word[:1].isdigit():
        return False
    if word.lower() in _SHORT_FORMS or (_INITIALS.fullmatch(word) and word != "I"):
        return next_word in _SENTENCE_OPENERS and not (len(next_word) == 1 and following[2])
    return not (next_word[:1].islower() and (word == "etc" or len(word) <= 3))
