"""A JSON schema as a rule for llguidance."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from functools import lru_cache
from typing import Any

from llguidance import LLMatcher

from runtime.protocol import CompileSchema, Unworkable
from runtime.sampling import Constraint
from runtime.sandbox.schema_views import BadSchema, SchemaView

# Otherwise it would allow only the one way to cut a fixed text into tokens.
PREAMBLE = '%llguidance {"no_forcing": true}\n'
# What a schema that is no schema makes the code that walks it raise.
MALFORMED = (TypeError, ValueError, AttributeError, LookupError, OverflowError)
# Space is bounded, because a model that is cornered would write it for ever.
_SPACED = {"whitespace_pattern": r" |\r?\n[ \t]{0,40}"}
ONE_LINE = {"whitespace_flexible": False, "item_separator": ", ?", "key_separator": ": ?"}
_OPTIONS = {
    "lenient": True,
    # Otherwise a model that has begun \u00e9 could only end it as a control character.
    "json_allow_general_unicode_escapes": True,
}
_LARGEST_BOUND = 2**53
_IMPLIED_TYPES = {
    "properties": "object",
    "items": "array",
    "prefixItems": "array",
    "pattern": "string",
}
_BY_NAME = ("properties", "patternProperties", "$defs", "definitions")
_HOLDING_SCHEMAS = ("items", "prefixItems", "additionalProperties", "allOf", "anyOf", "oneOf")
_ENFORCED_FORMATS = (
    *("date-time", "time", "date", "duration", "email"),
    *("hostname", "ipv4", "ipv6", "uuid", "uri"),
)


class BadPattern(BadSchema):
    pass


@lru_cache(maxsize=16)
def compile_schema(job: CompileSchema) -> Constraint | Unworkable:
    try:
        view = prepared(json.loads(job.schema_json), is_strict=True)
        return Constraint(checked(f"start: {json_rule(view)}"))
    except BadSchema as fault:
        return Unworkable(str(fault), refused=True)
    except (RecursionError, MemoryError):
        return Unworkable("it is nested too deeply, or is only a reference to itself", refused=True)
    except json.JSONDecodeError as error:
        return Unworkable(f"it is not JSON: {error}", refused=True)
    except MALFORMED:
        return Unworkable("a keyword in it has a value of the wrong kind", refused=True)


def prepared(schema: Any, is_strict: bool) -> SchemaView:
    """Unless it is strict, a valid pattern that cannot be enforced is left out."""
    schema = json.loads(json.dumps(schema, allow_nan=False))
    parts = list(_parts(schema))
    # Where several parts describe one object, none of them names all its members.
    is_composed = any(
        len(x.get("allOf", ())) > 1
        or ("properties" in x and not x.keys().isdisjoint(("$ref", "allOf", "anyOf", "oneOf")))
        for x in parts
    )
    for part in parts:
        # llguidance would try to show that they exclude each other, and fail if one holds itself.
        if "oneOf" in part and "anyOf" not in part:
            part["anyOf"] = part.pop("oneOf")
        _drop_unenforceable_alternatives(part)
        _drop_vast_bounds(part)
    for part in _parts(schema):
        part.pop("$schema", None)
        _drop_idle_siblings(schema, part)
        if implied := next((_IMPLIED_TYPES[x] for x in part if x in _IMPLIED_TYPES), None):
            part.setdefault("type", implied)
        names = part.get("properties")
        # Few who write a schema mean to allow more, and small models would invent members.
        names_all = names is not None and all(x in names for x in part.get("required", ()))
        if names_all and (names or part is schema) and not is_composed:
            part.setdefault("additionalProperties", False)
        # pydantic writes a dict whose keys have a pattern so, and refuses any other key.
        is_mapping = part.get("patternProperties") and not part.get("required")
        if is_mapping and part is not schema and not is_composed:
            part.setdefault("additionalProperties", False)
        if problem := _pattern_problem(part):
            if not _is_valid(part["pattern"]) or (is_strict and not _has_format(part)):
                raise BadPattern(f"the pattern {part['pattern'][:100]} {problem}")
            del part["pattern"]
    view = SchemaView(schema, schema)
    if not view.types:
        raise BadSchema("no value can match it")
    return view


def json_rule(view: SchemaView, spacing: Mapping[str, object] = _SPACED) -> str:
    schema = {} if view.schema is True else view.schema
    if view.schema is not view.root and '"$ref"' in view.key:
        schema = _with_references(schema, lambda x: f"#/$defs/root{x[1:]}")
        root = _with_references(view.root, lambda x: f"#/$defs/root{x[1:]}")
        schema["$defs"] = {"root": root}
    return f"%json {json.dumps({**schema, 'x-guidance': {**_OPTIONS, **spacing}})}"


def checked(rules: str) -> str:
    if problem := LLMatcher.validate_grammar(lark := PREAMBLE + rules):
        first_line = problem.strip().splitlines()[0]
        raise BadSchema(re.sub(r"^at \d+\(\d+\): (failed to .*?: )?", "", first_line)[:200])
    return lark


def _parts(schema: Any) -> Iterator[dict[str, Any]]:
    if isinstance(schema, list):
        for each in schema:
            yield from _parts(each)
    elif isinstance(schema, dict):
        yield schema
        for key in _BY_NAME:
            yield from _parts(list(schema.get(key, {}).values()))
        for key in _HOLDING_SCHEMAS:
            yield from _parts(schema.get(key))


def _with_references(schema: Any, change: Callable[[str], str]) -> Any:
    copy = json.loads(json.dumps(schema))
    for part in _parts(copy):
        if "$ref" in part:
            part["$ref"] = change(part["$ref"])
    return copy


def _drop_unenforceable_alternatives(schema: dict[str, Any]) -> None:
    """pydantic's Decimal is a number, or a string with a lookahead."""

    def is_enforceable(choice: Any) -> bool:
        is_doubtful = isinstance(choice, dict) and _pattern_problem(choice)
        return not is_doubtful or _has_format(choice) or not _is_valid(choice["pattern"])

    # zod writes "undefined" as the second.
    kept = [x for x in schema.get("anyOf", ()) if is_enforceable(x) and x != {"not": {}}]
    if any(x != {"type": "null"} for x in kept):
        schema["anyOf"] = kept


def _drop_vast_bounds(schema: dict[str, Any]) -> None:
    """They only restate a type, such as float32, and llguidance can make no pattern of them."""
    for key in ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"):
        if isinstance(bound := schema.get(key), int | float) and abs(bound) > _LARGEST_BOUND:
            del schema[key]


def _drop_idle_siblings(root: Any, schema: dict[str, Any]) -> None:
    """llguidance refuses a schema that holds itself if keywords stand beside the reference."""
    if schema.keys().isdisjoint(("$ref", "anyOf")):
        return
    schema.pop("discriminator", None)
    stated = schema.pop("type", None)
    if stated and not SchemaView(root, schema).types <= SchemaView(root, {"type": stated}).types:
        schema["type"] = stated


def _has_format(schema: dict[str, Any]) -> bool:
    """zod spells a format out as a pattern with lookaheads, and names the format too."""
    return schema.get("format") in _ENFORCED_FORMATS


def _pattern_problem(schema: dict[str, Any]) -> str:
    if "pattern" not in schema:
        return ""
    only_pattern = json.dumps({"type": "string", "pattern": schema["pattern"]})
    if not LLMatcher.validate_grammar(f"start: %json {only_pattern}"):
        return ""
    if not _is_valid(schema["pattern"]):
        return "is not a regular expression"
    if not re.search(r"\(\?<?[=!]|\\[1-9bBk]", schema["pattern"]):
        return (
            "cannot be enforced as it is written: escape any brace or bracket that is meant as text"
        )
    return "cannot be enforced, as look-arounds, back-references and word boundaries cannot"


def _is_valid(pattern: str) -> bool:
    """Python's syntax is near enough, without the two things that only JavaScript has."""
    try:
        re.compile(re.sub(r"\\[pP]\{[^}]*\}|\\k<\w+>|(?<=\()\?<\w+>", "a", pattern))
    except re.error:
        return False
    return True
