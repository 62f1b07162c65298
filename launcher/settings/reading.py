"""From raw keys and values, a file's or a command line's, to the values of current options."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from launcher.settings.kinds import Kind
from launcher.settings.option import Option, Risk, Wins
from launcher.settings.options import ALL_OPTIONS
from launcher.texts import shortened
from runtime.errors import UsageError
from runtime.logs.redaction import withheld

_SHOWN_CHARACTERS = 60


class Unset:
    """The key is there, but holds one of the ways to write "nothing"."""


def read_values(raw: Mapping[str, object], name_of: Callable[[str], str]) -> dict[str, object]:
    """By current key. `name_of` words a raw key for an error message."""
    values = {}
    for option in ALL_OPTIONS:
        reader = _OptionReader(option, raw, name_of)
        if (value := reader.read()) is not None:
            values[option.key] = value
    return values


class _OptionReader:
    def __init__(
        self, option: Option[Any], raw: Mapping[str, object], name_of: Callable[[str], str]
    ) -> None:
        self._option = option
        self._raw = raw
        self._name_of = name_of

    def read(self) -> object:
        option = self._option
        present = option.key in self._raw
        value = self._parse(option.key, option.kind, self._raw[option.key]) if present else None
        for old in option.old_keys:
            may_win = {
                Wins.IF_ABSENT: not present,
                Wins.IF_UNSET: value in (None, Unset),
                Wins.ALWAYS: True,
            }[old.wins]
            if not may_win or old.key not in self._raw:
                continue
            old_value = self._parse(old.key, old.kind or option.kind, self._raw[old.key])
            if old_value is Unset:
                continue
            if not old.convert:
                value = old_value
            elif (converted := old.convert(old_value)) is not None:
                value = self._parse(old.key, option.kind, converted)
        return value

    def _parse(self, key: str, kind: Kind[Any], raw: object) -> object:
        if kind.is_unset(raw):
            return Unset
        try:
            return kind.parse(raw)
        except ValueError as error:
            name = self._name_of(key)
            # A list such as hordeconfig holds a secret beside the item at fault.
            hidden = Risk.SECRET in self._option.risk or key == "hordeconfig"
            fault = str(error) or f"cannot be {'that' if hidden else _shown(raw)}"
            raise UsageError(f"{name} {fault}.", f"It must be {kind.expected}.") from None


def _shown(raw: object) -> str:
    return withheld(shortened(json.dumps(raw, ensure_ascii=False), _SHOWN_CHARACTERS))
