"""Models of several roles in one server, each in its own process."""

import json
import shutil

import gguf
import ollama
import pytest

from runtime.native.batch import Chunk
from runtime.native.encoder import Encoder
from tests.support import pannier
from tests.support.engine import small_spec
from tests.support.residents import embed, loaded, processes
from tests.support.tiny_companions import write_embedder
from tests.support.tiny_models import write_model

pytestmark = pytest.mark.slow

DOCUMENTS = ["a pear", "some other text", "zzz", "a pear"]


@pytest.fixture(scope="module")
def three(model, companions):
    flags = ("--embeddingsmodel", companions["embedder"], "--rerankmodel", companions["reranker"])
    with pannier.Server(model, "-c", 512, "--threads", 1, *flags) as running:
        yield running


def rerank(server, path="/v1/rerank", **fields):
    return server.http.post(path, json={"query": "fruit", "documents": DOCUMENTS} | fields)


def scores(response):
    return {x["index"]: x["relevance_score"] for x in response.json()["results"]}


def test_each_is_listed_with_its_size_and_what_it_can_do(three, model, companions):
    client = ollama.Client(three.url)
    files = {
        f"koboldcpp/{x.stem}": x for x in (model, companions["reranker"], companions["embedder"])
    }
    assert [(x.model, x.size) for x in client.list().models] == [
        (name, path.stat().st_size) for name, path in files.items()
    ]
    running = client.ps().models
    assert running[0].model == "koboldcpp/dense"
    assert all(x.size > files[x.model].stat().st_size and x.size_vram == 0 for x in running)
    abilities = [client.show(name).capabilities[0] for name in files]
    assert abilities == ["completion", "rerank", "embedding"]


def test_documents_come_back_in_the_order_of_their_scores(three):
    reply = rerank(three, return_documents=True).json()
    ranked = [x["relevance_score"] for x in reply["results"]]
    assert ranked == sorted(ranked, reverse=True)
    assert [x["document"]["text"] for x in reply["results"]] == [
        DOCUMENTS[x["index"]] for x in reply["results"]
    ]
    together = scores(rerank(three))
    alone = [scores(rerank(three, "/rerank", documents=[{"text": x}]))[0] for x in DOCUMENTS]
    assert [together[index] for index in range(4)] == pytest.approx(alone, abs=1e-3)
    assert len({round(x, 3) for x in alone}) == 3
    assert scores(rerank(three, query="another")) != together
    assert len(rerank(three, top_n=2).json()["results"]) == 2
    assert rerank(three, documents=[]).json()["results"] == []


def test_coheres_fields_pick_what_is_read_of_a_document(three):
    document = {"title": "ab", "body": "cd", "year": 1999}
    asked = {"documents": [document], "rank_fields": ["title", "body"], "return_documents": True}
    picked = rerank(three, "/v2/rerank", **asked)
    assert scores(picked) == scores(rerank(three, documents=["ab\ncd"]))
    assert picked.json()["results"][0]["document"] == document
    cut = rerank(three, documents=["abcdef"], max_tokens_per_doc=2)
    assert scores(cut) == scores(rerank(three, documents=["ab"]))
    assert "documents.0: has no text" in rerank(three, documents=[document]).text


def test_a_long_document_is_cut_and_a_long_query_refused(three, server):
    reply = rerank(three, documents=["ab " * 100_000]).json()
    assert 100 < reply["usage"]["total_tokens"] <= 128
    assert "leaves no room" in rerank(three, query="ab " * 1000).text
    assert rerank(three, documents=[7]).status_code == 400
    assert (rerank(server).status_code, "--rerankmodel" in rerank(server).text) == (501, True)


def test_a_reranker_that_reads_forwards_is_given_its_own_template(tmp_path):
    def add_classifier(shapes):
        shapes["cls.output.weight"] = (2, 128)
        shapes |= {f"blk.{n}.attn_{x}_norm.weight": (64,) for n in range(2) for x in "qk"}

    metadata = {
        "qwen3.pooling_type": int(gguf.PoolingType.RANK),
        "qwen3.classifier.output_labels": ["yes", "no"],
        "tokenizer.chat_template.rerank": "Q{query}D{document}END",
    }
    path = write_model(tmp_path / "r.gguf", "qwen3", metadata=metadata, edit_shapes=add_classifier)
    query, document = "{document}", "ab" * 1000
    with pannier.Server("--rerankmodel", path, "--embeddingsmaxctx", 600) as server:
        reply = rerank(server, query=query, documents=[document]).json()
    kept = reply["usage"]["total_tokens"] - len(f"Q{query}DEND")
    sizes = {"context_tokens": 600, "batch_tokens": 600, "micro_batch_tokens": 600}
    encoder = Encoder(small_spec(path, pooling="rank", **sizes))
    tokens = encoder.vocabulary.tokenize(f"Q{query}D{document[:kept]}END")
    (whole,) = encoder.read([Chunk(0, 0, tokens, True)])
    assert 500 < len(tokens) <= 600
    assert reply["results"][0]["relevance_score"] == pytest.approx(whole[0], abs=1e-3)


@pytest.mark.parametrize("victim", ["runtime.engine", "embedding"])
def test_one_crash_leaves_the_others_serving(three, victim):
    before = processes(three) | processes(three, "runtime.workers")
    killed = processes(three, victim)
    for process in killed:
        process.kill()
    assert rerank(three).is_success
    pannier.wait_for(lambda: processes(three, victim) - killed)
    assert embed(three).is_success and three.chat("Hi").is_success
    assert before - killed < processes(three) | processes(three, "runtime.workers")


def test_a_model_that_keeps_dying_is_given_up_alone_and_tried_again(model, companions, tmp_path):
    embedder = shutil.copy(companions["embedder"], tmp_path / "e.gguf")
    with pannier.Server(model, "--embeddingsmodel", embedder) as server:
        text_engine, hidden = processes(server), embedder.rename(tmp_path / "hidden")
        for process in processes(server, "embedding"):
            process.kill()
        server.wait_for_log("Gave up after 3 restarts")
        pannier.wait_for(lambda: loaded(server) == {"dense"})
        assert server.chat("Hi").is_success and processes(server) == text_engine
        assert "e.gguf" in embed(server).json()["error"]
        hidden.rename(embedder)
        assert embed(server).is_success


def test_an_embedder_serves_alone(companions):
    with pannier.Server("--embeddingsmodel", companions["embedder"]) as server:
        assert "/v1/embeddings" in server.log
        assert len(embed(server).json()["embeddings"][0]) == 64
        flags = server.http.get("/api/extra/version").json()
        assert (flags["llm"], flags["embeddings"]) == (False, True)
        assert server.http.get("/health").json() == {"status": "ok"}
        refusal = server.chat("Hi")
        assert (refusal.status_code, "--model" in refusal.text) == (501, True)
        assert not processes(server)


def test_an_embedder_that_is_all_there_is_to_run_must_be_there(companions, tmp_path):
    pannier.assert_explained(pannier.run("--embeddingsmodel", tmp_path / "gone.gguf"), 2, "gone")
    wrong = pannier.run("--rerankmodel", companions["embedder"], "--port", 0)
    pannier.assert_explained(wrong, 3, "is not a reranker")
    cut = write_embedder(tmp_path / "r.gguf", pooling=gguf.PoolingType.RANK, pooler=False)
    pannier.assert_explained(pannier.run("--rerankmodel", cut), 3, "without its pooler")


def test_with_no_model_every_route_answers_and_an_admin_can_load_one(model, companions, tmp_path):
    for name in ("one", "two"):
        config = {"model_param": str(model), "embeddingsmodel": str(companions["embedder"])}
        (tmp_path / f"{name}.kcpps").write_text(json.dumps(config))
    with pannier.Server("--nomodel", "--admin", "--admindir", tmp_path, "-c", 768) as server:
        assert "<html" in server.http.get("/", headers={"Accept": "text/html"}).text
        for path, methods in server.http.get("/openapi.json").json()["paths"].items():
            for method in methods:
                response = server.http.request(method, path, json={})
                assert response.status_code != 500, path
        assert server.http.get("/health").json() == {"status": "unloaded"}
        assert server.http.get("/v1/models").json()["data"] == []

        def swap(name):
            body = {"filename": name, "wait": True}
            assert server.http.post("/api/admin/reload_config", json=body).json()["success"]
            return processes(server), processes(server, "embedding")

        (first_text, first_embedder), (text, embedder) = swap("one.kcpps"), swap("two.kcpps")
        assert (text != first_text, embedder == first_embedder) == (True, True)
        assert server.http.get("/props").json()["n_ctx"] == 768
        assert embed(server).is_success and server.chat("Hi").is_success
        assert swap("initial_model") == (set(), set())
        assert "Traceback" not in server.log
