"""Real templates write a call; what they wrote must be read back, however it is cut up."""

import itertools
import random
import re

import pytest

from runtime.chat.conversation import Call, Conversation, Thought, Tool, Turn, Words
from runtime.chat.families import harmony, hermes, lfm2, llama3, mistral, qwen_xml
from runtime.chat.formatter import ChatFormatter, ChatOptions
from runtime.chat.reader import ReplyReader
from runtime.host.sandbox import Sandbox
from runtime.protocol import ModelInfo

PROPERTIES = {
    "city": {"type": "string"},
    "zip": {"type": "string"},
    "days": {"type": "integer"},
    "warm": {"type": "boolean"},
}
WEATHER = Tool("get_weather", "Tells the weather.", {"type": "object", "properties": PROPERTIES})
CALL = Call(
    "get_weather",
    {"city": "São Paulo, </tool_call> {x}", "zip": "1234", "days": 2, "warm": True},
    "toolu_01",
)
QUESTION = Turn("user", "QUESTION")
FAMILIES = {
    "Qwen-Qwen2.5-7B-Instruct": (hermes.FAMILY, "<|im_end|>"),
    "Qwen-Qwen3-0.6B": (hermes.FAMILY, "<|im_end|>"),
    "NousResearch-Hermes-3-Llama-3.1-8B-tool_use": (hermes.FAMILY, "<|im_end|>"),
    "ibm-granite-granite-4.0": (hermes.FAMILY, "<|end_of_text|>"),
    "Qwen3-Coder": (qwen_xml.FAMILY, "<|im_end|>"),
    "Qwen3.5-4B": (qwen_xml.FAMILY, "<|im_end|>"),
    "meta-llama-Llama-3.1-8B-Instruct": (llama3.FAMILY, "<|eot_id|>"),
    "meta-llama-Llama-3.3-70B-Instruct": (llama3.FAMILY, "<|eot_id|>"),
    "Mistral-Small-3.2-24B-Instruct-2506": (mistral.FAMILIES[0], "<EOS>"),
    "unsloth-mistral-Devstral-Small-2507": (mistral.FAMILIES[0], "<EOS>"),
    "mistralai-Mistral-Nemo-Instruct-2407": (mistral.FAMILIES[1], "<EOS>"),
    "openai-gpt-oss-120b": (harmony.FAMILY, "<|call|>"),
    "LFM2-8B-A1B": (lfm2.FAMILY, "<|im_end|>"),
    "LFM2.5-8B-A1B": (lfm2.FAMILY, "<|im_end|>"),
    # These know no tools, or write them in a way of their own.
    "google-gemma-2-2b-it": (hermes.FAMILY, "<end_of_turn>"),
    "microsoft-Phi-3.5-mini-instruct": (hermes.FAMILY, "<|end|>"),
    "GLM-4.6": (hermes.FAMILY, "<|user|>"),
}


@pytest.fixture(scope="module")
def prompt_for(templates):
    formatter = ChatFormatter(ChatOptions(), sandbox := Sandbox("runtime.chat"))

    def prompt(name, *turns, tools=(WEATHER,), **more):
        model = ModelInfo(512, 4, templates[f"{name}.jinja"], "<BOS>", "<EOS>")
        return formatter.format(model, Conversation(turns, tools, **more))

    yield prompt
    sandbox.close()


def read(text, family=hermes.FAMILY, tools=(WEATHER,)):
    """The parts, joined up. They must not depend on how the text arrives."""
    results = []
    for seed in range(8):
        reader = (
            harmony.HarmonyReader()
            if family is harmony.FAMILY
            else ReplyReader(family, tools, True)
        )
        dice, rest, parts = random.Random(seed), text, []
        while rest:
            size = dice.randint(1, 1 + seed**3)
            parts, rest = parts + reader.add(rest[:size]), rest[size:]
        joined = []
        for kind, run in itertools.groupby(parts + reader.finish(), type):
            alike = list(run)
            joined += alike if kind is Call else [kind("".join(x.text for x in alike))]
        results.append(joined)
    assert all(result == results[0] for result in results), results
    return results[0]


@pytest.mark.parametrize("name", FAMILIES)
def test_a_call_survives_the_round_trip(prompt_for, name):
    family, end_of_turn = FAMILIES[name]
    asking = prompt_for(name, QUESTION)
    assert asking.family is family and "Tells the weather." in asking.text
    turns = (QUESTION, Turn("assistant", calls=[CALL]), Turn("tool", "SUNNY", call_id=CALL.id))
    later = prompt_for(name, *turns).text.rpartition("QUESTION")[2]
    assert "SUNNY" in later
    opening = asking.text.rpartition("QUESTION")[2].rstrip().removesuffix("<think>")
    assert later.startswith(opening)
    assert read(later.removeprefix(opening).partition(end_of_turn)[0], family) == [CALL]


@pytest.mark.parametrize("name", FAMILIES)
def test_two_calls_and_a_late_system_message_are_not_refused(prompt_for, name):
    calls = [Call("get_weather", {"city": city}, city) for city in ("Oslo", "Lima")]
    results = [Turn("tool", f"{call.id} is fine", call_id=call.id) for call in calls]
    turns = (Turn("system", "RULES"), QUESTION, Turn("assistant", calls=calls), *results)
    text = prompt_for(
        name, *turns, Turn("assistant", "Done"), Turn("system", "MORE"), Turn("user", "Thanks")
    ).text
    assert all(
        words in text for words in ("RULES", "Oslo is fine", "Lima is fine", "MORE", "Thanks")
    )
    assert text.count("Lima") == text.count("Oslo") == 2


@pytest.mark.parametrize("family", dict.fromkeys(family for family, _ in FAMILIES.values()))
def test_a_forced_call_is_read_by_its_family(family):
    assert read('{"days": 2}'.join(family.frame("get_weather")), family) == [
        Call("get_weather", {"days": 2})
    ]


@pytest.mark.parametrize("name", FAMILIES)
def test_what_agents_send_loses_no_word(prompt_for, name):
    odd = Tool(
        "odd",
        "",
        {"properties": {"n": {"type": "integer", "enum": [1, 2], "default": 1, "description": ""}}},
    )
    step = (Turn("assistant", calls=[Call("odd", {"n": 1}, "")]), Turn("tool", "RESULT"))
    start = (Turn("system", "FIRST "), Turn("system", "SECOND"), Turn("user", "ASKED"), QUESTION)
    for turns in ((*start, *step), (*start, *step, Turn("user", "REMINDER"))):
        text = prompt_for(name, *turns, tools=[odd]).text
        assert all(turn.text.strip() in text for turn in turns)
        assert text == prompt_for(name, *turns, tools=[odd]).text


def test_gpt_oss_sees_each_result_under_its_own_call(prompt_for):
    calls = [Call("get_weather", {}, "a"), Call("clock", {}, "b")]
    results = (Turn("tool", "NOON", call_id="b"), Turn("tool", "SUNNY", call_id="a"))
    text = prompt_for(
        "openai-gpt-oss-120b", QUESTION, Turn("assistant", reasoning="HM", calls=calls), *results
    ).text
    assert re.findall(r'functions\.(\w+) to=assistant[^"]*"(\w+)', text) == [
        ("clock", "NOON"),
        ("get_weather", "SUNNY"),
    ]
    assert "HM" in text


def test_thinking_can_be_turned_off_in_the_template(prompt_for):
    assert prompt_for("Qwen3.5-4B", QUESTION).text.endswith("<think>\n")
    off = prompt_for("Qwen3.5-4B", QUESTION, variables={"enable_thinking": False})
    assert off.text.rstrip().endswith("</think>")


EMPTY = Call("get_weather", {})


@pytest.mark.parametrize(
    ("text", "family", "expected"),
    [
        ("<think>\nHm.\n</think>\n\nYes. ", hermes.FAMILY, [Thought("Hm."), Words("Yes. ")]),
        ("<think>\nHm, and", hermes.FAMILY, [Thought("Hm, and")]),
        (" A <think> tag", hermes.FAMILY, [Words(" A <think> tag")]),
        ("[THINK]a[/THINK]b", mistral.FAMILIES[0], [Thought("a"), Words("b")]),
        ("a <tool_ca", hermes.FAMILY, [Words("a <tool_ca")]),
        ("<tool_call>oops</tool_call>", hermes.FAMILY, [Words("<tool_call>oops</tool_call>")]),
        ('<tool_call>{"name": "get_weather"}', hermes.FAMILY, [EMPTY]),
        (
            "Wait.\n" + '<tool_call>{"name": "get_weather"}</tool_call>\n' * 2,
            hermes.FAMILY,
            [Words("Wait."), EMPTY, EMPTY],
        ),
        ("[TOOL_CALLS]get_weather[ARGS]{}" * 2, mistral.FAMILIES[0], [EMPTY, EMPTY]),
        ('{"name": "Ann"}', llama3.FAMILY, [Words('{"name": "Ann"}')]),
        (
            "<|tool_call_start|>[f(a=exit())]",
            lfm2.FAMILY,
            [Words("<|tool_call_start|>[f(a=exit())]")],
        ),
        (
            "<|channel|>analysis<|message|>Hm<|end|><|start|>assistant<|channel|>final<|message|>Yes",
            harmony.FAMILY,
            [Thought("Hm"), Words("Yes")],
        ),
    ],
)
def test_replies_are_sorted(text, family, expected):
    assert read(text, family) == expected


def test_with_no_tools_a_call_is_only_words():
    text = '<tool_call>{"name": "get_weather"}</tool_call>'
    assert read(text, tools=()) == [Words(text)]
