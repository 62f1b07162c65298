"""The request log and /metrics, of a real server."""

import json
import shutil
import socket
from contextlib import contextmanager
from datetime import datetime

import pytest

from runtime.logs.entries import Entry
from runtime.serving.metrics import MOST_MODELS, Metrics
from tests.support.metrics import Scrape
from tests.support.pannier import Server, events, forcing, wait_for

KEY = {"Authorization": "Bearer open-sesame"}
ENDLESS = {"max_length": 4000, "grammar": "root ::= [a-z] root"}


@contextmanager
def watching(model, folder, *more):
    shutil.copy(model, folder / "second.gguf")
    other = {"model": "second.gguf", "logfile": "other.log", "logprompts": True}
    (folder / "other.kcpps").write_text(json.dumps(other | {"logformat": "text"}))
    flags = ("--logfile", folder / "requests.log", "--logformat", "json", "--contextsize", 4096)
    flags += ("--admin", "--admindir", folder, *more)
    with Server(model, *flags, "--password", "open-sesame", "--threads", 1) as server:
        server.http.headers.update(KEY)
        server.file = folder / "requests.log"
        server.name = server.http.get("/api/v1/model").json()["result"]
        yield server


@pytest.fixture(scope="module")
def watched(model, companions, tmp_path_factory):
    embedder = ("--embeddingsmodel", companions["embedder"])
    with watching(model, tmp_path_factory.mktemp("watched"), *embedder) as server:
        yield server


@pytest.fixture
def doomed(model, tmp_path):
    with watching(model, tmp_path) as server:
        yield server


def entries(server, **wanted):
    lines = server.file.read_text().rpartition("\n")[0].splitlines()
    return [x for x in map(json.loads, lines) if x.items() >= wanted.items()]


def logged(server, **wanted):
    (entry,) = wait_for(lambda: entries(server, **wanted))
    return entry


def swap(server, filename, wait=True):
    body = {"filename": filename, "wait": wait}
    assert server.http.post("/api/admin/reload_config", json=body).json() == {"success": True}


def test_a_request_is_one_line_with_its_figures_and_without_its_text(watched):
    body = {"prompt": "my diary", "grammar": forcing("dear reader"), "max_tokens": 40, "n": 2}
    sent = {"X-Forwarded-For": "192.0.2.7"}
    usage = watched.http.post("/x/completions?key=hush", json=body, headers=sent).json()["usage"]
    entry = logged(watched, client="192.0.2.7")
    assert datetime.fromisoformat(entry["time"]).tzinfo
    assert [entry[key] for key in ("event", "method", "route", "status", "model", "choices")] == [
        *("request", "POST", "/v1/completions", 200, watched.name, 2)
    ]
    assert (entry["reply_tokens"], entry["finish"]) == (usage["completion_tokens"], "end token")
    assert 0 < entry["first_token_s"] <= entry["duration_s"] and entry["tokens_per_s"] > 0
    watched.wait_for_log(rf"request 192.0.2.7 POST /v1/completions 200 {watched.name} .* Read ")
    for text in ("diary", "dear reader", "hush"):
        assert text not in watched.log + watched.file.read_text()


def test_embeddings_are_logged_under_their_own_model(watched):
    reply = watched.http.post("/v1/embeddings", json={"input": "Hi there"}).json()
    entry = logged(watched, route="/v1/embeddings")
    assert (entry["model"], entry["input_tokens"]) == (
        reply["model"],
        reply["usage"]["total_tokens"],
    )


def test_a_client_that_hangs_up_is_logged_and_counted_with_what_it_cost(watched):
    before = Scrape(watched)("reply_tokens_total")
    with watched.stream(**ENDLESS) as response:
        next(events(response))
    entry = logged(watched, finish="cancelled")
    assert Scrape(watched)("reply_tokens_total") - before == entry["reply_tokens"] > 0


def test_polling_is_left_out_and_its_refusals_come_once(watched):
    for _ in range(3):
        for path in ("/health", "/props", "/api/extra/version", "/metrics", "/web/main.js"):
            assert watched.http.get(path, headers={"X-Forwarded-For": "192.0.2.8"}).is_success
        watched.http.get("/health", headers={"Host": "home.example"})
    watched.http.get("/v1/models")
    logged(watched, route="/v1/models")
    assert entries(watched, client="192.0.2.8") == []
    assert "--allowhost home.example" in logged(watched, route="/health", status=403)["message"]
    assert Scrape(watched)("errors_total", kind="refusal", status="403") == 3


@pytest.mark.parametrize(
    ("path", "body", "key", "status", "words"),
    [
        ("/v1/messages", {}, "open-barley", 401, "the one sent is wrong"),
        ("/api/admin/clear_state", {}, "open-barley", 200, "needs its password"),
        ("/request", {"text": "a", "grammar": 'root ::= "diary'}, "open-sesame", 400, "grammar"),
        ("/api/extra/tokencount", {"prompt": ["diary"]}, "open-sesame", 400, "prompt"),
    ],
)
def test_a_refusal_says_why_and_quotes_nothing(watched, path, body, key, status, words):
    watched.http.post(path, json=body, headers={"Authorization": f"Bearer {key}"})
    entry = logged(watched, event="refusal", route=path, status=status)
    assert words in entry["message"] and "diary" not in str(entry) and key not in str(entry)


def test_a_clients_strings_forge_no_line_and_leak_no_password(watched):
    with socket.create_connection(("127.0.0.1", watched.http.base_url.port)) as client:
        client.sendall(
            b"GET /open-sesame%0Aforged%1B[2J%E2%80%A8%20200 HTTP/1.1\r\nHost: localhost\r\n"
            b"X-Forwarded-For: not an\x9b address\r\n\r\n"
        )
        assert client.recv(12) == b"HTTP/1.1 404"
    assert logged(watched, status=404)["route"] == "/********\nforged\x1b[2J\u2028 200"
    columns = watched.wait_for_log(".*forged.*")[0].split(" ")
    assert (columns[2], columns[4], columns[6]) == ("refusal", "GET", "404")
    for text in ("open-sesame", "\x1b", "\x9b", "\u2028", "\nforged"):
        assert text not in watched.log + watched.file.read_text()


def test_a_flood_of_refusals_is_cut_short_and_still_counted(watched):
    for _ in range(110):
        watched.http.put("/v1/rerank", headers={"X-Forwarded-For": "192.0.2.9"})
    assert "left out" in logged(watched, event="notice")["message"]
    assert len(entries(watched, client="192.0.2.9")) == 100
    assert Scrape(watched)("errors_total", status="405") == 110


def test_metrics_have_histograms_and_memory_and_hide_names_without_the_password(watched):
    before = Scrape(watched)
    watched.generate(grammar=forcing("abcd"))
    after = Scrape(watched)
    for name in ("time_to_first_token_seconds", "reply_tokens_per_second"):
        count = after(f"{name}_count", model=watched.name)
        assert count == before(f"{name}_count") + 1 == after(f"{name}_bucket", le="+Inf")
        assert after(f"{name}_sum") > before(f"{name}_sum")
    used = after("engine_resident_memory_bytes", model=watched.name)
    assert used == pytest.approx(watched.engine().memory_info().rss, rel=0.3)
    assert after("planned_memory_bytes", model=watched.name, memory="ram") > 0
    assert after("process_resident_memory_bytes") > 0
    hidden = Scrape(watched, headers={"Authorization": "none"})
    assert "dense" not in hidden.text and "embedder" not in hidden.text
    assert hidden("reply_tokens_total") == after("reply_tokens_total")


def test_restarts_swaps_and_the_stop_are_logged_and_metrics_outlive_them(doomed):
    engine = doomed.engine()
    with doomed.stream("/v1/chat/completions", messages=[{"role": "user"}], **ENDLESS) as response:
        chunks = events(response)
        next(chunks)
        engine.kill()
        assert any("error" in chunk for chunk in chunks)
    assert logged(doomed, event="failure")["status"] == 200
    assert logged(doomed, event="restart")["model"] == doomed.name
    doomed.generate()
    before, old = Scrape(doomed), doomed.engine()
    assert before("errors_total", kind="failure", model=doomed.name) == 1

    swap(doomed, "other.kcpps", wait=False)
    (loading := wait_for(lambda: (new := doomed.engine()) != old and new)).suspend()
    try:
        assert Scrape(doomed, timeout=20)("requests_total") == before("requests_total")
    finally:
        loading.resume()
    doomed.generate(prompt="my diary")
    second, after = doomed.http.get("/api/v1/model").json()["result"], Scrape(doomed)
    assert after("engine_restarts_total", model=doomed.name) == 1
    assert after("reply_tokens_total", model=doomed.name) == before("reply_tokens_total")
    assert after("requests_total", model=second) == after("model_loaded", model=second) == 1
    assert after("model_loaded", model=doomed.name) == 0

    assert doomed.stop() == 0
    assert logged(doomed, event="unload", model=doomed.name)["reason"] == "swapped"
    assert logged(doomed, event="load", model=second)
    assert "prompt" not in logged(doomed, event="request", model=second)
    assert not doomed.file.with_name("other.log").exists()
    assert entries(doomed)[-1].items() >= {"event": "stop", "reason": "asked"}.items()


def test_there_is_a_limit_to_the_models_that_get_a_label():
    metrics = Metrics()
    for number in range(MOST_MODELS + 10):
        metrics.count(Entry("failure", model=f"model {number}", status=503))
    assert len(metrics.models) == MOST_MODELS + 1
    assert metrics.errors["other", "failure", 503] == 10


def test_an_embedders_and_a_rerankers_work_is_counted_apart_from_replies(companions):
    flags = ("--embeddingsmodel", companions["embedder"], "--rerankmodel", companions["reranker"])
    body = {"input": ["ab", "cd"], "query": "a", "documents": ["b", "c"]}
    with Server(*flags, "--threads", 1) as server:
        for route, name in (("embeddings", "embedder"), ("rerank", "reranker")):
            tokens = server.http.post(f"/v1/{route}", json=body).json()["usage"]["total_tokens"]
            server.wait_for_log(f"POST /v1/{route} 200")
            scrape, model = Scrape(server), f"koboldcpp/{name}"
            assert scrape("input_tokens_total", model=model) == tokens > 0
            assert scrape("input_requests_total", model=model) == 1
        assert scrape("requests_total") == 0 == scrape("prompt_tokens_total")
