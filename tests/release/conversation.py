"""The smallest conversation that is written to disk."""

from tests.support.pannier import Server
from tests.support.tiny_models import write_model


def write_small_model(folder):
    return write_model(folder / "one-block.gguf", blocks=1)


def cached_tokens(model):
    with Server(model, "--contextsize", 2048, "--threads", 1, "--quantkv", "q4_0") as server:
        reply = server.generate(prompt="abcdefghij" * 103, max_length=1, max_context_length=2048)
        assert server.stop() == 0
    return reply["cached_tokens"]
