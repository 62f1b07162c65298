"""How many prompt tokens go into a batch."""

from collections.abc import Sequence

# The longest that reading a prompt should hold up a running stream.
_PAUSE_S = 0.15
# Below this, a batch is so inefficient that everybody loses.
_LEAST_CHUNK_TOKENS = 16


class Pacing:
    """Full batches read fastest, so chunks are small only while others are generating."""

    def __init__(self, batch_tokens: int) -> None:
        self._batch_tokens = batch_tokens
        self._tokens_per_s = 0.0

    def prompt_budget(self, generating: int) -> int:
        room = self._batch_tokens - generating
        if not generating:
            return room
        return min(room, max(_LEAST_CHUNK_TOKENS, int(self._tokens_per_s * _PAUSE_S)))

    def record(self, tokens: int, elapsed_s: float) -> None:
        if tokens >= _LEAST_CHUNK_TOKENS:
            self._tokens_per_s = tokens / elapsed_s


def share_out(budget: int, needs: Sequence[int]) -> list[int]:
    """Equal shares, with what short prompts leave going to long ones."""
    shares = [0] * len(needs)
    by_need = sorted(range(len(needs)), key=needs.__getitem__)
    for served, index in enumerate(by_need):
        shares[index] = min(needs[index], -(-budget // (len(needs) - served)))
        budget -= shares[index]
    return shares
