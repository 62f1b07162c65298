"""What it takes to describe a family."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from runtime.chat.conversation import Call, Tool

# Raises ValueError if the text is no call, or not yet a whole one.
Reader = Callable[[str, Sequence[Tool]], list[Call]]


@dataclass(frozen=True)
class Family:
    recognises: Callable[[str], bool]
    # Empty where a call has no mark, but is all of the reply.
    opening: str
    # Empty where calls run to the end of the reply.
    closing: str
    read: Reader
    # By a tool's name: what stands before and after its arguments as JSON. A grammar forces this.
    frame: Callable[[str], tuple[str, str]]
    # Further marks that may be control tokens, which a reply would otherwise not show.
    marks: tuple[str, ...] = ()
    # Its template shows only the first call of a turn, or refuses more.
    one_call_a_turn: bool = False
    # For templates that leave earlier calls out: those, as the model would have written them.
    write: Callable[[Sequence[Call]], str] | None = None


def read_json(text: str, _: Sequence[Tool] = ()) -> list[Call]:
    """One object with a name and arguments, or a list of them."""
    # Models write real line breaks inside strings.
    value = json.loads(text, strict=False)
    return list(map(_call, value if isinstance(value, list) and value else [value]))


def arguments_of(value: object) -> dict[str, object]:
    if isinstance(value, str):
        value = json.loads(value.strip() or "{}", strict=False)
    if not isinstance(value, dict):
        raise ValueError("arguments must be a JSON object")
    # Python reads NaN and 1e999, which no client could.
    json.dumps(value, allow_nan=False)
    return value


def named(name: str, key: str = "arguments") -> str:
    return f'{{"name": {json.dumps(name)}, "{key}": '


def _call(value: object) -> Call:
    match value:
        case {"name": str(name), **rest}:
            return Call(name, arguments_of(rest.get("arguments") or rest.get("parameters") or {}))
    raise ValueError("no call")
