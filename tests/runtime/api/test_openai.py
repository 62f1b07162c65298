import openai
import pytest

from tests.support.pannier import events, forcing


def client_of(server):
    return openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused", max_retries=0)


@pytest.fixture(scope="module")
def client(server):
    return client_of(server)


def test_models(client):
    assert [model.id for model in client.models.list()] == ["koboldcpp/dense"]


def test_the_starter_answers_through_its_own_template(starter_server):
    reply = client_of(starter_server).chat.completions.create(
        model="any",
        messages=[{"role": "user", "content": "What is the capital of France?"}],
        temperature=0,
    )
    assert "Paris" in reply.choices[0].message.content
    assert reply.choices[0].finish_reason == "stop"


def test_a_chat_streams_and_ends_with_usage(client):
    *chunks, last = client.chat.completions.create(
        model="any",
        messages=[{"role": "developer", "content": [{"type": "text", "text": "Hi"}]}],
        stream=True,
        stream_options={"include_usage": True},
        extra_body={"grammar": forcing("Héllo")},
    )
    assert chunks[0].choices[0].delta.role == "assistant"
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "Héllo"
    assert chunks[-1].choices[0].finish_reason == "stop"
    # One BOS, though the template writes it and the vocabulary asks for it.
    assert last.usage.prompt_tokens == len("^<system\nHi>\n<assistant\n")


def test_a_completion_stops_at_a_string_or_its_length(client):
    def complete(**fields):
        grammar = {"grammar": forcing("abcdef")}
        choice = client.completions.create(
            model="any", prompt=["Hi"], extra_body=grammar, **fields
        ).choices[0]
        return choice.text, choice.finish_reason

    assert complete(stop="de") == ("abc", "stop")
    assert complete(max_tokens=2) == ("ab", "length")


def test_a_streamed_completion_ends_with_done(server):
    with server.stream("/completions", grammar=forcing("ab")) as response:
        *chunks, done = events(response)
    assert [chunk["choices"][0]["text"] for chunk in chunks] == ["a", "b", ""]
    assert done == "[DONE]"


def test_no_length_means_the_rest_of_the_context(client):
    reply = client.completions.create(
        model="any", prompt="x" * 400, extra_body={"bypass_eos": True}
    )
    assert (reply.usage.prompt_tokens, reply.usage.total_tokens) == (401, 512)


def test_a_final_assistant_message_is_continued(server):
    reply = server.chat("Q", {"role": "assistant", "content": "An"}).json()
    assert reply["usage"]["prompt_tokens"] == len("^<user\nQ>\n<assistant\nAn")


def test_usage_reports_cached_tokens(server):
    usages = [server.chat("cached " * 20).json()["usage"] for _ in range(2)]
    assert usages[1]["prompt_tokens_details"]["cached_tokens"] == usages[1]["prompt_tokens"] - 1


def test_the_sdk_sees_which_field_is_wrong(client):
    with pytest.raises(openai.BadRequestError) as caught:
        client.completions.create(model="any", prompt="Hi", top_p=7)
    assert caught.value.param == "top_p"


def test_logprobs_whole_and_streamed(client):
    asked = {"model": "any", "extra_body": {"grammar": forcing("ab")}}
    chat = {"messages": [{"role": "user", "content": "Hi"}], "logprobs": True, "top_logprobs": 3}
    whole = client.chat.completions.create(**asked, **chat).choices[0].logprobs.content
    assert [(x.token, len(x.top_logprobs)) for x in whole] == [("a", 3), ("b", 3)]
    chunks = client.chat.completions.create(**asked, **chat, stream=True)
    streamed = [x.choices[0].logprobs.content[0] for x in chunks if x.choices[0].logprobs]
    assert [x.logprob for x in streamed] == pytest.approx([x.logprob for x in whole], abs=0.01)
    legacy = client.completions.create(**asked, prompt="Hi", logprobs=0).choices[0].logprobs
    assert (legacy.tokens, legacy.text_offset, legacy.top_logprobs) == (
        ["a", "b"],
        [0, 1],
        [{}, {}],
    )
