import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from runtime import __version__
from tests.support.pannier import events, forcing
from tests.support.tiny_models import CHAT_TEMPLATE, IM_START, token_of

ENDLESS = {"max_length": 3000, "ban_eos_token": True}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("/health", {"status": "ok"}),
        ("/ping", {"status": "healthy"}),
        ("/api/v1/model", {"result": "koboldcpp/dense"}),
        ("/proxy//api/latest/model/?x=1", {"result": "koboldcpp/dense"}),
        ("/api/v1/info/version", {"result": "1.2.5"}),
        ("/api/extra/version", {"result": "KoboldCpp", "version": "1.115", "pannier": __version__}),
        ("/api/extra/version", {"llm": True, "protected": False, "txt2img": False, "admin": 0}),
        ("/api/v1/config/max_length", {"value": 1024}),
        ("/api/v1/config/max_context_length", {"value": 512}),
        ("/api/extra/true_max_context_length", {"value": 512}),
        ("/api/v1/config/soft_prompt", {"value": ""}),
        ("/api/v1/config/soft_prompts_list", {"values": []}),
        ("/props", {"chat_template": CHAT_TEMPLATE, "n_ctx": 512}),
        ("/.well-known/serviceinfo", {"version": "0.2"}),
    ],
)
def test_identity(server, path, expected):
    assert expected.items() <= server.http.get(path).json().items()


def test_a_reply_reports_its_counts(server):
    result = server.generate(prompt="four", grammar=forcing("yes"))
    expected = {"text": "yes", "finish_reason": "stop", "prompt_tokens": 5, "completion_tokens": 4}
    assert expected.items() <= result.items()


def test_stream_events_have_the_exact_form_that_lite_parses(server):
    text = "añ😀日"
    with server.stream(grammar=forcing(text)) as response:
        body = response.read().decode()
    assert response.headers["content-type"].startswith("text/event-stream")
    assert re.fullmatch(r"(event: message\ndata: [^\n]+\n\n)+", body)
    assert [json.loads(data) for data in re.findall("data: (.+)", body)] == [
        *({"token": character, "finish_reason": None} for character in text),
        {"token": "", "finish_reason": "stop"},
    ]


def test_a_stream_leaks_no_part_of_a_stop_string(server):
    with server.stream(grammar=forcing("a STONE STOP b"), stop_sequence=["STOP"]) as response:
        received = list(events(response))
    assert "".join(event["token"] for event in received) == "a STONE "
    assert received[-1]["finish_reason"] == "length"


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"grammar": forcing("abc"), "stop_sequence": ["b"], "trim_stop": False}, {"text": "ab"}),
        (
            {"logit_bias": {IM_START: 100}, "stop_sequence": ["<|im_start|>"]},
            {"finish_reason": "stop"},
        ),
        (
            {"logit_bias": {IM_START: 100}, "render_special": True, "max_length": 1},
            {"text": "<|im_start|>"},
        ),
        ({"logit_bias": {IM_START: 100}}, {"text": "", "completion_tokens": 8}),
        ({"logit_bias": {2: 100}, "bypass_eos": True, "ban_eos_token": True}, {"text": ""}),
        ({"logit_bias": {2: 100}, "use_default_badwordsids": True}, {"completion_tokens": 8}),
        ({"grammar": "root ::= [ab]", "custom_token_bans": f"{token_of('a')},"}, {"text": "b"}),
        (
            {"max_length": "3", "temperature": None, "unknown": [], "bypass_eos": 1},
            {"completion_tokens": 3},
        ),
        ({"max_length": None, "bypass_eos": True}, {"completion_tokens": 256}),
        ({"prompt": "x" * 100_000}, {"prompt_tokens": 504}),
        ({"prompt": "x" * 1000, "max_context_length": 100}, {"prompt_tokens": 92}),
        ({"prompt": "b", "memory": "aa"}, {"prompt_tokens": 4}),
        (
            {"prompt": "", "top_k": 10**30, "rep_pen": 1.1, "rep_pen_range": 10**30},
            {"prompt_tokens": 1},
        ),
    ],
)
def test_fields_take_effect(server, fields, expected):
    assert expected.items() <= server.generate(**fields).items()


def test_a_seed_repeats_a_reply(server):
    def reply(seed):
        return server.generate(grammar="root ::= [a-z]{8}", temperature=50, sampler_seed=seed)[
            "text"
        ]

    assert reply(7) == reply(7) != reply(8)


def test_many_clients_that_overflow_the_cache_each_get_their_own_reply(server):
    def ask(number):
        return server.generate(
            prompt=f"{number} " * 150, max_length=99, grammar=forcing(f"I am {number}")
        )

    with ThreadPoolExecutor(16) as pool:
        assert [result["text"] for result in pool.map(ask, range(32))] == [
            f"I am {n}" for n in range(32)
        ]


def test_abort_stops_only_the_reply_with_its_key(starter_server):
    def abort(**body):
        return starter_server.http.post("/api/extra/abort", json=body or None).json()

    with (
        starter_server.stream(genkey="A", **ENDLESS) as first,
        starter_server.stream(genkey="B", **ENDLESS) as second,
    ):
        assert abort() == abort(genkey="C") == {"success": "false", "done": "false"}
        assert abort(genkey="A") == {"success": "true", "done": "true"}
        assert len(list(events(first))) < 2000
        assert abort()["success"] == "true"
        assert list(events(second))[-1]["finish_reason"] == "length"
