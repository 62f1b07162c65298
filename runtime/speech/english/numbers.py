"""Numbers as English words."""

_SMALL = (
    "zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven",
    "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen",
)  # fmt: skip
_TENS = ("twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety")
_SCALES = (
    (10**12, "trillion"),
    (10**9, "billion"),
    (10**6, "million"),
    (1000, "thousand"),
    (100, "hundred"),
)
_ORDINALS = {
    "one": "first", "two": "second", "three": "third", "five": "fifth", "eight": "eighth",
    "nine": "ninth", "twelve": "twelfth",
}  # fmt: skip
_ROMAN = {"I": 1, "V": 5, "X": 10, "L": 50}
_MOST_DIGITS = 15
# Without commas, a longer one is an identifier and not an amount.
_MOST_BARE_DIGITS = 9


def cardinal(number: int) -> str:
    if number < 20:
        return _SMALL[number]
    if number < 100:
        head, rest = _TENS[number // 10 - 2], number % 10
    else:
        size, name = next(scale for scale in _SCALES if scale[0] <= number)
        head, rest = f"{cardinal(number // size)} {name}", number % size
    return f"{head} {cardinal(rest)}" if rest else head


def ordinal(number: int) -> str:
    head, space, last = cardinal(number).rpartition(" ")
    regular = f"{last[:-1]}ieth" if last.endswith("y") else f"{last}th"
    return head + space + _ORDINALS.get(last, regular)


def digits(text: str) -> str:
    return " ".join(_SMALL[int(digit)] for digit in text if digit.isdigit())


def pair(number: int) -> str:
    """The last two digits of a year or a time."""
    return f"oh {_SMALL[number]}" if number < 10 else cardinal(number)


def year(number: int) -> str:
    century, rest = divmod(number, 100)
    if century < 10 or (century % 10 == 0 and rest < 10):
        return cardinal(number)
    return f"{cardinal(century)} {pair(rest) if rest else 'hundred'}"


def amount(text: str) -> str:
    """A number as it is written, such as 1,250.75 or .5 or 007."""
    whole, _, decimals = text.partition(".")
    bare = whole.replace(",", "")
    most_digits = _MOST_DIGITS if "," in whole else _MOST_BARE_DIGITS
    is_code = not bare or bare.startswith("0") or len(bare) > most_digits
    words = digits(bare) if is_code else cardinal(int(bare))
    return f"{words} point {digits(decimals)}".lstrip() if decimals else words


def fraction(numerator: int, denominator: int) -> str:
    if denominator == 2:
        return f"{cardinal(numerator)} {'half' if numerator == 1 else 'halves'}"
    name = "quarter" if denominator == 4 else ordinal(denominator).removeprefix("one ")
    return f"{cardinal(numerator)} {name}{'' if numerator == 1 else 's'}"


def plural(words: str) -> str:
    """As in the nineteen sixties."""
    if words.endswith("y"):
        return f"{words[:-1]}ies"
    return f"{words}es" if words.endswith("x") else f"{words}s"


def roman_value(numeral: str) -> int:
    values = [_ROMAN[letter] for letter in numeral]
    return sum(-x if x < after else x for x, after in zip(values, [*values[1:], 0], strict=True))
