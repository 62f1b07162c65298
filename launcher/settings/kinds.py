"""The types of option values. Each reads both a flag's words and whatever a file may hold."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Generic, TypeVar

T_co = TypeVar("T_co", covariant=True)

_SWITCH_WORDS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(
    ("false", "no", "off", "0"), False
)


class Kind(ABC, Generic[T_co]):
    placeholder = "VALUE"
    # What the flag means with no word after it, if it may stand alone.
    bare: object = None

    @abstractmethod
    def parse(self, raw: object) -> T_co:
        """Raises ValueError, with the fault as a clause if there is more to say than `expected`."""

    @property
    @abstractmethod
    def expected(self) -> str:
        """Continues "must be ..."."""

    @property
    def words(self) -> int | str | None:
        """As argparse's nargs."""
        return None if self.bare is None else "?"

    def is_unset(self, raw: object) -> bool:
        """KoboldCpp's versions and launchers write "unset" in all these ways."""
        items = raw if isinstance(raw, list) else [raw]
        return raw is False or all(item in (None, "") for item in items)


class Switch(Kind[bool]):
    words = 0
    expected = "true or false"
    bare = True

    def parse(self, raw: object) -> bool:
        word = str(raw).strip().lower().removesuffix(".0")
        if word not in _SWITCH_WORDS:
            raise ValueError
        return _SWITCH_WORDS[word]

    def is_unset(self, raw: object) -> bool:
        return raw is not False and super().is_unset(raw)


@dataclass(frozen=True)
class Integer(Kind[int]):
    minimum: int = -(2**31)
    maximum: int = 2**31 - 1
    bare: int | None = None
    # For a key that was once a switch: what its stored true means. False is then 0.
    when_true: int | None = None
    # Allowed although below the minimum.
    special: int | None = None
    placeholder = "N"

    @property
    def expected(self) -> str:
        special = "" if self.special is None else f"{self.special} or "
        if self.maximum < Integer.maximum:
            return f"{special}a whole number from {self.minimum} to {self.maximum}"
        if self.minimum > Integer.minimum:
            return f"{special}a whole number, {self.minimum} or more"
        return "a whole number"

    def parse(self, raw: object) -> int:
        if self.when_true is not None and str(raw).lower() in ("true", "false"):
            return self.when_true if Switch().parse(raw) else 0
        number = Number().parse(raw)
        if number > self.maximum == Integer.maximum:
            raise ValueError(f"cannot be more than {self.maximum}")
        in_range = self.minimum <= number <= self.maximum or number == self.special
        if not (number.is_integer() and in_range):
            raise ValueError
        return int(number)

    def is_unset(self, raw: object) -> bool:
        return not (raw is False and self.when_true is not None) and super().is_unset(raw)


@dataclass(frozen=True)
class Number(Kind[float]):
    minimum: float = -math.inf
    placeholder = "X"

    @property
    def expected(self) -> str:
        return "a number" if self.minimum == -math.inf else f"a number, {self.minimum:g} or more"

    def parse(self, raw: object) -> float:
        try:
            number = float(str(raw))
        except ValueError:
            raise ValueError from None
        # The engine holds these as float32.
        if not (abs(number) < 1e38 and number >= self.minimum):
            raise ValueError
        return number


@dataclass(frozen=True)
class Text(Kind[str]):
    placeholder: str = "TEXT"
    bare: str | None = None
    expected = "text"

    def parse(self, raw: object) -> str:
        # Some versions stored a flag's one word as a list.
        if isinstance(raw, list) and len(raw) == 1:
            raw = raw[0]
        if isinstance(raw, bool) or not isinstance(raw, str | int):
            raise ValueError
        return str(raw)


@dataclass(frozen=True)
class PathText(Text):
    """Kept as typed; `paths.find_file` looks it up."""

    placeholder: str = "FILE"
    expected = "a path"

    def parse(self, raw: object) -> str:
        path = super().parse(raw)
        # "C:\temp\new.gguf" is valid JSON, for a path with a tab and a line break in it.
        if any(character < " " for character in path):
            raise ValueError(
                "holds a control character, as happens when a Windows path has single backslashes; "
                "write them as / or \\\\"
            )
        return path


@dataclass(frozen=True)
class Choice(Kind[str]):
    choices: tuple[str, ...]
    old_spellings: Mapping[str, str] = field(default_factory=dict, hash=False)

    @property
    def placeholder(self) -> str:  # type: ignore[override]
        return "|".join(self.choices)

    @property
    def expected(self) -> str:
        return f"one of {', '.join(self.choices)}"

    def parse(self, raw: object) -> str:
        word = str(raw).strip().lower()
        word = self.old_spellings.get(word.removesuffix(".0"), word)
        if word not in self.choices:
            raise ValueError
        return word

    def is_unset(self, raw: object) -> bool:
        return not (raw is False and "false" in self.choices) and super().is_unset(raw)


@dataclass(frozen=True)
class ListOf(Kind[tuple[T_co, ...]]):
    item: Kind[T_co]
    least: int = 1
    most: int = 64
    # Whether "24,10" is two items, as it is in llama.cpp. Not for paths, which may hold commas.
    split_text: bool = True

    @property
    def words(self) -> str:
        return "+" if self.least else "*"

    @property
    def placeholder(self) -> str:  # type: ignore[override]
        return self.item.placeholder

    @property
    def expected(self) -> str:
        count = str(self.most) if self.least == self.most else f"up to {self.most}"
        return f"a list of {count} values, each {self.item.expected}"

    def parse(self, raw: object) -> tuple[T_co, ...]:
        if raw is True and not self.least:
            return ()
        items = self._items(raw if isinstance(raw, list) else [raw])
        if not self.least <= len(items) <= self.most:
            raise ValueError
        return tuple(map(self.item.parse, items))

    def is_unset(self, raw: object) -> bool:
        # Where no word is needed, the empty list means "on".
        return not (raw == [] and not self.least) and super().is_unset(raw)

    def _items(self, items: Sequence[object]) -> Sequence[object]:
        if not (self.split_text and all(isinstance(item, str) for item in items)):
            return items
        texts = " ".join(map(str, items)).split()
        if len(texts) > 1 and any("," in text.strip(",") for text in texts):
            raise ValueError("mixes commas and spaces; write decimals with a point, as in 0.5 0.5")
        return " ".join(texts).replace(",", " ").split()


class Anything(Kind[object]):
    """For values that we keep but never use, and so have no reason to turn down."""

    expected = "any value"
    bare = True
    words: int | str | None = None

    def __init__(self, words: int | str | None = None) -> None:
        self.words = words

    def parse(self, raw: object) -> object:
        return raw
