"""Negative tokens stand for an image, one for each cell that it takes in the cache.

They spell out the image's digest, so that prefixes compare as they do for text. An even one takes
no position of its own.
"""

import hashlib
from array import array

import numpy as np


def stand_ins(identity: bytes, tokens: int, positions: int) -> list[int]:
    words = np.frombuffer(hashlib.shake_256(identity).digest(4 * tokens), np.uint32) >> 3
    takes_position = np.arange(tokens) < positions
    return [int(token) for token in takes_position - 2 * (words.astype(np.int64) + 1)]


def positions_taken(tokens: "array[int]") -> int:
    # The usual case, a reply's next token, is not worth a call to numpy.
    if len(tokens) <= 1 and min(tokens, default=0) >= 0:
        return len(tokens)
    values = np.frombuffer(tokens, np.intc)
    return len(tokens) - int(np.count_nonzero((values < 0) & (values % 2 == 0)))


def outside_images(tokens: "array[int]", length: int) -> int:
    """The longest prefix, up to `length`, that cuts no image in two."""
    while 0 < length < len(tokens) and tokens[length] < 0 and tokens[length - 1] < 0:
        length -= 1
    return length
