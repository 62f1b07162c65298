"""Replies that are not as their template would write them."""

from dataclasses import replace
from typing import Annotated, Literal

import pytest
from pydantic import BaseModel, Field

from runtime.chat.conversation import (
    ArgumentsPiece,
    Call,
    CallBegun,
    Thought,
    Tool,
    Turn,
    UnfinishedCall,
    Words,
)
from runtime.errors import BadRequest
from tests.support.grammar_walks import refused_part
from tests.support.replies import QUESTION, Chats, cut_up, joined

QWEN, QWEN_XML = "Qwen-Qwen2.5-7B-Instruct", "Qwen3.5-4B"
GPT_OSS, NO_TOOLS = "openai-gpt-oss-120b", "google-gemma-2-2b-it"
MISTRAL, LLAMA = "Mistral-Small-3.2-24B-Instruct-2506", "meta-llama-Llama-3.1-8B-Instruct"
TOOLS = [Tool("note", "Keeps it.", {"properties": {"text": {"type": "string", "maxLength": 900}}})]
EMPTY = Call("note", {})
CALLING = '<tool_call>\n{"name": "note", "arguments": {}}\n</tool_call>'
CHANNELS = "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>Yes"
# llama.cpp reads the first's calls, and Pannier the second's.
both_parsers = pytest.mark.parametrize("name", [QWEN, NO_TOOLS])


@both_parsers
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<think>\nHm.\n</think>\n\nYes. ", [Thought("Hm."), Words("Yes. ")]),
        ("<think>\nHm, and", [Thought("Hm, and")]),
        (f"<think>{CALLING}</think>No.", [Thought(CALLING), Words("No.")]),
        (" A <think> tag", [Words(" A <think> tag")]),
        ("[THINK]a[/THINK]b", [Thought("a"), Words("b")]),
        ("a <tool_ca", [Words("a <tool_ca")]),
        ("<tool_call>oops</tool_call>", [Words("<tool_call>oops</tool_call>")]),
        (f"Wait.\n{CALLING}\n{CALLING}\n", [Words("Wait."), EMPTY, EMPTY]),
        (f"{CALLING}\nDone.", [EMPTY, Words("Done.")]),
        (f"I use a <tool_call> tag.\n{CALLING}", [Words("I use a <tool_call> tag."), EMPTY]),
        (
            f"<tool_call>\n{{oops}}\n</tool_call>\n{CALLING}",
            [Words("<tool_call>\n{oops}\n</tool_call>"), EMPTY],
        ),
        (CALLING.replace("note", "other"), [Words(CALLING.replace("note", "other"))]),
    ],
)
def test_replies_are_sorted(chats, name, text, expected):
    assert chats.read(chats.plan(name, TOOLS), text) == expected


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        (MISTRAL, "[TOOL_CALLS]note[CALL_ID]a1b2c3d4e[ARGS]{}" * 2, [EMPTY, EMPTY]),
        (LLAMA, '{"name": "Ann"}', [Words('{"name": "Ann"}')]),
        ("LFM2-8B-A1B", "<|tool_call_start|>[f(a=exit())]", None),
        (GPT_OSS, CHANNELS, [Thought("Hm"), Words("Yes")]),
    ],
)
def test_other_families_odd_replies(chats, name, text, expected):
    assert chats.read(chats.plan(name, TOOLS), text) == (expected or [Words(text)])


@both_parsers
def test_with_no_tools_a_call_is_only_words(chats, name):
    assert chats.read(chats.plan(name), CALLING) == [Words(CALLING)]


@pytest.mark.parametrize("name", [QWEN, QWEN_XML, GPT_OSS, NO_TOOLS, "google-gemma-4-31B-it"])
def test_arguments_come_as_they_are_written(chats, name):
    call = Call("note", {"text": "a line\n" * 100 + "end"})
    text = chats.written(name, TOOLS, Turn("assistant", calls=[call]))
    parts = chats.parts(chats.plan(name, TOOLS), cut_up(text, seed=3))
    assert isinstance(parts[0], CallBegun) and joined(parts) == [call]
    assert max(len(x.text) for x in parts if isinstance(x, ArgumentsPiece)) < 80


@both_parsers
def test_a_call_that_is_cut_short_is_no_call_and_loses_no_text(chats, name):
    text = '<tool_call>\n{"name": "note", "arguments": {"text": "half'
    assert chats.read(chats.plan(name, TOOLS), text, was_cut_short=True) == [UnfinishedCall(text)]


@pytest.mark.parametrize("name", [QWEN, QWEN_XML, "Qwen-Qwen3-0.6B", "GLM-4.6"])
def test_reasoning_that_is_continued_ends_where_the_model_ends_it(chats, name):
    plan = chats.plan(name, turns=[QUESTION, Turn("assistant", "<think>Adding gives")])
    assert plan.prompt_text.endswith("Adding gives")
    assert plan.prompt_text.count("<think>") == 1 and "</think>" not in plan.prompt_text
    assert chats.read(plan, " four.</think>It is 4.") == [Thought(" four."), Words("It is 4.")]


def test_thinking_can_be_turned_off_in_the_template(chats):
    assert chats.plan(QWEN_XML).prompt_text.endswith("<think>\n")
    off = chats.plan(QWEN_XML, TOOLS, variables={"enable_thinking": False})
    assert off.prompt_text.rstrip().endswith("</think>")
    assert chats.read(off, "Yes.") == [Words("Yes.")]


@both_parsers
@pytest.mark.parametrize(
    ("text", "refused"),
    [
        ("I use a <tool_call> tag.", None),
        ("<think>\n<tool_call>\nwould do</think>No.", None),
        (f"I use a <tool_call> tag. {CALLING}", None),
        ('<tool_call>\n{"name": "other"', 'other"'),
        ('Well: <tool_call>\n{"name": "note", "arguments": {"text": 5', "5"),
        (CALLING[:-5], "<end>"),
    ],
)
def test_the_grammar_takes_over_only_once_a_call_begins(chats, vocabulary, name, text, refused):
    plan = chats.plan(name, TOOLS)
    assert refused_part(vocabulary, plan.constraint, text, plan.reasoning) == refused


@both_parsers
def test_one_call_is_the_most_if_the_client_says_so(chats, vocabulary, name):
    plan = chats.plan(name, TOOLS, parallel_calls=False)
    assert refused_part(vocabulary, plan.constraint, CALLING) is None
    assert refused_part(vocabulary, plan.constraint, f"{CALLING}\n{CALLING}").endswith(CALLING)


class Leaf(BaseModel):
    kind: Literal["leaf"]


class Branch(BaseModel):
    kind: Literal["branch"]
    left: Annotated["Leaf | Branch", Field(discriminator="kind", description="First.")]
    right: "Branch | None" = Field(None, description="Second.")
    twin: list["Branch"] = []


@pytest.mark.parametrize("name", [QWEN, QWEN_XML, "google-gemma-4-31B-it", NO_TOOLS])
def test_a_schema_that_holds_itself_is_enforced(chats, vocabulary, name):
    tools = [Tool("grow", "Grows it.", Branch.model_json_schema())]
    plan = chats.plan(name, tools)

    def written(kind):
        call = Call("grow", {"kind": "branch", "left": {"kind": "branch", "left": {"kind": kind}}})
        return call, chats.written(name, tools, Turn("assistant", calls=[call]))

    call, text = written("leaf")
    assert chats.read(plan, text) == [call]
    assert refused_part(vocabulary, plan.constraint, text, plan.reasoning) is None
    assert refused_part(vocabulary, plan.constraint, written("twig")[1], plan.reasoning)


@pytest.mark.parametrize("name", [QWEN, QWEN_XML])
@pytest.mark.parametrize("fault", [{"$ref": "#/nowhere"}, {"type": "text"}, {"minItems": "1"}])
def test_a_faulty_argument_takes_any_value_and_leaves_the_others(chats, vocabulary, name, fault):
    tool = Tool("note", "", {"properties": {"odd": {"type": "array"} | fault, "n": {"enum": [1]}}})
    plan = chats.plan(name, [tool])
    call = Call("note", {"odd": [2], "n": 1})
    text = chats.written(name, [tool], Turn("assistant", calls=[call]))
    assert chats.read(plan, text) == [call]
    assert refused_part(vocabulary, plan.constraint, text, plan.reasoning) is None
    assert refused_part(vocabulary, plan.constraint, text.replace("1", "3"), plan.reasoning)
    with pytest.raises(BadRequest, match="in note, which is strict"):
        chats.plan(name, [replace(tool, is_strict=True)])


@pytest.mark.parametrize("name", [QWEN, QWEN_XML, "GLM-4.7-Flash"])
@pytest.mark.parametrize(
    ("schema", "allowed", "forbidden"),
    [
        ({"type": "number", "minimum": 0, "maximum": 3.4028235e38}, 1.5, -1),
        ({"anyOf": [{"not": {}}, {"type": "integer"}]}, 1, "one"),
        ({"anyOf": [{"type": "number"}, {"enum": ["all"]}]}, 1.5, "some"),
        *(
            ({"type": "string", "format": form}, text, "a b")
            for form, text in {
                "duration": "PT5M",
                "email": "a.b@c.org",
                "hostname": "a-b.org",
                "ipv4": "10.0.0.255",
                "ipv6": "fe80::1",
                "uri": "https://a.org/b?c",
            }.items()
        ),
    ],
    ids=lambda x: str(x)[-20:],
)
def test_an_argument_is_enforced_in_any_form(chats, vocabulary, name, schema, allowed, forbidden):
    tools = [Tool("note", "", {"properties": {"a": schema, "never": {"enum": []}}}, is_strict=True)]
    plan = chats.plan(name, tools)
    good, bad = (
        chats.written(name, tools, Turn("assistant", calls=[Call("note", {"a": value})]))
        for value in (allowed, forbidden)
    )
    assert chats.read(plan, good, seeds=[0]) == [Call("note", {"a": allowed})]
    assert refused_part(vocabulary, plan.constraint, good, plan.reasoning) is None
    assert refused_part(vocabulary, plan.constraint, bad, plan.reasoning)


@pytest.mark.parametrize("name", [QWEN, QWEN_XML, "GLM-4.7-Flash", NO_TOOLS])
def test_little_space_may_follow_the_last_call(chats, vocabulary, name):
    plan = chats.plan(name, TOOLS, parallel_calls=False)
    text = chats.written(name, TOOLS, Turn("assistant", calls=[EMPTY])) + "\n" * 12
    assert refused_part(vocabulary, plan.constraint, text, plan.reasoning)


def test_a_pattern_that_cannot_be_enforced_is_refused_if_it_is_broken_or_strict(chats):
    def planned(pattern, is_strict):
        schema = {"properties": {"text": {"pattern": pattern}}}
        return chats.plan(QWEN, [Tool("note", "", schema, is_strict)])

    assert planned("^(?!a)", is_strict=False).constraint
    with pytest.raises(BadRequest, match=r"in note, the pattern .* look-arounds"):
        planned("^(?!a)", is_strict=True)
    with pytest.raises(BadRequest, match="is not a regular expression"):
        planned("[a", is_strict=False)


def test_an_engine_without_the_parsers_falls_back(tmp_path, monkeypatch):
    monkeypatch.setenv("LLAMA_CPP_LIB_PATH", str(tmp_path))
    chats = Chats()
    try:
        plan = chats.plan(QWEN_XML, TOOLS)
        assert "You can call these tools" in plan.prompt_text
        assert chats.read(plan, f"Hm</think>{CALLING}") == [Thought("Hm"), EMPTY]
        assert chats.read(chats.plan(GPT_OSS), CHANNELS) == [Thought("Hm"), Words("Yes")]
    finally:
        chats.close()
