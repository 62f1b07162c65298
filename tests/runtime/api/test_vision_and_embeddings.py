import json

import gguf
import numpy as np
import ollama
import openai
import pytest
from PIL import Image

from tests.support import pannier, tiny_companions, tiny_models
from tests.support.clients import anthropic_client
from tests.support.tiny_companions import encoded, file_of, noise

PICTURE = encoded(file_of(noise(1)))
OTHER = encoded(file_of(noise(2)))


def part(data=PICTURE):
    return {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{data}"}}


def asking(*parts):
    return {"role": "user", "content": [*parts, {"type": "text", "text": "What?"}]}


def logprobs(response):
    assert response.status_code == 200, response.text
    return response.json()["choices"][0]["logprobs"]["top_logprobs"][0]


@pytest.fixture(scope="module")
def client(full_server):
    return openai.OpenAI(base_url=f"{full_server.url}/v1", api_key="none", max_retries=0)


def test_the_flags_are_true_only_with_the_models(server, full_server):
    for running, expected in ((server, False), (full_server, True)):
        flags = running.http.get("/api/extra/version").json()
        assert (flags["vision"], flags["embeddings"]) == (expected, expected)
        assert ("vision" in running.http.post("/api/show").json()["capabilities"]) == expected


def test_every_dialect_shows_the_model_the_same_image(full_server, client):
    greedy = {"temperature": 0}
    first = client.chat.completions.create(
        model="x", messages=[asking(part())], max_tokens=6, **greedy
    )
    tokens = first.usage.prompt_tokens
    assert tokens > full_server.chat("What?").json()["usage"]["prompt_tokens"] + 16

    content = [
        {"type": "input_image", "image_url": part()["image_url"]["url"]},
        {"type": "input_text", "text": "What?"},
    ]
    usage = client.responses.create(
        model="x", input=[{"role": "user", "content": content}], max_output_tokens=6
    ).usage
    # Only the same image at the same place is found in the cache.
    assert (usage.input_tokens, usage.input_tokens_details.cached_tokens) == (tokens, tokens - 1)

    claude = anthropic_client(full_server.url, "none")
    block = {
        "type": "image",
        "source": {"type": "base64", "media_type": "image/png", "data": PICTURE},
    }
    message = claude.messages.create(model="x", messages=[asking(block)], max_tokens=6)
    assert message.usage.cache_read_input_tokens == tokens - 1
    assert claude.messages.count_tokens(model="x", messages=[asking(block)]).input_tokens == tokens

    llama, options = ollama.Client(full_server.url), {"num_predict": 6, **greedy}
    turn = {"role": "user", "content": "What?", "images": [PICTURE]}
    expected = first.choices[0].message.content
    assert llama.chat("x", [turn], options=options).message.content == expected
    assert llama.generate("x", "What?", images=[PICTURE], options=options).response == expected


def test_the_image_decides_the_reply(full_server):
    asked = (full_server.chat(asking(part(x)), logprobs=5) for x in (PICTURE, OTHER))
    assert len({json.dumps(logprobs(x)) for x in asked}) == 2


def test_kobolds_images_outlast_a_prompt_that_overflows(full_server):
    replies = [
        full_server.generate(prompt="x" * 3000, images=[data], logprobs=True)["logprobs"]
        for data in (PICTURE, OTHER)
    ]
    assert replies[0]["top_logprobs"][0] != replies[1]["top_logprobs"][0]


def test_a_tool_may_answer_with_an_image(full_server):
    def counted(*content):
        call = {"type": "tool_use", "id": "1", "name": "look", "input": {}}
        result = {"type": "tool_result", "tool_use_id": "1", "content": list(content)}
        turns = [("user", "Look"), ("assistant", [call]), ("user", [result])]
        body = {"messages": [{"role": role, "content": x} for role, x in turns]}
        return full_server.http.post("/v1/messages/count_tokens", json=body).json()["input_tokens"]

    assert counted({"type": "image", "source": {"data": PICTURE}}) > counted() + 16


def test_an_overlong_chat_loses_its_oldest_images_with_their_turns(full_server):
    turns = [asking(part()), {"role": "assistant", "content": "So."}] * 70
    response = full_server.chat(*turns, asking(part(OTHER)))
    assert 500 < response.json()["usage"]["prompt_tokens"] < 1024


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ([{"type": "image_url", "image_url": {"url": "http://127.0.0.1:9/a.png"}}], "no URL"),
        ([{"type": "image_url", "image_url": "file:///a.png"}], "no URL"),
        ([part(encoded(b"words"))], "number 1 is not a PNG"),
        ([part(), part(encoded(file_of(noise())[:999]))], "number 2 is damaged"),
        ([part(encoded(file_of(Image.new("1", (9000, 9000)))))], "64 million pixels"),
        ([part("")], "is not a PNG"),
        ([part()] * 513, "may hold 512"),
        ([part()] * 40, "do not fit the context"),
        ([{"type": "input_audio", "input_audio": {}}], "only parts of text, and images"),
    ],
)
def test_a_bad_image_is_explained_and_harms_nothing(full_server, parts, words):
    engine = full_server.engine()
    response = full_server.chat(asking(*parts))
    assert response.status_code == 400
    assert words in response.json()["error"]["message"]
    assert full_server.engine() == engine


def test_without_the_models_the_flag_to_add_is_named(server):
    assert "--mmproj" in server.chat(asking(part())).json()["error"]["message"]
    response = server.http.post("/v1/embeddings", json={"input": "a"})
    assert response.status_code == 501
    assert "--embeddingsmodel" in response.json()["error"]["message"]


def test_every_dialect_gives_the_same_vectors_alone_or_in_a_batch(full_server, client):
    texts = [f"text {number} " * (number % 7) for number in range(40)]
    reply = client.embeddings.create(model="x", input=texts)
    vectors = np.array([x.embedding for x in reply.data])
    assert vectors.shape == (40, 64)
    assert np.allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert not np.allclose(vectors[1], vectors[2], atol=1e-3)
    assert reply.usage.prompt_tokens == sum(len(text) + 2 for text in texts)

    llama = ollama.Client(full_server.url)
    kobold = full_server.http.post("/api/extra/embeddings", content=json.dumps({"input": texts[9]}))
    for vector in (
        llama.embed("x", texts[9]).embeddings[0],
        llama.embeddings("x", texts[9]).embedding,
        kobold.json()["data"][0]["embedding"],
    ):
        assert np.allclose(vector, vectors[9], atol=1e-3)


def test_a_long_text_is_cut_unless_the_client_forbids_it(full_server, client):
    long, cut = client.embeddings.create(model="x", input=["ab" * 50_000, "ab" * 63]).data
    assert np.allclose(long.embedding, cut.embedding, atol=1e-3)
    response = full_server.http.post("/api/embed", json={"input": "ab" * 64, "truncate": False})
    assert "over 128 tokens" in response.json()["error"]


def test_fewer_dimensions_are_the_first_ones_at_length_one(client):
    whole, short = (
        np.array(client.embeddings.create(model="x", input="a", **more).data[0].embedding)
        for more in ({}, {"dimensions": 8})
    )
    assert np.allclose(short, whole[:8] / np.linalg.norm(whole[:8]), atol=1e-6)
    for more, words in (({"dimensions": 65}, "at most 64"), ({"input": [[1]]}, "token ids")):
        with pytest.raises(openai.BadRequestError, match=words):
            client.embeddings.create(model="x", **{"input": "a"} | more)


def test_replies_and_embeddings_go_on_side_by_side(full_server, client):
    with full_server.stream(max_length=800, ban_eos_token=True) as stream:
        events = pannier.events(stream)
        next(events)
        assert len(client.embeddings.create(model="x", input=["word " * 20] * 200).data) == 200
        assert list(events)[-1]["finish_reason"] == "length"


@pytest.mark.slow
def test_a_model_that_reads_forwards_embeds_a_long_text_in_pieces(model, tmp_path):
    from runtime.native.batch import Chunk
    from runtime.native.encoder import Encoder
    from tests.support.engine import small_spec

    text = "".join(map(str, range(300)))
    with pannier.Server(model, "--embeddingsmodel", model) as running:
        vectors = running.http.post("/api/embed", json={"input": ["a", text, "a"]}).json()
    sizes = dict.fromkeys(("context_tokens", "batch_tokens", "micro_batch_tokens"), 1024)
    embedder = Encoder(small_spec(model, pooling="last", **sizes))
    (whole,) = embedder.read([Chunk(0, 0, embedder.vocabulary.tokenize(text, True), True)])
    before, pieced, after = vectors["embeddings"]
    assert np.allclose(pieced, whole / np.linalg.norm(whole), atol=2e-3)
    assert np.allclose(before, after, atol=1e-3)


@pytest.mark.slow
def test_a_template_that_reads_only_parts_gets_parts(companions, tmp_path):
    template = (
        "{% for m in messages %}{% for x in m.content %}{% if x.type == 'text' %}{{ x.text }}"
        "{% elif x.type == 'image' %}?{% endif %}{% endfor %}{% endfor %}"
    )
    model = tiny_models.write_model(tmp_path / "m.gguf", template=template)
    with pannier.Server(model, "--mmproj", companions["fixed"]) as running:
        body = {"messages": [{"role": "user", "content": "Hello"}]}
        assert running.http.post("/api/extra/tokencount", json=body).json()["prompt"] == "Hello"


@pytest.mark.slow
def test_a_wrong_file_beside_the_model_is_explained(model, companions, tmp_path):
    wide = tiny_companions.write_projector(tmp_path / "wide.gguf", text_width=256)
    ranker = tiny_companions.write_embedder(tmp_path / "r.gguf", pooling=gguf.PoolingType.RANK)
    broken = tiny_models.write_model(
        tmp_path / "broken.gguf", edit_shapes=lambda x: x.pop("blk.1.attn_q.weight")
    )
    for flag, path, code, words in (
        ("--mmproj", wide, 3, "wide.gguf does not work with it: it was made for a model 256 wide"),
        ("--mmproj", model, 0, "is not a vision projector"),
        ("--mmproj", tmp_path / "gone.gguf", 0, "The model runs without mmproj"),
    ):
        pannier.assert_explained(pannier.run(model, flag, path, "--prompt", "a"), code, words)
    refused = pannier.run(model, "--embeddingsmodel", broken, "--port", 0)
    pannier.assert_explained(refused, 3, "the embeddings model broken.gguf")
    flags = ("--embeddingsmodel", ranker, "--rerankmodel", companions["fixed"])
    with pannier.Server(model, *flags) as running:
        assert "is a reranker" in running.log and "is a vision projector" in running.log
