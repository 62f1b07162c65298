"""Which kinds of speculation a model has, where they take memory of their own."""

from dataclasses import replace

from launcher.models.layout import ModelLayout
from runtime.protocol import LoadSpec

# The engine aborts on MTP layers that it has no graph for, so only what is tested is listed.
_MTP_ARCHITECTURES = ("qwen35", "qwen35moe", "glm4moe")
# Each draft that can be taken back is one more copy of the recurrent state. LFM2's is a few KiB a
# layer, where others' is megabytes.
_SMALL_STATE_ARCHITECTURES = ("lfm2", "lfm2moe")
_SMALL_STATE_DRAFT_TOKENS, _LARGE_STATE_DRAFT_TOKENS = 8, 3
# A token and its drafts must fit one pass, beside those of other requests.
_LEAST_PASS_TOKENS = 32


def with_rollback(spec: LoadSpec, model: ModelLayout, has_draft_model: bool) -> LoadSpec:
    if not _can_speculate(spec):
        return spec
    if model.architecture in _SMALL_STATE_ARCHITECTURES:
        return replace(spec, rollback_tokens=_SMALL_STATE_DRAFT_TOKENS)
    return replace(spec, rollback_tokens=_LARGE_STATE_DRAFT_TOKENS) if has_draft_model else spec


def with_mtp(spec: LoadSpec) -> LoadSpec:
    return replace(spec, mtp=True, rollback_tokens=_LARGE_STATE_DRAFT_TOKENS)


def can_use_mtp(spec: LoadSpec, model: ModelLayout) -> bool:
    # Many files name the layer and leave it out.
    joint = f"blk.{model.block_count - 1}.nextn.eh_proj.weight"
    return (
        _can_speculate(spec)
        and not spec.draft_model
        and model.architecture in _MTP_ARCHITECTURES
        and model.number("nextn_predict_layers") == 1
        and any(tensor.name == joint for tensor in model.tensors)
    )


def _can_speculate(spec: LoadSpec) -> bool:
    return spec.draft_tokens > 0 and spec.micro_batch_tokens >= _LEAST_PASS_TOKENS
