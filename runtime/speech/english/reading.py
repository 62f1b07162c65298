"""Rewrites English as it is read aloud: only words, and the marks that make a pause."""

import re
import unicodedata

from runtime.speech.english import numbers
from runtime.speech.english.quantities import QUANTITY_RULES, rules

# What decomposing a character would lose, or cannot do.
_CHARACTERS = str.maketrans(
    {
        "\u2018": "'", "\u2019": "'", "\u02bc": "'", "\u2032": "'", "\u201c": '"', "\u201d": '"',
        "\u2033": '"', "\u2212": "-", "\u2010": "-", "\u2011": "-", "\u2044": "/", "²": "^2",
        "³": "^3", "ß": "ss", "æ": "ae", "Æ": "Ae", "œ": "oe", "Œ": "Oe", "ø": "o", "Ø": "O",
        "ð": "th", "þ": "th", "Þ": "Th", "ł": "l", "Ł": "L", "đ": "d", "\u0131": "i", "™": "",
        "\u00ad": "", "\u00d7": " times ", "ñ": "ny",
        **{x: f" {unicodedata.normalize('NFKD', x)}".replace("\u2044", "/") for x in "¼½¾⅓⅔⅕⅛⅜⅝⅞"},
    }
)  # fmt: skip
_SYMBOLS = {
    "&": "and", "+": "plus", "=": "equals", "@": "at", "%": "percent", "°": "degrees",
    "÷": "divided by", "±": "plus or minus", "≈": "about", "≠": "is not equal to",
    "≤": "is at most", "≥": "is at least", "→": "to", "§": "section", "©": "copyright",
    "∞": "infinity", "√": "the square root of", "π": "pi", "\u03b1": "alpha", "β": "beta",
    "\u03b3": "gamma", "δ": "delta", "Δ": "delta", "θ": "theta", "λ": "lambda", "μ": "micro",
    "\u03c3": "sigma", "Ω": "omega", "$": "dollar", "€": "euro", "£": "pound",
}  # fmt: skip
# With or without a full stop.
_TITLES = {
    "Mr": "Mister", "Mrs": "Missus", "Ms": "Miz", "Dr": "Doctor", "Prof": "Professor",
    "St": "Saint", "Mt": "Mount", "Ft": "Fort", "Capt": "Captain", "Cpt": "Captain",
    "Lt": "Lieutenant", "Sgt": "Sergeant", "Cpl": "Corporal", "Pvt": "Private",
    "Cmdr": "Commander",
}  # fmt: skip
# These are words or names too, so they need their full stop.
_DOTTED_TITLES = {
    "Gen": "General", "Col": "Colonel", "Maj": "Major", "Adm": "Admiral", "Rev": "Reverend",
    "Fr": "Father", "Hon": "Honorable", "Gov": "Governor", "Sen": "Senator",
    "Rep": "Representative", "Pres": "President",
}  # fmt: skip
_SHORT_FORMS = {
    "St": "Street", "Dr": "Drive", "Ave": "Avenue", "Blvd": "Boulevard", "Rd": "Road",
    "Jr": "Junior", "Sr": "Senior", "Inc": "Incorporated", "Ltd": "Limited", "Corp": "Corporation",
    "Bros": "Brothers", "Dept": "Department", "dept": "department", "approx": "approximately",
    "Approx": "Approximately", "etc": "et cetera", "vs": "versus", "Vs": "versus", "VS": "versus",
    "e.g": "for example", "E.g": "For example", "i.e": "that is", "I.e": "That is", "cf": "compare",
    "et al": "and others", "Ph.D": "P.H.D. ", "PhD": "P.H.D. ", "aka": "A.K.A. ", "w/o": "without",
    "N/A": "N.A. ", "n/a": "N.A. ", "and/or": "and or", "misc": "miscellaneous",
}  # fmt: skip
_BEFORE_NUMBERS = {
    "no": "number", "nos": "numbers", "vol": "volume", "ch": "chapter", "fig": "figure",
    "p": "page", "pp": "pages", "sec": "section", "ext": "extension", "ca": "circa", "c": "circa",
}  # fmt: skip
_WEEKDAYS = {
    "Mon": "Monday", "Tue": "Tuesday", "Tues": "Tuesday", "Wed": "Wednesday", "Thu": "Thursday",
    "Thurs": "Thursday", "Fri": "Friday", "Sat": "Saturday", "Sun": "Sunday",
}  # fmt: skip
_ADDRESS_MARKS = {".": "dot", "/": "slash", "@": "at", "-": "dash", "_": "underscore", ":": "colon"}
_ENDINGS = "com|org|net|edu|gov|io|ai|co|uk|dev|app|txt|md|py|js|json|pdf|png|jpg|exe|html|cpp|gguf"
_NUMBERED = "War|Chapter|Part|Act|Scene|Book|Volume|Episode|Type|Phase|Stage|Level|Class|Section"
_ROMAN = r"(?=[IVXL])(?:XL|L?X{0,3})(?:IX|IV|V?I{0,3})"
# A full stop that ends the text also ends its sentence, and stays.
_STOP = r"(?:\.(?![\"')]*+$))?"


def _any_of(table: dict[str, str]) -> str:
    return "|".join(map(re.escape, sorted(table, key=len, reverse=True)))


def _address(match: re.Match[str]) -> str:
    """A web or e-mail address, or a file's name. Nobody reads a scheme or a query aloud."""
    text = match[0].rstrip(".,;:!?)\"'")
    address = re.sub(r"^(?:https?://|mailto:)|[?#].*", "", text).rstrip("/")
    words = [
        _ADDRESS_MARKS.get(part) or (part.upper() if part in ("io", "ai", "uk", "www") else part)
        for part in re.findall(r"[A-Za-z]+|\d+|[./@_:-]", address)
    ]
    return " ".join(words) + match[0][len(text) :]


def _title(match: re.Match[str]) -> str:
    name = match[1].capitalize()
    before = match.string[max(0, match.start() - 30) : match.start()]
    # "Elm St. Tuesday" is a street, though "Visit St. Paul" is not.
    if name in ("St", "Dr") and re.search(r"(?:[a-z\d,] [A-Z][a-z]+|\d(?:st|nd|rd|th)) $", before):
        return match[0]
    return (_TITLES | _DOTTED_TITLES)[name]


def _regnal(match: re.Match[str]) -> str:
    return f"{match[1]} the {numbers.ordinal(numbers.roman_value(match[2]))}"


def _initials(match: re.Match[str]) -> str:
    letters = "".join(f"{letter}." for letter in match[0].upper().replace(".", ""))
    return f"{letters} ." if match.end() == len(match.string) else f"{letters} "


_WORD_RULES = rules(
    (
        r"\b(?:https?://|www\.)[^\s<>\"]++"
        r"|(?<![\w.+-])[\w.+-]{1,64}+@[\w-]++(?:\.[\w-]++)++"
        rf"|(?<![\w.-])(?:[\w-]++\.){{1,5}}(?:{_ENDINGS})\b(?:/[^\s<>\"]*+)?",
        _address,
    ),
    (rf"\b({_any_of(_TITLES)}|(?:MRS?|DR)(?=\.))\b\.?(?= [A-Z])", _title),
    (rf"\b({_any_of(_DOTTED_TITLES)})\.(?= [A-Z])", _title),
    (rf"\b(Mrs?)\b{_STOP}", _title),
    (rf"\b({_any_of(_SHORT_FORMS)})\b{_STOP}", lambda x: _SHORT_FORMS[x[1]]),
    (
        rf"(?i)(?<![\w.'])(?<!\d )({_any_of(_BEFORE_NUMBERS)})\. ?(?=\d)",
        lambda x: f"{_BEFORE_NUMBERS[x[1].lower()]} ",
    ),
    (
        rf"\b({_any_of(_WEEKDAYS)})\.?(?=,? (?:\d|[A-Z][a-z]{{2,8}}\.? \d))",
        lambda x: _WEEKDAYS[x[1]],
    ),
    # A stammer, as in "W-wait", would be read as the letter's name.
    (r"(?i)(?<![\w'-])(?!d-day|t-test|b-boy)([cstw]h|[b-df-hj-np-tv-z])-(?:\1-)*+(?=\1[a-z])", ""),
    # Alone, the dictionary takes these for a note of music and a French word.
    (r"\b([RrDd])e-(?=[a-z]{3})", r"\1ee "),
    (r"\bw/(?= )", "with"),
    (r"\b([CF])#", r"\1 sharp"),
    (r"(?<=[a-z] )v\.(?= [A-Z])", "versus"),
    (
        rf"\b({_NUMBERED}) ({_ROMAN})\b(?!')(?:(?<! I)|(?<=War I)|(?! [a-z]))",
        lambda x: f"{x[1]} {numbers.cardinal(numbers.roman_value(x[2]))}" if x[2] else x[0],
    ),
    (r"\bWW(II|I)\b", lambda x: f"World War {numbers.cardinal(len(x[1]))}"),
    (rf"\b([A-Z][a-z]++) (?=[IVX]{{2}})({_ROMAN})\b(?<=[IVX])", _regnal),
    (r"~ ?(?=[$£€]?\d)", " about "),
    (r"(?<=[\w ])/(?=(?:hour|day|week|month|year|night|person)\b)", " per "),
)
_MARK_RULES = rules(
    (r"[-=]>", " to "),
    (r"(?<= )!=(?= )", "≠"),
    (r"(?<= )<=(?= )", "≤"),
    (r"(?<= )>=(?= )", "≥"),
    (r"(?<= )<(?= )", "is less than"),
    (r"(?<= )>(?= )", "is greater than"),
    ("==", "="),
    # The letters of a Greek word are no symbols.
    (r"[\u0370-\u03ff]++", lambda x: x[0] if set(x[0]) <= _SYMBOLS.keys() else " "),
    (_any_of(_SYMBOLS), lambda x: f" {_SYMBOLS[x[0]]} "),
    # Initials keep their full stops, by which they are known from words.
    (r"(?<![\w.])(?:[A-Za-z]\.){2,}+(?:[A-Za-z]\b)?", _initials),
    (r"(?<![\w.'])([A-HJ-Z])\.(?= [A-Z])", r"\1"),
    (r"\.{2,}+(?=[\"')]*+$)", "."),
    (r"\.{2,}+|[()\[\]{}\u2013\u2014]|-{2,}+| - ", ", "),
    (r"(?<=[a-z])\.(?=[a-z])", " dot "),
    (r"[^A-Za-z',.;:!?]++", " "),
    (r"(?<![A-Za-z])'++(?![A-Za-z])", ""),
    (r"(?<!\.[A-Z]\.) ++(?=[,.;:!?])| ++(?=[,;:!?])", ""),
    (r"[,;:]++(?=[.!?])|(?<=[,;:!?])[,;:]++|(?<=[a-z]\.),|^[ ,.;:!?]++", ""),
    (r"  ++", " "),
)


def read_aloud(text: str) -> str:
    """Initials come back as "U.S.", and letters of other alphabets are left out."""
    text = " ".join(_plain_characters(text).split())
    for pattern, reading in (*_WORD_RULES, *QUANTITY_RULES, *_MARK_RULES):
        text = pattern.sub(reading, text)
    return text.strip()


def _plain_characters(text: str) -> str:
    text = unicodedata.normalize("NFC", text).translate(_CHARACTERS)
    return "".join(
        str(unicodedata.decimal(character, character))
        for character in unicodedata.normalize("NFKD", text)
        if not unicodedata.combining(character)
    )
