"""Whose text some cells were read with, and so whom they may serve.

A cell that was read in place depends only on the tokens before it, and serves any prompt that
begins with those. One that a shift has moved, and each that is read after it, keeps a trace of the
dropped text. Those serve only the conversation that the text was dropped from.
"""

import hashlib
from array import array
from dataclasses import dataclass, replace

from runtime.protocol import GenerationRequest

# A text counts as sent again if its pieces of this length are, wherever they have moved to.
_PIECE_TOKENS = 4
# Tokens fall otherwise at the seams of what has moved.
_SEAM_TOKENS = 4
# Nobody else would send so much of a reply word for word.
_QUOTED_REPLY_TOKENS = 12


@dataclass(frozen=True)
class Owner:
    """As digests, because they are written to disk."""

    caller: str = ""
    salt: str = ""

    @classmethod
    def of(cls, request: GenerationRequest) -> "Owner":
        return cls(_digest(request.caller), _digest(request.cache_salt))


NOBODY = Owner()
# Of a file from before callers were recorded.
UNRECORDED = Owner("unrecorded")


@dataclass(frozen=True)
class Provenance:
    owner: Owner = NOBODY
    # The tokens after these are the model's reply.
    prompt_length: int = 0
    # The cells from here on keep a trace of dropped text.
    shifted_from: int | None = None
    # Where the prompt that it was dropped from now ends.
    shifted_to: int = 0

    def cut_to(self, length: int) -> "Provenance":
        if self.shifted_from is None or length > self.shifted_from:
            return self
        return replace(self, shifted_from=None, shifted_to=0)

    def exact_length(self, length: int) -> int:
        """Of the first `length` cells, those that were read in place."""
        return length if self.shifted_from is None else min(length, self.shifted_from)

    def allowed_length(
        self, held: "array[int]", length: int, wanted: "array[int]", owner: Owner
    ) -> int:
        """How many cells `wanted` may take, of the `length` that it has in common with `held`."""
        if owner.salt != self.owner.salt:
            return 0
        if (exact := self.exact_length(length)) == length or self.owner not in (owner, UNRECORDED):
            return exact
        # `length` never includes the last token of `wanted`, which may be that prompt again.
        matched = length + (wanted[length:] == held[length : length + 1])
        is_own = matched >= self.shifted_to or self.is_carried_on(held, length, wanted[length:])
        return length if is_own else exact

    def is_carried_on(self, held: "array[int]", matched: int, later: "array[int]") -> bool:
        """Whether a prompt that follows `held` up to `matched`, then `later`, has its last turn.

        People behind one address may send the same document, but each with a question of their own.
        An author's note or a closing instruction moves on with each turn, and is still there.
        """
        if len(held) < self.prompt_length:
            return False
        rest, sent_again = held[matched : self.prompt_length], set(pieces(later, _PIECE_TOKENS))
        found = {
            at + offset
            for at, piece in enumerate(pieces(rest, _PIECE_TOKENS))
            if piece in sent_again
            for offset in range(_PIECE_TOKENS)
        }
        missing = len(rest) - len(found)
        # A gap before a template's closing tokens may be no seam, but a short question.
        missing_within = max(found, default=-1) + 1 - len(found)
        if missing <= _SEAM_TOKENS and missing_within <= 1:
            return True
        length = _PIECE_TOKENS if missing <= _SEAM_TOKENS else _QUOTED_REPLY_TOKENS
        reply = set(pieces(held[self.prompt_length :], length))
        return not reply.isdisjoint(pieces(later, length))

    def stands_in_for(self, other: "Provenance") -> bool:
        """Whether these cells would serve the other's owner, given the same tokens."""
        return self.owner.salt == other.owner.salt and (
            self.shifted_from is None or other.owner in (self.owner, UNRECORDED)
        )

    def lends(self, length: int, other: "Provenance") -> int:
        """How many of the first `length` cells may become part of the other's saved copy."""
        if self.owner.salt != other.owner.salt:
            return 0
        is_same_shift = replace(self, prompt_length=other.prompt_length) == other
        return length if is_same_shift else self.exact_length(length)


def pieces(tokens: "array[int]", length: int) -> list[bytes]:
    data, size = tokens.tobytes(), tokens.itemsize
    return [data[at * size : (at + length) * size] for at in range(len(tokens) - length + 1)]


def _digest(text: str) -> str:
    return text and hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
