"""Each of the engine's templates writes a turn, which must be read back however it is cut."""

import enum
import json
from dataclasses import replace
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, ConfigDict, Field

from runtime.chat.conversation import Call, Thought, Tool, Turn, Words
from tests.support.grammar_walks import refused_part, walks
from tests.support.replies import engine_templates

TEMPLATES = sorted(name for name, text in engine_templates().items() if "tools" in text)


class Unit(enum.IntEnum):
    CELSIUS = 1
    KELVIN = 2


class Place(BaseModel):
    city: Annotated[str, Field(max_length=20)]
    floors: list[int]


class Weather(BaseModel):
    model_config = ConfigDict(extra="forbid")

    place: Place = Field(description="Where.")
    zip: str = Field(description="Digits.", pattern=r"^[0-9]{4}$")
    unit: Unit = Field(description="Of heat.")
    days: Literal[1, 2] = Field(description="Ahead.")
    share: float = Field(description="Of the sky.", ge=0, le=1)
    warm: bool = Field(description="Only so.")
    note: str = Field("", description="Any.")


WEATHER = Tool("get_weather", "Tells the weather.", Weather.model_json_schema())
EITHER = {"oneOf": [{"type": "integer"}, {"type": "array", "items": {"type": "string"}}]}
CLOCK = Tool(
    "get", "Tells the time.", {"properties": {"zone": {**EITHER, "description": "Which."}}}
)
TOOLS = (WEATHER, CLOCK)
CALL = Call(
    "get_weather",
    {
        "place": {"city": "São Paulo", "floors": [1, 20]},
        "zip": "1234",
        "unit": 2,
        "days": 1,
        "share": 0.5,
        "warm": True,
        "note": 'def f(x):\n    return {"a": x < 1} # 模型\n\nend',
    },
    # llama.cpp's parser for Solar reads no other.
    "call00001",
)
OTHERS = [Call("get", x, CALL.id) for x in ({"zone": 3}, {"zone": ["a", "7"]}, {})]


# Where the round trip is not whole: why, and how the turn is made plainer.
# docs/reference/chat.md lists them.
# The parser does not expect what stands between two calls.
ONE_CALL = ("MiniMax-M1", "MiniMax-M2", "meetkai-functionary-medium-v3.2")
WRITES_PYTHONS_REPR = ("ByteDance-Seed-OSS", "openbmb-MiniCPM5-1B")
NO_WORDS_BESIDE_A_CALL = (
    "llama-cpp-deepseek-r1",  # The template then drops the call.
    "meetkai-functionary-medium-v3.2",  # The parser does not expect the mark between them.
    # The template writes them as reasoning.
    *("llm-jp-llm-jp-4.1-8b-thinking", "openai-gpt-oss-120b"),
)
PLAINER_ARGUMENTS = {
    "LFM2.5-VL": {"note": "plain"},  # The template does not escape a string.
    **{name: {"place": '{"city": "Oslo", "floors": []}'} for name in WRITES_PYTHONS_REPR},
}


@pytest.fixture(scope="module", params=TEMPLATES)
def name(request):
    """As a fixture, so that a template's tests follow each other, and share its parser."""
    return request.param


def written_call(name):
    return replace(CALL, arguments=CALL.arguments | PLAINER_ARGUMENTS.get(name, {}))


def several_calls(chats, name):
    calls = chats.plan(name, TOOLS).reply_format.calls
    return OTHERS if (not calls or calls.is_parallel) and name not in ONE_CALL else OTHERS[1:2]


def read_back(chats, name, answer, tools=TOOLS):
    """What must come back, and what does. A template may have no place for a part."""
    text = chats.written(name, tools, answer)
    calls = [replace(x, arguments=as_parsed(x.arguments)) for x in answer.calls]
    texts = [
        x for x in (Thought(answer.reasoning), Words(answer.text)) if x.text and x.text in text
    ]
    is_call_first = calls and answer.text and text.find(answer.text) > text.find("zone")
    expected = [*texts[:-1], *calls, *texts[-1:]] if is_call_first else [*texts, *calls]
    parts = chats.read(chats.plan(name, tools), text, seeds=(0, 2, 3))
    found = [replace(x, text=x.text.strip()) if isinstance(x, Words) else x for x in parts]
    return expected, [x for x in found if x != Words("")]


def as_parsed(arguments):
    place = arguments.get("place")
    return arguments | {"place": json.loads(place)} if isinstance(place, str) else arguments


def answers(chats, name):
    words = "" if name in NO_WORDS_BESIDE_A_CALL else "One moment."
    calls = several_calls(chats, name)
    return [
        Turn("assistant", "It is fine.", reasoning="Let me see."),
        Turn("assistant", calls=[written_call(name)]),
        Turn("assistant", words, reasoning="Let me see.", calls=[OTHERS[0]]),
        Turn("assistant", calls=calls[::2] if name in WRITES_PYTHONS_REPR else calls),
    ]


def test_reasoning_words_and_calls_survive_the_round_trip(chats, name):
    assert bool(chats.plan(name, TOOLS).reply_format.calls) == ("granite-3.3" not in name)
    for answer in answers(chats, name):
        expected, found = read_back(chats, name, answer)
        assert expected and found == expected
    expected, found = read_back(chats, name, Turn("assistant", "Yes.", reasoning="Hm."), tools=())
    assert found == expected


def test_the_grammar_allows_the_templates_own_calls_and_no_wrong_one(chats, vocabulary, name):
    # Inkling's templates sort the arguments, and a grammar holds them to the schema's order.
    schema = WEATHER.parameters | {
        "properties": dict(sorted(WEATHER.parameters["properties"].items()))
    }
    tools = (replace(WEATHER, parameters=schema), CLOCK) if "Inkling" in name else TOOLS
    plan, call = chats.plan(name, tools), written_call(name)

    def refused(*calls):
        text = chats.written(name, tools, Turn("assistant", calls=calls))
        return refused_part(vocabulary, plan.constraint, text, plan.reasoning)

    assert refused(call) is None
    # Inside a list or an object, a grammar allows only JSON's quotation marks.
    assert refused(*answers(chats, name)[-1].calls[:: 2 if "LFM2.5" in name else 1]) is None
    for wrong in ({"share": 85}, {"zip": "12x4"}, {"unit": 3}):
        assert refused(replace(call, arguments=call.arguments | wrong)), wrong


def test_whatever_the_grammar_allows_is_a_valid_call(chats, vocabulary, name):
    plan = chats.plan(name, [WEATHER], required=[WEATHER])
    example = plan.reply_format.calls.example if plan.reply_format.calls else ""
    endings = [*plan.reply_format.marks, example.rpartition("VALUE")[2].replace("ARGUMENT", "note")]
    for text in walks(vocabulary, 3, [*filter(None, endings)], constraint=plan.constraint):
        (call,) = chats.read(plan, text, seeds=[0])
        Weather.model_validate(call.arguments)


@pytest.mark.parametrize(
    ("pattern", "allowed", "forbidden"),
    [
        (r"(^none$)|(^\d+$)", ["none", "12"], ["12a", "anone"]),
        (r"^a|b$", ["ax", "xb"], ["xa", "bx"]),
        (r"^src/|^lib/|\.py$", ["src/a", "lib/b", "c.py"], ["a/src/"]),
        (r"(?i)^ab$|^cd", ["aB", "CDe"], ["abc"]),
        (r"\A[^$|]\$\z", ["a$"], ["$$", "a"]),
        (r"^a\\$", ["a\\"], ["a\\b"]),
    ],
)
def test_a_patterns_anchors_hold_in_a_string_without_quotes(
    chats, vocabulary, pattern, allowed, forbidden
):
    tools = [Tool("find", "", {"properties": {"path": {"pattern": pattern}}, "required": ["path"]})]
    plan = chats.plan("Qwen3.5-4B", tools)

    def is_allowed(path):
        answer = Turn("assistant", calls=[Call("find", {"path": path})])
        text = chats.written("Qwen3.5-4B", tools, answer)
        return refused_part(vocabulary, plan.constraint, text, plan.reasoning) is None

    assert list(filter(is_allowed, allowed + forbidden)) == allowed
