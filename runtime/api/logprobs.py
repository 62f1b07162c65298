"""Tokens' logprobs, in both of OpenAI's layouts at once, as KoboldCpp's clients expect."""

from collections.abc import Sequence
from itertools import accumulate

from runtime.protocol import TokenLogprob

Json = dict[str, object]


def logprobs_object(logprobs: Sequence[TokenLogprob], offset: int = 0) -> Json:
    """`offset` is how many characters of the reply came before these."""
    texts = list(map(_text, logprobs))
    return {
        "content": [
            _entry(x) | {"top_logprobs": list(map(_entry, x.alternatives))} for x in logprobs
        ],
        "tokens": texts,
        "token_ids": [x.token for x in logprobs],
        "token_logprobs": [x.logprob for x in logprobs],
        # Reversed, so that of two tokens that read alike the likelier stays.
        "top_logprobs": [{_text(y): y.logprob for y in x.alternatives[::-1]} for x in logprobs],
        "text_offset": list(accumulate(map(len, texts), initial=offset))[:-1],
    }


def _entry(sampled: TokenLogprob) -> Json:
    return {
        "token": _text(sampled),
        "token_id": sampled.token,
        "logprob": sampled.logprob,
        "bytes": list(sampled.piece),
    }


def _text(sampled: TokenLogprob) -> str:
    return sampled.piece.decode(errors="replace")
