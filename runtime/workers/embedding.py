"""The engine that gives a vector for each text."""

from array import array
from collections.abc import Iterator

import numpy as np

from runtime.channel import ParentChannel
from runtime.errors import BadRequest
from runtime.native.encoder import Encoder
from runtime.protocol import Embed, Embedded
from runtime.workers.encoding import CHARACTERS_PER_TOKEN, Output, serve_encoder


def run(channel: ParentChannel) -> None:
    serve_encoder(channel, _tokenized, _answer)


def _tokenized(request: object, encoder: Encoder) -> Iterator[list[int]]:
    assert isinstance(request, Embed)
    return (_tokens(text, request.truncate, encoder) for text in request.texts)


def _tokens(text: str, truncate: bool, encoder: Encoder) -> list[int]:
    limit, vocabulary = encoder.spec.context_tokens, encoder.vocabulary
    head = text[: limit * CHARACTERS_PER_TOKEN]
    tokens = vocabulary.tokenize(head, framed=True)
    if not truncate and (len(tokens) > limit or head != text):
        raise BadRequest("input", f"holds a text of over {limit} tokens, and truncate is false.")
    if len(tokens) > limit:
        # The closing token stays, since the model may read the whole text's vector off it.
        closing = tokens[-1:] if vocabulary.tokenize("", framed=True)[-1:] == tokens[-1:] else []
        tokens = tokens[: limit - len(closing)] + closing
    return tokens or [vocabulary.eos or 0]


def _answer(request_id: int, vectors: list[Output], tokens: int) -> Embedded:
    units = [array("f", (vector / (np.linalg.norm(vector) or 1)).tobytes()) for vector in vectors]
    return Embedded(request_id, units, tokens)
