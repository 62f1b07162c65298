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

from runtime.chat.conversation import Call
from runtime.chat.families import hermes
from runtime.chat.grammars.calls import call_grammar
from runtime.chat.grammars.schemas import convert
from runtime.native.candidates import Candidates
from runtime.native.model import Model
from runtime.native.sampler import Sampler
from runtime.protocol import ConvertSchema
from runtime.sampling import Sampling
from tests.support.engine import small_spec
from tests.support.tiny_models import token_of


@pytest.fixture(scope="module")
def vocabulary(model):
    return Model(small_spec(model), lambda _: None).vocabulary


def grammar_of(schema):
    return convert(ConvertSchema(json.dumps(schema)))


def walks(vocabulary, grammar, count=25):
    """Closing marks, and the characters that need escaping, come often."""
    logits = np.zeros(vocabulary.size, np.float32)
    logits[[token_of(x) for x in '"\\\n]},']] = 3
    # A byte of a longer character may lead to one that Python would not decode.
    logits[token_of("\x7f") + 1 : token_of("\x7f") + 129] = -20
    for seed in range(count):
        sampler, data = (
            Sampler(vocabulary, Sampling(temperature=1, seed=seed, grammar=grammar), ()),
            b"",
        )
        while (
            token := sampler.pick(logits.copy(), Candidates(vocabulary.size))
        ) not in vocabulary.end_tokens:
            sampler.accept(token)
            data += vocabulary.piece(token, True)
        yield data.decode()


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


def test_a_pydantic_model_gets_what_it_validates(vocabulary):
    texts = list(walks(vocabulary, grammar_of(Node.model_json_schema()), 300))
    nodes = [Node.model_validate_json(text) for text in texts]
    assert {name for node in nodes for name in node.model_fields_set} == set(Node.model_fields)
    assert Colour.RED in {node.colour for node in nodes}


@pytest.mark.parametrize(
    "pattern",
    [
        r"^\d{3}-\w{2}$",
        r"^yes|no$",
        r"^.{3}$",
        r"^https?:\/\/(?:a|b)\.c$",
        r'[^a-z"]\S[\\\]]+',
        r"^[\w-]+\s?$",
    ],
)
def test_patterns(vocabulary, pattern):
    for text in walks(vocabulary, grammar_of({"type": "string", "pattern": pattern})):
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
def test_all_that_a_schema_allows_comes_and_nothing_else(vocabulary, schema, expected):
    seen = {json.dumps(json.loads(text)) for text in walks(vocabulary, grammar_of(schema), 60)}
    assert seen == set(map(json.dumps, expected))


@pytest.mark.parametrize(
    "schema", [True, {}, {"items": {}}, {"type": "object"}, {"pattern": "(?=a)(b*)*"}]
)
def test_a_loose_schema_still_gives_json(vocabulary, schema):
    assert len({json.dumps(json.loads(text)) for text in walks(vocabulary, grammar_of(schema))}) > 1


def test_several_tools_keep_their_own_rules(vocabulary):
    tools = {
        name: grammar_of({"properties": {"n": {"const": name}}, "required": ["n"]}) for name in "ab"
    }
    texts = walks(vocabulary, call_grammar(hermes.FAMILY, tools))
    calls = [hermes.FAMILY.read(text[11:-12], ())[0] for text in texts]
    assert all(call == Call(call.name, {"n": call.name}) for call in calls)
    assert {call.name for call in calls} == {"a", "b"}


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
    assert "Error" not in grammar_of(schema).problem
