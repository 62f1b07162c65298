import ssl

import pytest
import trustme

from tests.support import pannier

KEY = {"Authorization": "Bearer sesame"}


@pytest.fixture(scope="module")
def guarded(model):
    arguments = (
        model,
        "--allowhost",
        "https://lite.example",
        "proxy.example",
        "--maxrequestsize",
        1,
    )
    with pannier.Server(*arguments, env={"KCPP_PASSWORD": "sesame"}) as running:
        yield running


@pytest.mark.parametrize(
    "path",
    [
        "/api/v1/generate",
        "/api/extra/generate/stream",
        "/api/extra/abort",
        "/x/completions",
        "/v1/chat/completions",
    ],
)
def test_the_password_guards_the_model(guarded, path):
    body = {"prompt": "", "messages": [{"role": "user"}], "max_length": 1}
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        refused = guarded.http.post(path, json=body, headers=headers)
        assert (refused.status_code, refused.json()["detail"]["type"]) == (401, "unauthorized")
    assert guarded.http.post(path, json=body, headers=KEY).status_code == 200
    assert "sesame" not in guarded.log


def test_without_the_password_only_the_name_is_hidden(guarded):
    assert guarded.http.get("/health").status_code == 200
    assert guarded.http.get("/api/extra/version").json()["protected"] is True
    assert guarded.http.get("/api/v1/model").json() == {"result": "koboldcpp/protected-model"}
    assert guarded.http.get("/api/v1/model", headers=KEY).json() == {"result": "koboldcpp/dense"}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Origin": "http://localhost:8000"}, 200),
        ({"Origin": "https://lite.example"}, 200),
        ({"Origin": "chrome-extension://abc"}, 200),
        ({"Host": "proxy.example"}, 200),
        ({"Host": "192.0.2.1:5001", "Origin": "http://192.0.2.1:5001"}, 200),
        ({"Origin": "https://stranger.example"}, 403),
        ({"Origin": "http://192.0.2.1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Host": "stranger.example", "Origin": "http://stranger.example"}, 403),
    ],
)
def test_foreign_pages_are_kept_out(guarded, headers, status):
    response = guarded.http.get("/ping", headers=headers)
    assert response.status_code == status
    assert status == 200 or "--allowhost" in response.text


def test_a_preflight_needs_no_password(guarded):
    response = guarded.http.options("/api/v1/generate", headers={"Origin": "https://lite.example"})
    assert (response.status_code, response.headers["access-control-allow-origin"]) == (200, "*")
    assert "Authorization" in response.headers["access-control-allow-headers"]


@pytest.mark.parametrize("chunked", [False, True])
def test_a_body_over_maxrequestsize_is_refused(guarded, chunked):
    body = b" " * (2**20 + 1)
    response = guarded.http.post(
        "/api/v1/generate", content=iter([body]) if chunked else body, headers=KEY
    )
    assert (response.status_code, "--maxrequestsize" in response.text) == (413, True)


def test_tls_is_served_and_a_bad_pair_stops_the_start(model, tmp_path):
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    chain, key = tmp_path / "chain.pem", tmp_path / "key.pem"
    issued.cert_chain_pems[0].write_to_path(chain)
    issued.private_key_pem.write_to_path(key)
    trust = ssl.create_default_context()
    authority.configure_trust(trust)
    with pannier.Server(model, "--ssl", chain, key, verify=trust) as server:
        assert server.url.startswith("https://")
        assert server.generate()["prompt_tokens"] == 3
    pannier.assert_explained(pannier.run(model, "--ssl", key, chain), 2, "TLS pair")
