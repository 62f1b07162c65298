"""Random walks through the engine's own grammar sampler must give JSON that fits the schema."""

import datetime
import enum
import json
import re
import uuid
from typing import Annotated, Any, Literal

import numpy as np
import pytest
from pydantic import BaseModel, Field

from runtime.native.candidates import Candidates
from runtime.native.grammars import grammar_of
from runtime.protocol import CompileSchema, ConvertSchema
from runtime.sampling import Sampling
from runtime.sandbox.gbnf.schemas import convert
from runtime.sandbox.json_constraints import compile_schema
from tests.support.grammar_walks import refused_part, walks
from tests.support.tiny_models import token_of


def constraint_of(schema):
    return compile_schema(CompileSchema(json.dumps(schema)))


def gbnf_of(schema):
    return convert(ConvertSchema(json.dumps(schema)))


@pytest.fixture(params=[("constraint", constraint_of), ("grammar", gbnf_of)], ids=lambda x: x[0])
def replies_to(request, vocabulary):
    """GBNF is what /api/extra/json_to_grammar hands out."""
    field, compiled = request.param
    return lambda schema, count=25: list(walks(vocabulary, count, **{field: compiled(schema)}))


class Colour(enum.Enum):
    RED = 'a"b\\c\nd😀'
    BLUE = "blue"


class Node(BaseModel):
    name: Annotated[str, Field(min_length=1, max_length=3)]
    note: Annotated[str, Field(max_length=5000)] = ""
    colour: Colour | None = None
    rank: Annotated[int, Field(gt=0, le=5)]
    weight: Annotated[float, Field(ge=0)] = 0
    kind: Literal["leaf", 1, None] = None
    pair: tuple[bool, uuid.UUID] | None = None
    when: datetime.time | None = None
    extra: Annotated[list[Any], Field(max_length=1000)] = []
    counts: dict[str, int] = {}
    next: "Node | None" = None


def test_a_pydantic_model_gets_what_it_validates(replies_to):
    texts = replies_to(Node.model_json_schema(), 100)
    # The standard has leap seconds, and Python has none.
    nodes = [Node.model_validate_json(re.sub(r"(:\d\d):60", r"\1:59", text)) for text in texts]
    assert {name for node in nodes for name in node.model_fields_set} == set(Node.model_fields)
    assert Colour.RED in {node.colour for node in nodes}


@pytest.mark.parametrize(
    "pattern",
    [
        r"^\d{3}-\w{2}$",
        r"^(yes|no)$",
        r"^.{3}$",
        r"^https?:\/\/(?:a|b)\.c$",
        r'[^a-z"]\S[\\\]]+',
        r"^[\w-]+\s?$",
    ],
)
def test_patterns(replies_to, pattern):
    for text in replies_to({"type": "string", "pattern": pattern}):
        assert re.search(pattern, json.loads(text), re.ASCII), text


@pytest.mark.parametrize(
    ("schema", "expected"),
    [
        (
            {
                "allOf": [{"$ref": "#/$defs/E"}],
                "description": "x",
                "$defs": {"E": {"enum": [1, 2]}},
            },
            [1, 2],
        ),
        ({"type": "array", "items": {"const": 0}, "minItems": 1, "maxItems": 2}, [[0], [0, 0]]),
        ({"type": "object", "properties": {}}, [{}]),
        (
            {"properties": {"a": {"const": 1}, "b": {"const": 2}}},
            [{}, {"a": 1}, {"b": 2}, {"a": 1, "b": 2}],
        ),
        ({"type": ["boolean", "null"]}, [True, False, None]),
    ],
)
def test_all_that_a_schema_allows_comes_and_nothing_else(replies_to, schema, expected):
    seen = {json.dumps(json.loads(text)) for text in replies_to(schema, 60)}
    assert seen == set(map(json.dumps, expected))


@pytest.mark.parametrize("schema", [True, {}, {"items": {}}, {"type": "object"}])
def test_a_loose_schema_still_gives_json(replies_to, schema):
    assert len({json.dumps(json.loads(text)) for text in replies_to(schema)}) > 1


@pytest.mark.parametrize(
    ("schema", "allowed", "forbidden"),
    [
        ({"type": "number", "minimum": 0, "maximum": 1}, 0.85, 85),
        ({"type": "integer", "exclusiveMinimum": 1000, "multipleOf": 7}, 1001, 1002),
        ({"pattern": "^[a-z]+$", "maxLength": 3}, "abc", "abcd"),
        ({"pattern": r"^\p{Lu}{3}$"}, "AÖC", "AöC"),
        ({"pattern": r"^([a-z]{1,63}\.){1,31}$"}, "a.bc.", "a..b."),
        ({"type": "string", "maxLength": 3000}, "a" * 3000, "a" * 3001),
        ({"type": "string", "format": "email"}, "a@b.org", "a"),
        (
            {"items": {"type": "object", "patternProperties": {"^[ab]$": {"type": "boolean"}}}},
            [{"a": True}],
            [{"name": "John"}],
        ),
        (
            {"properties": {f"p{n}": {"type": "integer"} for n in range(260)}},
            {"p3": 1, "p259": 2},
            {"p259": "a"},
        ),
    ],
    ids=lambda x: str(x)[:30],
)
def test_bounds_are_enforced(vocabulary, schema, allowed, forbidden):
    def refused(value):
        return refused_part(
            vocabulary, constraint_of(schema), json.dumps(value, ensure_ascii=False)
        )

    assert refused(allowed) is None and refused(forbidden)


@pytest.mark.parametrize(("pattern", "why"), [("(?=a)b", "look-arounds"), ("[a", "not a regular")])
def test_a_pattern_that_cannot_be_enforced_is_refused(pattern, why):
    assert why in constraint_of({"type": "string", "pattern": pattern}).problem


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "other.json"},
        {"$ref": "#"},
        {"enum": []},
        {"type": 5},
        [1],
        {"required": 1, "type": "object"},
    ],
)
def test_a_broken_schema_is_explained_in_words(schema):
    assert "Error" not in gbnf_of(schema).problem + constraint_of(schema).problem


def test_a_long_string_is_not_taken_for_a_schema_that_is_too_complex(vocabulary):
    schema = {"type": "string", "pattern": "^[^~]+$", "maxLength": 40_000}
    grammar = grammar_of(vocabulary, Sampling(constraint=constraint_of(schema)), (), None)
    candidates = Candidates(vocabulary.size)
    assert grammar.offer_allowed(np.zeros(vocabulary.size, np.float32), candidates)
    for at, character in enumerate(json.dumps("Some plain words, and more. " * 1400)):
        assert grammar.allows(token_of(character), candidates), at
        grammar.accept(token_of(character))
