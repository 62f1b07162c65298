"""Keeps the parsers of the replies in progress, so that each is made once."""

import json
import logging
import time
from collections import OrderedDict
from dataclasses import replace
from functools import lru_cache
from typing import Any

from runtime.native.chat_library import ChatLibraryError
from runtime.protocol import CompileCalls, ParsedReply, ParseReply, ParserSpec, Unworkable
from runtime.sampling import Constraint
from runtime.sandbox.fallback_parser import FallbackParser
from runtime.sandbox.json_constraints import MALFORMED, BadPattern, checked, json_rule, prepared
from runtime.sandbox.library_parser import LibraryParser
from runtime.sandbox.schema_views import BadSchema, SchemaView

_KEPT_PARSERS = 16
_ANY_OBJECT = {"type": "object"}

_log = logging.getLogger(__name__)
_specs: OrderedDict[bytes, ParserSpec] = OrderedDict()


@lru_cache(maxsize=_KEPT_PARSERS)
def compile_calls(job: CompileCalls) -> Constraint | Unworkable:
    try:
        constraint = _parser(job.spec).constraint
        assert constraint
        return replace(constraint, lark=checked(constraint.lark))
    except (BadSchema, ChatLibraryError) as fault:
        return Unworkable(str(fault), refused=True)
    except (RecursionError, MemoryError):
        return Unworkable("a schema is nested too deeply", refused=True)


def parse(job: ParseReply) -> ParsedReply | Unworkable | bool:
    if not (spec := _specs.pop(job.key, job.spec)):
        return False
    _specs[job.key] = spec
    if len(_specs) > _KEPT_PARSERS:
        _specs.popitem(last=False)
    try:
        parser = _parser(spec)
        started_at = time.perf_counter()
        parsed = parser.parse(job.text, job.is_partial)
        return replace(parsed, took_s=time.perf_counter() - started_at)
    except (BadSchema, ChatLibraryError) as fault:
        return Unworkable(str(fault), refused=True)


@lru_cache(maxsize=_KEPT_PARSERS)
def _parser(spec: ParserSpec) -> LibraryParser | FallbackParser:
    schemas = {tool["name"]: _schema_of(tool) for tool in json.loads(spec.tools_json)}
    if spec.template:
        return LibraryParser(spec.template, schemas, spec.is_parallel, spec.has_python_constants)
    return FallbackParser(schemas, spec.is_parallel)


def _schema_of(tool: dict[str, Any]) -> SchemaView:
    """One faulty schema must not end an agent's run, so a faulty argument takes any value."""
    schema = tool["parameters"]
    if view := _usable(schema, tool):
        return view
    _log.warning("A tool's schema cannot be enforced in full.")
    members, required = schema.get("properties"), schema.get("required")
    if not isinstance(members, dict):
        return SchemaView(_ANY_OBJECT, _ANY_OBJECT)
    shared = {key: schema[key] for key in ("$defs", "definitions") if key in schema}
    kept: dict[str, Any] = {
        name: member if _usable(shared | {"properties": {name: member}}, tool) else {}
        for name, member in members.items()
    }
    wanted = [name for name in kept if isinstance(required, list) and name in required]
    loose = {"type": "object", "properties": dict.fromkeys(kept, True), "required": wanted}
    return _usable(shared | loose | {"properties": kept}, tool) or SchemaView(loose, loose)


def _usable(schema: dict[str, Any], tool: dict[str, Any]) -> SchemaView | None:
    try:
        view = prepared(schema, tool["is_strict"])
        checked(f"start: {json_rule(view)}")
        view.outline()
    except BadPattern as fault:
        raise BadPattern(f"in {tool['name']}, {fault}") from None
    except (BadSchema, RecursionError, *MALFORMED) as fault:
        if not tool["is_strict"]:
            return None
        problem = fault if isinstance(fault, BadSchema) else "it is not a JSON schema"
        raise BadSchema(f"in {tool['name']}, which is strict: {problem}") from None
    return view
