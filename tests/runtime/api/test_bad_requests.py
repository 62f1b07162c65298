import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtime.api.openai.fields import ChatFields

GENERATE, STREAM, CHAT = "/api/v1/generate", "/api/extra/generate/stream", "/v1/chat/completions"
HELLO = [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize(
    ("path", "body", "field"),
    [
        (GENERATE, "{", "body"),
        (GENERATE, "[]", "body"),
        (GENERATE, b"\xff\xff{", "body"),
        pytest.param(GENERATE, "[" * 100_000, "body", id="deep"),
        (GENERATE, {"prompt": 5}, "prompt"),
        (GENERATE, {"max_length": "many"}, "max_length"),
        (GENERATE, '{"temperature": NaN}', "temperature"),
        (GENERATE, {"stop_sequence": ["a"] * 257}, "stop_sequence"),
        (GENERATE, {"stop_sequence": ["a" * 2000]}, "stop_sequence.0"),
        (GENERATE, {"sampler_order": [9]}, "sampler_order.0"),
        (GENERATE, {"logit_bias": {"word": 1}}, "logit_bias"),
        (GENERATE, {"images": ["aaaa"]}, "images"),
        (STREAM, {"grammar": "root ::= ("}, "grammar"),
        ("/v1/completions", {}, "prompt"),
        ("/v1/completions", {"prompt": "", "max_tokens": 1.5}, "max_tokens"),
        ("/v1/completions", {"prompt": "", "stop": 5}, "stop"),
        (CHAT, {"messages": []}, "messages"),
        (CHAT, {"messages": [{"role": "king"}]}, "messages.0.role"),
        (
            CHAT,
            {"messages": [{"role": "user", "content": [{"type": "image_url"}]}]},
            "messages.0.content",
        ),
        (CHAT, {"messages": HELLO, "tools": [{}]}, "tools"),
        (CHAT, {"messages": HELLO, "response_format": {"type": "json_schema"}}, "response_format"),
    ],
)
def test_a_bad_request_names_its_field(server, path, body, field):
    response = server.http.post(path, content=json.dumps(body) if isinstance(body, dict) else body)
    assert response.status_code == 400
    assert response.json()["detail"]["msg"].startswith(field)


def test_unknown_routes_and_methods_are_explained(server):
    assert server.http.get("/nowhere").status_code == 404
    assert "GET /api/v1/generate" in server.http.get(GENERATE).json()["detail"]["msg"]


def test_half_a_surrogate_pair_is_no_error(server):
    body = r'{"prompt": "\ud83d", "stop_sequence": ["\ud83d"], "genkey": "k", "max_length": 1}'
    assert server.http.post(GENERATE, content=body).status_code == 200


ODD_VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
    | st.text(max_size=5)
    | st.just("\ud83d"),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(["1", "a", "type"]), inner)
    ),
    max_leaves=4,
)


@settings(max_examples=300)
@given(
    st.dictionaries(
        st.sampled_from([*ChatFields.model_fields, "seed", "stop"]), ODD_VALUES, max_size=2
    )
)
def test_no_odd_value_gives_a_server_error(server, fields):
    body = json.dumps({"messages": HELLO, "max_tokens": 2} | fields)
    response = server.http.post(CHAT, content=body)
    assert response.status_code in (200, 400)
    assert "Restarting" not in server.log
