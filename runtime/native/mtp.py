"""A model's multi-token prediction layer, which runs in a small context of its own."""

from dataclasses import replace

from runtime.protocol import LoadSpec

# The hidden states that it is given already sum up what came earlier.
WINDOW_TOKENS = 1024
BATCH_TOKENS = 64


def layer_spec(spec: LoadSpec) -> LoadSpec:
    return replace(
        spec,
        context_tokens=min(spec.context_tokens, WINDOW_TOKENS),
        sequences=1,
        batch_tokens=BATCH_TOKENS,
        micro_batch_tokens=BATCH_TOKENS,
        draft_tokens=0,
        rollback_tokens=0,
        lora=None,
        is_mtp_layer=True,
    )
