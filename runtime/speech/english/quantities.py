"""Writes out whatever has digits: dates, times, money, measures and plain numbers."""

import re
from collections.abc import Callable

from runtime.speech.english import numbers

Rule = tuple[re.Pattern[str], str | Callable[[re.Match[str]], str]]

_MONTHS = (
    "January", "February", "March", "April", "May", "June", "July", "August", "September",
    "October", "November", "December",
)  # fmt: skip
_MONTH = rf"(?:{'|'.join(_MONTHS)}|(?:Sept|{'|'.join(x[:3] for x in _MONTHS)})\b(?:\.(?= \d))?)"
_DAY = r"(0?[1-9]|[12]\d|3[01])(?:st|nd|rd|th)?"
# The look behind starts a match only at a number's first digit, which keeps time linear.
_NUMBER = r"(?<!\d)(?:\d{1,3}(?:,\d{3}){1,6}(?!\d)|\d++)(?:\.\d++)?+|(?<![\w.])\.\d++"
_YEAR = r"(?:1\d|20)\d\d"
_DASH = "[-\u2013]"
_MERIDIEM = r" ?([AaPp])(?:\.[Mm]\b(?:\.(?!$))?|[Mm]\b)"
# One, several, and the same of its hundredth.
_CURRENCIES = {
    "$": ("dollar", "dollars", "cent", "cents"),
    "£": ("pound", "pounds", "penny", "pence"),
    "€": ("euro", "euros", "cent", "cents"),
    "¥": ("yen", "yen", "", ""),
    "₹": ("rupee", "rupees", "", ""),
}
_CURRENCY = f"[{''.join(_CURRENCIES)}]"
_SCALES = {"k": "thousand", "m": "million", "b": "billion", "bn": "billion", "t": "trillion"}
_SCALE = r"( (?:thousand|million|billion|trillion)\b|(?:[kKmMBT]|bn)\b)?"
# A tilde marks where the plural's s goes, and a bar divides one from several.
_UNITS = {
    "km": "kilometer~", "m": "meter~", "cm": "centimeter~", "mm": "millimeter~",
    "nm": "nanometer~", "mi": "mile~", "yd": "yard~", "ft": "foot|feet", "kg": "kilogram~",
    "g": "gram~", "mg": "milligram~", "lb": "pound~", "lbs": "pound~", "oz": "ounce~",
    "L": "liter~", "ml": "milliliter~", "mL": "milliliter~", "gal": "gallon~", "tsp": "teaspoon~",
    "tbsp": "tablespoon~", "h": "hour~", "hr": "hour~", "hrs": "hour~", "min": "minute~",
    "mins": "minute~", "s": "second~", "sec": "second~", "secs": "second~", "ms": "millisecond~",
    "yr": "year~", "yrs": "year~", "mph": "mile~ per hour", "km/h": "kilometer~ per hour",
    "kph": "kilometer~ per hour", "m/s": "meter~ per second", "kB": "kilobyte~", "KB": "kilobyte~",
    "MB": "megabyte~", "GB": "gigabyte~", "TB": "terabyte~", "KiB": "kibibyte~", "MiB": "mebibyte~",
    "GiB": "gibibyte~", "MB/s": "megabyte~ per second", "GB/s": "gigabyte~ per second",
    "Mbps": "megabit~ per second", "Gbps": "gigabit~ per second", "Hz": "hertz",
    "kHz": "kilohertz", "MHz": "megahertz", "GHz": "gigahertz", "W": "watt~", "kW": "kilowatt~",
    "MW": "megawatt~", "kWh": "kilowatt hour~", "V": "volt~", "mAh": "milliamp hour~",
    "dB": "decibel~", "kcal": "kilocalorie~", "px": "pixel~", "fps": "frame~ per second",
    "°C": "degree~ Celsius", "°F": "degree~ Fahrenheit", "°": "degree~", "%": "percent",
    "¢": "cent~", "USD": "U.S. dollar~", "EUR": "euro~", "GBP": "pound~",
    "sq ft": "square foot|square feet",
}  # fmt: skip
_UNIT = "|".join(map(re.escape, sorted(_UNITS, key=len, reverse=True)))


def _month(text: str) -> str:
    return next(name for name in _MONTHS if name.startswith(text[:3]))


def _date(month: str, day: str, year: str | None) -> str:
    words = f"{month} {numbers.ordinal(int(day))}"
    if year and len(year) == 2:
        return f"{words}, {numbers.pair(int(year))}"
    return f"{words}, {numbers.year(int(year))}" if year else words


def _numeric_date(match: re.Match[str]) -> str:
    first, second = int(match[1]), int(match[3])
    # The month is first, as in America, unless it cannot be or the marks are European.
    month, day = (second, first) if first > 12 or match[2] == "." else (first, second)
    if not (1 <= month <= 12 and 1 <= day <= 31):
        return match[0]
    return _date(_MONTHS[month - 1], str(day), match[4])


def _day_first_date(match: re.Match[str]) -> str:
    words = f"the {numbers.ordinal(int(match[1]))} of {_month(match[2])}"
    return f"{words}, {numbers.year(int(match[3]))}" if match[3] else words


def _time(match: re.Match[str]) -> str:
    hours, minutes, seconds = (int(match[x] or 0) for x in (1, 2, 3))
    words = numbers.cardinal(hours)
    if minutes:
        words += f" {numbers.pair(minutes)}"
    elif not match[4]:
        words += " o'clock" if 1 <= hours <= 12 else " hundred"
    if seconds:
        words += f" and {_counted(str(seconds), 'second~')}"
    return f"{words} {match[4].upper()}.M. " if match[4] else words


def _phone(match: re.Match[str]) -> str:
    groups = ", ".join(map(numbers.digits, re.findall(r"\d+", match[0])))
    return f"plus {groups}" if match[0].startswith("+") else groups


def _money(symbol: str, number: str, scale: str | None) -> str:
    one, several, small_one, small_several = _CURRENCIES[symbol]
    if scale:
        return f" {numbers.amount(number)} {_SCALES.get(scale.lower(), scale.strip())} {several} "
    whole, _, cents = number.partition(".")
    if len(cents) != 2 or not small_one:
        return f" {_counted(number, f'{one}|{several}')} "
    parts = []
    if whole.strip("0") or cents == "00":
        parts.append(_counted(whole or "0", f"{one}|{several}"))
    if cents != "00":
        parts.append(_counted(cents.lstrip("0"), f"{small_one}|{small_several}"))
    return f" {' and '.join(parts)} "


def _counted(number: str, unit: str) -> str:
    one, _, several = unit.partition("|")
    name = one.replace("~", "") if number == "1" else (several or one).replace("~", "s")
    return f"{numbers.amount(number)} {name}"


def _measure(match: re.Match[str]) -> str:
    unit = _UNITS[match[2]]
    if match[3]:
        unit = "|".join(("square " if match[3] == "2" else "cubic ") + x for x in unit.split("|"))
    return f" {_counted(match[1], unit)} "


def _fraction(match: re.Match[str]) -> str:
    numerator, denominator = int(match[2]), int(match[3])
    if not (0 < numerator < denominator and (denominator <= 16 or denominator in (32, 64, 100))):
        joint = " " if (numerator, denominator) in ((24, 7), (50, 50), (20, 20)) else " over "
        if denominator in (5, 10, 20, 100) and joint != " " and numerator <= denominator:
            joint = " out of "
        return f"{match[1] or ''} {match[2]}{joint}{match[3]}"
    words = numbers.fraction(numerator, denominator)
    if match[1]:
        words = f"{numbers.amount(match[1])} and {re.sub('^one (?!e)', 'a ', words)}"
    unit = match[4] and _UNITS[match[4]]
    if not unit:
        return words
    name = _counted("2" if match[1] else "1", unit).partition(" ")[2]
    return (
        f"{words} {name}"
        if match[1]
        else f"{words} of {'an' if name[0] in 'aeiou' else 'a'} {name}"
    )


def _dotted(match: re.Match[str]) -> str:
    parts = match[2].split(".")
    joint = " dot " if len(parts) == 4 and not match[1] else " point "
    return ("version " if match[1] else "") + joint.join(map(numbers.amount, parts))


def _year_range(match: re.Match[str]) -> str:
    last = int(match[2])
    return f"{numbers.year(int(match[1]))} to {numbers.year(last)}"


def _plain(match: re.Match[str]) -> str:
    before, after = (
        match.string[max(0, match.start() - 12) : match.start()],
        match.string[match.end() :][:12],
    )
    # A plural after it makes it a count, as in "1500 soldiers", unless "in" or the like leads.
    is_dated = re.search(r"(?i)\b(?:in|since|by|until|year|the) $", before)
    is_count = re.match(r" (?:people|men|women|(?!was|has|its|this)[a-z]{2,}[^isu\W]s)\b", after)
    if re.fullmatch(_YEAR, match[0]) and (is_dated or not is_count):
        return f" {numbers.year(int(match[0]))} "
    return f" {numbers.amount(match[0])} "


def rules(*pairs: tuple[str, str | Callable[[re.Match[str]], str]]) -> tuple[Rule, ...]:
    return tuple((re.compile(pattern, re.ASCII), reading) for pattern, reading in pairs)


# In order: each takes its digits before a more general one can.
QUANTITY_RULES = rules(
    (
        rf"\b({_YEAR})-(0[1-9]|1[0-2])-{_DAY}(?:T(?=\d)|\b)",
        lambda x: _date(_MONTHS[int(x[2]) - 1], x[3], x[1]) + " ",
    ),
    (rf"(?<![\d./])(\d\d?)([/.-])(\d\d?)\2({_YEAR}|(?<=/)\d\d)\b(?![./]\d)", _numeric_date),
    (
        rf"\b({_MONTH}) {_DAY}{_DASH}{_DAY}\b",
        lambda x: f"{_date(_month(x[1]), x[2], None)} to {numbers.ordinal(int(x[3]))}",
    ),
    (
        rf"(?:\b[Tt]he )?(?<![\d.:,])\b{_DAY} (?:of )?({_MONTH})(?!\w| \d\d?\b)(?:,? ({_YEAR})\b)?",
        _day_first_date,
    ),
    (
        rf"\b({_MONTH}) {_DAY}\b(?![:.,]\d)(?:,? ({_YEAR})\b)?",
        lambda x: _date(_month(x[1]), x[2], x[3]),
    ),
    (rf"\b({_MONTH}) ({_YEAR})\b", lambda x: f"{_month(x[1])} {numbers.year(int(x[2]))}"),
    (r"(?<![\w+])\+\d{1,3}(?:[ .-]\(?\d{2,6}\)?){2,5}(?!\d)", _phone),
    (r"(?<![\w-])(?:1[ -])?(?:\(\d{3}\) ?|\d{3}[.-])\d{3}[.-]\d{4}\b", _phone),
    (r"(?<![\w-])(?!\d\d0-\d\d[05]0)\d{3}-\d{4}\b(?!-)", _phone),
    (r"(?i)(?<=call |dial )(?:911|999|112)\b", _phone),
    (
        rf"(?<=\d\d:\d\d) ?{_DASH} ?(?=\d)|(?<=\d:\d\d){_DASH}(?=\d)|(?<=[\d ][ap]m){_DASH}(?=\d)",
        " to ",
    ),
    (rf"(?<![\d:.])(1?\d){_DASH}(?=\d\d?(?::\d\d)?{_MERIDIEM})", r"\1 to "),
    (
        rf"(?<![\d:.])([01]?\d|2[0-4])(?=:\d|{_MERIDIEM.replace('([AaPp])', '[AaPp]')})"
        rf"(?::([0-5]\d)(?::([0-5]\d))?(?!\d)|(?!:))(?:{_MERIDIEM})?",
        _time,
    ),
    (r"(?<=\d):(?=\d)", " to "),
    (r"(?<![\w.])[vV](?=\d)()(\d++(?:\.\d++)*+)", lambda x: f"version {_dotted(x)}"),
    (r"(?<![\d.])()(\d++(?:\.\d++){2,}+)", _dotted),
    (rf"(?<![\d.,])({_YEAR}){_DASH}({_YEAR}|\d\d)\b(?![-%.,]\d)(?! ?(?:{_UNIT})\b)", _year_range),
    (rf"({_CURRENCY})({_NUMBER}){_DASH}\1?({_NUMBER})", r"\2 to \1\3"),
    (r"(?<=\d) - (?=\d[\d.]{0,20} ?=)", " minus "),
    (rf"(?<![\w.-])({_NUMBER})(%?)(?:-| ?\u2013 ?)(?=(?:{_NUMBER})(?!-\d))", r"\1\2 to "),
    (rf"(?<![\w)%.-])-(?={_CURRENCY}?\.?\d)", " minus "),
    (rf"(?:\bUS)?({_CURRENCY}) ?({_NUMBER}){_SCALE}", lambda x: _money(x[1], x[2], x[3])),
    (rf"({_NUMBER}) ?({_CURRENCY})", lambda x: _money(x[2], x[1], None)),
    (
        rf"(?<![\d/.])(?:(\d{{1,3}}) )?(\d{{1,3}})/(\d{{1,3}})(?![\d/])(?: ?({_UNIT})(?![\w']))?",
        _fraction,
    ),
    (
        r"(?<![\d'])(\d)' ?(\d\d?)(?:\"|'')",
        lambda x: f"{_counted(x[1], 'foot|feet')} {_counted(x[2], 'inch|inches')}",
    ),
    (r"'?\b((?:1\d|20)?\d0)'?s\b", lambda x: numbers.plural(numbers.year(int(x[1])))),
    (
        r"(?i)(?<![\d.])(\d{1,3}(?:,\d{3}){1,3}|\d{1,9})(?:st|nd|rd|th)\b",
        lambda x: numbers.ordinal(int(x[1].replace(",", ""))),
    ),
    (r"(?<=\d) ?x ?(?=\d)(?<!\b0x)", " by "),
    (r"(?<=\d)x\b", " times"),
    (r"(?<=\d)[eE](-?)\+?(?=\d{1,3}\b)", lambda x: f" times ten to the {'minus ' if x[1] else ''}"),
    (rf"(?<![A-Za-z])({_NUMBER}) ?({_UNIT})(?:\^([23]))?(?![\w']|-[A-Za-z])", _measure),
    (rf"(?<![A-Za-z])({_NUMBER})k\b", lambda x: f"{numbers.amount(x[1])} thousand"),
    (r"\^2(?![\d.])|\^2(?=\.(?!\d))", " squared"),
    (r"\^3(?![\d.])|\^3(?=\.(?!\d))", " cubed"),
    (r"\^(?=\d| minus)", " to the power of "),
    (r"#(?=\d)", " number "),
    (r"(?<=\d)([A-Za-z])\b", lambda x: f" {x[1].upper()}"),
    (_NUMBER, _plain),
)
