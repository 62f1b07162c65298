"""Tokens' chances, in both of OpenAI's layouts at once, as KoboldCpp's clients expect."""

from collections.abc import Sequence
from itertools import accumulate

from runtime.protocol import Chance

Json = dict[str, object]


def logprobs_object(chances: Sequence[Chance], offset: int = 0) -> Json:
    """`offset` is how many characters of the reply came before these."""
    texts = list(map(_text, chances))
    return {
        "content": [
            _entry(x) | {"top_logprobs": list(map(_entry, x.alternatives))} for x in chances
        ],
        "tokens": texts,
        "token_ids": [x.token for x in chances],
        "token_logprobs": [x.logprob for x in chances],
        # Reversed, so that of two tokens that read alike the likelier stays.
        "top_logprobs": [{_text(y): y.logprob for y in x.alternatives[::-1]} for x in chances],
        "text_offset": list(accumulate(map(len, texts), initial=offset))[:-1],
    }


def _entry(chance: Chance) -> Json:
    return {
        "token": _text(chance),
        "token_id": chance.token,
        "logprob": chance.logprob,
        "bytes": list(chance.piece),
    }


def _text(chance: Chance) -> str:
    return chance.piece.decode(errors="replace")
