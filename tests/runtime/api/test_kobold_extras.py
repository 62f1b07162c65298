import json
import math
import uuid
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from tests.support.pannier import Server, assert_explained, events, forcing, run, wait_for
from tests.support.system import is_private
from tests.support.tiny_models import BOS, IM_START, token_of

STORY = {"gamestarted": True, "prompt": "Once \ud83d"}
PASSWORD = {"Authorization": "Bearer secret"}


def post(server, path, status=200, **body):
    response = server.http.post(f"/api/extra/{path}", content=json.dumps(body))
    assert response.status_code == status, response.text
    return response.json()


def prompt_of(server, **fields):
    """As the engine got it. The log lags behind replies, so a marker shows where ours begins."""
    marker = uuid.uuid4().hex
    server.generate(prompt=marker, max_length=1)
    server.generate(**fields)
    logged = server.wait_for_log(rf"(?s)Prompt: {marker}\n.*?\nPrompt: ([^\n]*)\n")
    return logged[1].replace("\\n", "\n")


@pytest.fixture(scope="module")
def equipped(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("equipped")
    (folder / "story.json").write_text(json.dumps(STORY), encoding="utf-16")
    adapter = json.dumps({"user_start": "U:", "assistant_start": "A:", "max_length": 3})
    flags = ("--preloadstory", "story.json", "--savedatafile", "slots", "--enableguidance")
    more = ("--chatcompletionsadapter", adapter, "--password", "secret", "--parallelrequests", 1)
    with Server(model, *flags, *more, "--logprompts", cwd=folder) as server:
        server.http.headers.update(PASSWORD)
        server.slots_file = folder / "slots.jsondb"
        yield server


def test_capability_flags_are_true_only_for_what_works(server, equipped):
    for each, expected in ((server, False), (equipped, True)):
        flags = each.http.get("/api/extra/version").json()
        assert (flags["savedata"], flags["guidance"]) == (expected, expected)


def test_counting_tokens_and_reading_them_back(server):
    ids = [IM_START, *map(token_of, "hi")]
    assert post(server, "tokencount", prompt="<|im_start|>hi") == {
        "value": 4,
        "ids": [BOS, *ids],
        "prompt": "<|im_start|>hi",
    }
    assert post(server, "tokenize", prompt="<|im_start|>hi", special=False)["ids"] == ids
    assert post(server, "detokenize", ids=ids)["result"] == "<|im_start|>hi"
    assert post(server, "detokenize", ids=ids, special=False)["result"] == "hi"
    chat = post(server, "tokencount", messages=[{"role": "user", "content": "Hi"}])
    assert chat["value"] == server.chat("Hi").json()["usage"]["prompt_tokens"]
    assert post(server, "tokencount", 400, prompt=[1])["value"] == -1
    assert post(server, "tokencount", prompt="\ud83d")["prompt"] == "\ud83d"
    for bad in (-1, 288, 2**70):
        assert "ids" in post(server, "detokenize", 400, ids=[bad])["detail"]["msg"]


def test_one_bos_at_most(server):
    assert server.generate(prompt="<s><s><s>a", memory="")["prompt_tokens"] == 2
    assert prompt_of(server, prompt="{{[INPUT]}}a", memory="m").startswith("<s>m<|im_start|>")
    assert server.generate(prompt="{{[INPUT]}}a", memory="<s>")["prompt_tokens"] == 8


def test_placeholders_take_the_models_own_tags(server):
    prompt = "{{[INPUT]}}Hi{{[OUTPUT]}}"
    assert (
        prompt_of(server, prompt=prompt)
        == "<s><|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n"
    )
    assert prompt_of(server, prompt=prompt, replace_instruct_placeholders=False) == prompt
    assert prompt_of(server, prompt=prompt, adapter={"user_start": "Q:"}) == "Q:Hi\n### Response:\n"
    stopped = server.generate(
        grammar=forcing("aQ:b"), adapter={"user_start": "Q: "}, stop_sequence=["{{[INPUT]}}"]
    )
    assert stopped["text"] == "a"


def test_a_configured_adapter_formats_chats_and_gives_defaults(equipped):
    assert prompt_of(equipped, prompt="{{[INPUT]}}Hi{{[OUTPUT]}}") == "U:HiA:"
    assert (
        post(equipped, "tokencount", messages=[{"role": "user", "content": "Hi"}])["prompt"]
        == "U:HiA:"
    )
    assert equipped.generate(max_length=None, bypass_eos=True)["completion_tokens"] == 3


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        (["llama-3.json"], "<|start_header_id|>user<|end_header_id|>\n\nHi<|eot_id|>"),
        (
            [
                '[{"search": ["INST"], "adapter": {}},'
                '{"search": ["im_end"], "adapter": {"user_start": "!"}}]'
            ],
            "!Hi",
        ),
        (["Alpaca", "--jinja"], "<s><|im_start|>user\nHi"),
        (["C:\\gone.json"], "<s><|im_start|>user\nHi"),
    ],
)
def test_adapters_by_name_and_by_search(model, flags, expected):
    with Server(model, "--chatcompletionsadapter", *flags) as server:
        counted = post(server, "tokencount", messages=[{"role": "user", "content": "Hi"}])
        assert counted["prompt"].startswith(expected)
        assert ("own template is used" in server.log) == ("gone" in flags[0])


def test_an_adapters_bad_default_is_blamed_on_the_adapter(model):
    result = run(model, "--port", 0, "--chatcompletionsadapter", '{"max_length": "n/a"}')
    assert_explained(result, 2, "chatcompletionsadapter", "max_length")


def test_polling_shows_a_reply_to_its_owner_alone(starter_server):
    def so_far(client=starter_server.http, **body):
        return client.post("/api/extra/generate/check", json=body).json()["results"][0]["text"]

    elsewhere = httpx.Client(
        base_url=starter_server.url, transport=httpx.HTTPTransport(local_address="127.0.0.2")
    )
    with ThreadPoolExecutor() as pool, elsewhere:
        reply = pool.submit(
            starter_server.generate, genkey="KCPP1234", max_length=3000, ban_eos_token=True
        )
        beginning = wait_for(lambda: so_far(genkey="KCPP1234"))
        assert so_far(genkey="KCPP9999") == so_far(elsewhere, genkey="KCPP1234") == ""
        assert not so_far().startswith(beginning)
        post(starter_server, "abort", genkey="KCPP1234")
    assert reply.result()["text"] == so_far(genkey="KCPP1234")
    assert reply.result()["text"].startswith(beginning)


def test_a_keyless_check_never_shows_an_openai_clients_reply(server):
    server.generate(grammar=forcing("mine"))
    server.chat("Hi", grammar=forcing("theirs"))
    assert server.http.get("/api/extra/generate/check").json()["results"][0]["text"] == "mine"


def test_logprobs_come_with_the_reply_and_after_a_stream(server):
    fields = {"grammar": forcing("añ"), "logprobs": True, "genkey": "L"}
    logprobs = server.generate(**fields)["logprobs"]
    assert [x["bytes"] for x in logprobs["content"]] == [[97], [0xC3], [0xB1]]
    assert logprobs["token_ids"][0] == token_of("a") and logprobs["text_offset"][:2] == [0, 1]
    alternatives = [x["logprob"] for x in logprobs["content"][0]["top_logprobs"]]
    assert len(alternatives) == 10 and alternatives == sorted(alternatives, reverse=True)
    assert 0 < sum(map(math.exp, alternatives)) <= 1
    with server.stream(**fields) as response:
        assert [x["token"] for x in events(response)] == ["a", "ñ", ""]
    assert (
        post(server, "last_logprobs", genkey="L")["logprobs"]["token_ids"] == logprobs["token_ids"]
    )
    assert post(server, "last_logprobs", genkey="other") == {"logprobs": None}
    assert server.generate()["logprobs"] is None


def test_perf_tells_of_the_last_reply_and_its_seed_repeats_it(server):
    fields = {"grammar": "root ::= [a-z]{8}", "temperature": 50, "max_length": 20}
    text = server.generate(prompt="four", **fields)["text"]
    perf = server.http.get("/api/extra/perf").json()
    expected = {
        "last_input_count": 5,
        "last_token_count": 9,
        "stop_reason": 1,
        "idle": 1,
        "queue": 0,
    }
    assert expected.items() <= perf.items() and perf["last_eval_speed"] > 0
    assert server.generate(prompt="four", sampler_seed=perf["last_seed"], **fields)["text"] == text
    assert server.http.get("/api/extra/perf").json()["total_gens"] == perf["total_gens"] + 1


def test_a_grammar_can_go_on_where_it_left_off(server):
    fields = {"grammar": forcing("abcdef"), "max_length": 4}
    texts = [
        server.generate(grammar_retain_state=x, **fields)["text"]
        for x in (False, True, True, False)
    ]
    assert texts == ["abcd", "ef", "abcd", "abcd"]


def test_a_json_schema_is_a_grammar(server):
    schema = {
        "type": "object",
        "properties": {"a": {"enum": ["x"]}},
        "required": ["a"],
        "additionalProperties": False,
    }
    converted = post(server, "json_to_grammar", schema=schema)["result"]
    # The grammar allows white space, on which a random model can spend over 99 tokens.
    fields = {"max_length": 300, "sampler_seed": 1}
    for grammar in (converted, json.dumps(schema), schema):
        assert json.loads(server.generate(grammar=grammar, **fields)["text"]) == {"a": "x"}
    form = {"type": "json_schema", "json_schema": {"name": "n", "schema": schema}}
    reply = server.chat("Hi", response_format=form, max_tokens=300, seed=1).json()
    assert json.loads(reply["choices"][0]["message"]["content"]) == {"a": "x"}


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "nonsense"},
        {"$ref": "https://schemas.invalid/a"},
        {"$ref": "#"},
    ],
)
def test_a_schema_that_cannot_be_a_grammar_is_refused(server, schema):
    assert post(server, "json_to_grammar", 400, **schema)["success"] is False
    assert server.generate()


def test_a_negative_prompt_counts_only_when_enabled(server, equipped):
    def text(each, **fields):
        return each.generate(temperature=0, grammar="root ::= [a-z]{20}", max_length=20, **fields)[
            "text"
        ]

    guided = {"negative_prompt": "something else", "guidance_scale": 20}
    assert text(server, **guided) == text(server) == text(equipped) != text(equipped, **guided)


def test_sampler_fields_reach_the_engine(server):
    bias = {token_of("a"): 60, token_of("b"): 50}
    fields = {"logit_bias": bias, "temperature": 0}
    assert server.generate(**fields)["text"] == "a" * 8
    assert (
        "b" in server.generate(**fields, dry_multiplier=9, dry_sequence_breakers='["\\n"]')["text"]
    )
    assert (
        server.generate(**fields, dry_multiplier=9, dry_sequence_breakers=["a"])["text"] == "a" * 8
    )
    assert "aa" not in server.generate(**fields, banned_strings=["AA", 7])["text"]
    xtc = {"temperature": 9, "top_k": 2, "top_p": 1, "xtc_probability": 1, "xtc_threshold": 0.01}
    assert server.generate(**fields | xtc)["text"] == "b" * 8


def test_the_preloaded_story_needs_the_password(equipped, server):
    assert equipped.http.get("/api/extra/preloadstory").json() == STORY
    assert equipped.http.get("/api/extra/preloadstory", headers={"Authorization": ""}).json() == {}
    assert server.http.get("/api/extra/preloadstory").json() == {}


@pytest.mark.parametrize(
    "path",
    [
        "tokencount",
        "detokenize",
        "json_to_grammar",
        "generate/check",
        "last_logprobs",
        "data/list",
        "data/load",
        "data/save",
    ],
)
def test_routes_with_users_text_need_the_password(equipped, path):
    assert (
        equipped.http.post(f"/api/extra/{path}", json={}, headers={"Authorization": ""}).status_code
        == 401
    )


def test_story_slots_keep_stories_and_all_else_in_their_file(equipped):
    theirs = {"title": "Old", "format": "kcpp_lzma_b64", "data": "abc"}
    equipped.slots_file.write_text(json.dumps({"0": theirs, "future": 1}))
    assert post(equipped, "data/save", slot="11", title="Né", format="f", data="xyz")["success"]
    assert post(equipped, "data/list") == ["Old", *[""] * 10, "Né"]
    assert post(equipped, "data/load", slot=0) == {"success": True, "data": theirs}
    assert post(equipped, "data/save", 400, slot=0, title="no data")["success"] is False
    assert post(equipped, "data/save", 400, slot=12, data="x")["success"] is False
    assert post(equipped, "data/save", slot=11, data="")["success"]
    assert post(equipped, "data/load", slot=11) == {"success": False, "data": None}
    assert json.loads(equipped.slots_file.read_text()) == {
        "0": theirs,
        "future": 1,
        "pannier": {"format": 1},
    }
    assert is_private(equipped.slots_file)


@pytest.mark.parametrize("content", ['{"0": {"ti', "[]", '{"pannier": {"format": 2}}'])
def test_a_slots_file_that_cannot_be_read_is_never_replaced(equipped, content):
    equipped.slots_file.write_text(content)
    assert "slots.jsondb" in post(equipped, "data/save", 503, slot=1, data="x")["error"]
    assert equipped.slots_file.read_text() == content


def test_a_config_cannot_publish_just_any_file(model, tmp_path):
    (tmp_path / "keys.json").write_text('{"token": "secret"}')
    flags = (
        "--preloadstory",
        tmp_path / "keys.json",
        "--savedatafile",
        tmp_path / "gone" / "slots",
    )
    with Server(model, *flags) as server:
        assert server.http.get("/api/extra/preloadstory").json() == {}
        assert "No story is preloaded" in server.log and "No stories are kept" in server.log
        assert post(server, "data/save", slot=0, data="x")["success"] is False


def test_the_remaining_routes(server):
    oldest = server.http.post("/request", json={"text": "Hi", "max": 2, "grammar": forcing("yes")})
    assert oldest.json() == {"data": {"seqs": ["ye"]}}
    assert server.http.get("/sdapi/v1/sd-models").json() == post(server, "websearch", q="x") == []
    assert server.http.get("/slots").status_code == 501


@pytest.mark.slow
def test_an_ambiguous_grammar_fails_alone(server):
    grammar = 'root ::= x\nx ::= "a" x "b" | "a" x "c" | "a" x "d"'
    engine = server.engine()
    response = server.http.post("/api/v1/generate", json={"grammar": grammar, "max_length": 60})
    assert response.status_code == 400 and "ambiguous" in response.text
    assert server.generate() and server.engine() == engine


def test_the_rate_limit_counts_requests_for_each_address(model):
    with Server(model, "--ratelimit", 3600) as server:
        assert len(server.chat("Hi", n=2).json()["choices"]) == 2
        refused = server.http.post("/api/v1/generate", json={})
        assert refused.status_code == 503 and "Try again in" in refused.json()["detail"]["msg"]
        assert post(server, "tokencount", prompt="a")["value"] == 2
        transport = httpx.HTTPTransport(local_address="127.0.0.2")
        with httpx.Client(base_url=server.url, transport=transport, timeout=None) as other:
            assert other.post("/api/v1/generate", json={"max_length": 1}).is_success


@pytest.mark.parametrize(
    ("prompt", "effort", "thought"),
    [
        ("<think>", "none", 0),
        ("<think>\n", "low", 10),
        ("<think>", "medium", 20),
        ("<think>", "high", None),
        ("No thinking", "none", None),
    ],
)
def test_reasoning_effort_closes_the_reasoning_after_its_share(server, prompt, effort, thought):
    only_a = {str(token_of("a")): 100}
    text = server.generate(prompt=prompt, max_length=40, reasoning_effort=effort, logit_bias=only_a)
    expected = "" if thought is None else "a" * thought + "\n</think>"
    assert text["text"] == expected.ljust(40, "a")
