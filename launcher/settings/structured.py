"""Option values with a syntax of their own."""

import ast
import json
import re
from collections.abc import Mapping

from launcher.settings.kinds import Integer, Kind, ListOf, Number, PathText, Switch, Text
from runtime.protocol import TensorOverride

MAX_NESTING = 64
MAX_INLINE_CHARACTERS = 256 * 1024
MAX_METADATA_OVERRIDES = 16
MAX_TENSOR_OVERRIDES = 1024
# llama.cpp's fixed buffers for an override's key and text.
_MAX_OVERRIDE_BYTES = 127
_METADATA_KINDS: Mapping[str, Kind[bool | int | float | str]] = {
    "int": Integer(-(2**53), 2**53),
    "float": Number(),
    "bool": Switch(),
    "str": Text(),
}


def nesting_exceeds_limit(value: object) -> bool:
    level = [value]
    for _ in range(MAX_NESTING + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return False
        level = [
            x for item in containers for x in (item.values() if isinstance(item, dict) else item)
        ]
    return True


def parse_inline_object(text: str) -> dict[str, object]:
    """JSON, or the text of a Python dict, which some KoboldCpp versions stored by mistake."""
    if len(text) > MAX_INLINE_CHARACTERS:
        raise ValueError(f"is longer than {MAX_INLINE_CHARACTERS:,} characters")
    text = text.strip()
    text = text if text.startswith("{") else f"{{{text}}}"
    try:
        try:
            value = json.loads(text)
        except json.JSONDecodeError:
            # Only literals are read, and the round trip refuses those that JSON lacks.
            value = json.loads(json.dumps(ast.literal_eval(text)))
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        raise ValueError from None
    if not isinstance(value, dict) or nesting_exceeds_limit([value]):
        raise ValueError
    return value


class JsonObject(Kind[Mapping[str, object]]):
    placeholder = "JSON"
    expected = 'a JSON object, such as {"name": 1}'

    def parse(self, raw: object) -> Mapping[str, object]:
        return raw if isinstance(raw, dict) else parse_inline_object(Text().parse(raw))

    def is_unset(self, raw: object) -> bool:
        return raw == {} or super().is_unset(raw)


class FileOrObject(Kind[object]):
    placeholder = "FILE"
    expected = "a name, a path or a JSON object"

    def parse(self, raw: object) -> object:
        if isinstance(raw, str) and raw.lstrip().startswith("{"):
            return parse_inline_object(raw)
        if isinstance(raw, str) and re.match(r"\s*\[\s*\{", raw):
            return parse_inline_object(f'{{"list": {raw}}}')["list"]
        if isinstance(raw, dict) or (isinstance(raw, list) and isinstance(raw[0], dict)):
            return raw
        return PathText().parse(raw)


class FirstPath(PathText):
    """KoboldCpp takes several words after --model, of which the first is the model."""

    words = "+"

    def parse(self, raw: object) -> str:
        return super().parse(raw[:1] if isinstance(raw, list) else raw)


class CudaWords(ListOf[str]):
    placeholder = "WORD"
    expected = "a GPU number, or any of all, normal, lowvram, mmq, nommq and rowsplit"

    def __init__(self) -> None:
        super().__init__(Text(), least=0)

    def parse(self, raw: object) -> tuple[str, ...]:
        words = tuple(word.lower() for word in super().parse(raw))
        if not all(
            re.fullmatch("[0-9]{1,2}|all|normal|lowvram|(no)?mmq|rowsplit", w) for w in words
        ):
            raise ValueError
        return words


class RopeNumbers(ListOf[float]):
    def __init__(self) -> None:
        super().__init__(Number(0), most=2)

    def parse(self, raw: object) -> tuple[float, ...]:
        # As two numbers, "0,5" would silently mean "automatic".
        if re.search(r"\b0,\d", str(raw)):
            raise ValueError("has a decimal comma; write it with a point, as in 0.5")
        return super().parse(raw)


class MetadataOverrides(Text):
    expected = (
        f"up to {MAX_METADATA_OVERRIDES} comma-separated name=type:value, "
        "where type is int, float, bool or str"
    )

    def parse(self, raw: object) -> str:
        text = super().parse(raw)
        parse_metadata_overrides(text)
        return text


class Endpoints(Text):
    expected = "comma-separated HOST:PORT, with host names or IPv4 addresses"

    def parse(self, raw: object) -> str:
        text = super().parse(raw)
        parse_endpoints(text)
        return text


class TensorOverrides(Text):
    expected = "comma-separated regex=DEVICE rules, such as exps=CPU"

    def parse(self, raw: object) -> str:
        text = super().parse(raw)
        parse_tensor_overrides(text)
        return text


def parse_endpoints(text: str) -> tuple[str, ...]:
    endpoints = tuple(dict.fromkeys(text.replace(",", " ").split()))
    for endpoint in endpoints:
        match = re.fullmatch(r"[A-Za-z0-9._-]{1,253}:([0-9]{1,5})", endpoint)
        if not match or int(match[1]) > 65535:
            raise ValueError
    return endpoints


def parse_metadata_overrides(text: str) -> dict[str, bool | int | float | str]:
    overrides = {}
    for rule in filter(str.strip, text.split(",")):
        match = re.fullmatch(r"([^=\s]+)\s*=\s*(int|float|bool|str):(.*)", rule.strip())
        if not match or max(len(part.encode()) for part in match.groups()) > _MAX_OVERRIDE_BYTES:
            raise ValueError
        overrides[match[1]] = _METADATA_KINDS[match[2]].parse(match[3])
    if len(overrides) > MAX_METADATA_OVERRIDES:
        raise ValueError
    return overrides


def parse_tensor_overrides(text: str) -> tuple[TensorOverride, ...]:
    if len(text) > MAX_INLINE_CHARACTERS or text.count("=") > MAX_TENSOR_OVERRIDES:
        raise ValueError(f"holds more than {MAX_TENSOR_OVERRIDES} rules")
    # A comma ends a rule only after its device: a regex may hold one, as in \d{1,2}.
    *parts, rest = re.split(r"=\s*([\w.:\[\]-]+)\s*(?:,|\Z)", text)
    if rest.strip():
        raise ValueError
    rules = tuple(map(TensorOverride, map(str.strip, parts[::2]), parts[1::2]))
    for rule in rules:
        try:
            re.compile(rule.pattern)
        except (re.error, RecursionError, OverflowError) as error:
            raise ValueError(f"holds a broken regular expression ({error})") from None
    return rules
