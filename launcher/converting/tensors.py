"""The tensors that a config calls for, and how a checkpoint differs from them."""

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from gguf import GGMLQuantizationType
from numpy.typing import NDArray

from launcher.converting.config import Config
from launcher.converting.safetensors import STORED_TYPES, Stored
from launcher.texts import shortened
from runtime.errors import UsageError

_MOST_LINES = 20
_COMPARED_VALUES = 1 << 20
_BLOCK_VALUES = 1 << 22
_LARGEST_HALF = 65504
Shape = tuple[int, ...]


@dataclass(frozen=True)
class Wanted:
    gguf_name: str
    # In the checkpoint's order: outputs first.
    shape: Shape
    # The checkpoint rotates row i of a head with row i + half, and ggml's llama its neighbour.
    pairs_rows: bool = False
    # The engine adds it as it is stored, or it is too small to be worth rounding.
    stays_f32: bool = False


def wanted_tensors(config: Config) -> dict[str, Wanted]:
    """By their names in the checkpoint."""
    table, vector = (config.vocabulary_size, config.width), (config.width,)
    wanted = {"model.embed_tokens.weight": Wanted("token_embd.weight", table)}
    for block, attends in enumerate(config.attends):
        for theirs, ours, shape in _block(config, attends):
            pairs = config.architecture == "llama" and ours.startswith(("attn_q.", "attn_k."))
            wanted[f"model.layers.{block}.{theirs}"] = Wanted(f"blk.{block}.{ours}", shape, pairs)
    if config.family == "lfm2":
        wanted["model.embedding_norm.weight"] = Wanted("token_embd_norm.weight", vector)
    else:
        wanted["model.norm.weight"] = Wanted("output_norm.weight", vector)
    return wanted | ({} if config.is_tied else {"lm_head.weight": Wanted("output.weight", table)})


def has_own_output(stored: Mapping[str, Stored]) -> bool:
    output, embeddings = stored.get("lm_head.weight"), stored.get("model.embed_tokens.weight")
    if not (output and embeddings):
        return False
    if output.shape != embeddings.shape or {output.dtype, embeddings.dtype} - {*STORED_TYPES}:
        return True
    pairs = zip(*(each.blocks(1, _COMPARED_VALUES) for each in (output, embeddings)), strict=True)
    return any((first != second).any() for first, second in pairs)


def check_tensors(wanted: Mapping[str, Wanted], stored: Mapping[str, Stored]) -> None:
    faults: dict[str, list[str]] = defaultdict(list)
    for name in {**wanted, **stored}:
        if fault := _fault(name, wanted.get(name), stored.get(name)):
            faults[re.sub(r"(?<=\.)\d+(?=\.)", "N", name)].append(fault)
    if not faults:
        return
    lines = [
        f"{shortened(family, 100)}, {len(each)} tensor{'s' if len(each) > 1 else ''}: "
        f"{'; '.join([*dict.fromkeys(each)][:3])}"
        for family, each in faults.items()
    ]
    more = [f"and {len(lines) - _MOST_LINES} more families"] if lines[_MOST_LINES:] else []
    raise UsageError(
        "The checkpoint and its config.json disagree.",
        "Use the config.json that was saved with these weights. Nothing has been written.",
        details=[*lines[:_MOST_LINES], *more],
    )


def _fault(name: str, wanted: Wanted | None, stored: Stored | None) -> str:
    if not stored:
        return f"missing, {_shape_text(wanted.shape)} expected" if wanted else ""
    if not wanted:
        # Some save the tied output too, and older ones the RoPE frequencies or the positions.
        is_spare = name == "lm_head.weight" or name.endswith((".inv_freq", ".position_ids"))
        return "" if is_spare else f"{_shape_text(stored.shape)} in the file, none expected"
    if stored.shape != wanted.shape:
        return f"{_shape_text(stored.shape)} in the file, {_shape_text(wanted.shape)} expected"
    if stored.dtype not in STORED_TYPES:
        return f"{shortened(stored.dtype, 20)} in the file, F32, F16 or BF16 expected"
    return ""


def checked_blocks(
    name: str, stored: Stored, kind: GGMLQuantizationType, rows_together: int = 1
) -> Iterator[NDArray[np.float32]]:
    """Its rows, some at a time, if they can be written in that type."""
    row_length = math.prod(stored.shape[1:])
    rows = rows_together * max(1, _BLOCK_VALUES // (rows_together * row_length))
    for values in stored.blocks(row_length, rows):
        if not math.isfinite(largest := float(np.abs(values).max())):
            raise UsageError(
                f"{name} holds values that are not numbers.",
                "The checkpoint is damaged, or its training diverged.",
            )
        if kind is GGMLQuantizationType.F16 and largest > _LARGEST_HALF:
            raise UsageError(f"{name} holds values too large for f16.", "Use --type bf16 or f32.")
        yield values


def _shape_text(shape: Shape) -> str:
    return "\N{MULTIPLICATION SIGN}".join(map(str, shape[:8])) or "a scalar"


def _block(config: Config, attends: bool) -> Iterator[tuple[str, str, Shape]]:
    family, width, inner = config.family, config.width, config.feed_forward
    queries, keys = config.heads * config.head_size, config.kv_heads * config.head_size
    is_lfm2, is_llama = family == "lfm2", family == "llama"

    def layer(
        theirs: str, ours: str, *shape: int, biased: bool = False
    ) -> Iterator[tuple[str, str, Shape]]:
        yield f"{theirs}.weight", f"{ours}.weight", shape
        if biased:
            yield f"{theirs}.bias", f"{ours}.bias", shape[:1]

    yield from layer("operator_norm" if is_lfm2 else "input_layernorm", "attn_norm", width)
    if attends:
        all_biased = is_llama and bool(config.given.get("attention_bias"))
        for letter, rows in zip("qkv", (queries, keys, keys), strict=True):
            biased = all_biased or family == "qwen2"
            yield from layer(
                f"self_attn.{letter}_proj", f"attn_{letter}", rows, width, biased=biased
            )
        output = "self_attn.out_proj" if is_lfm2 else "self_attn.o_proj"
        yield from layer(output, "attn_output", width, queries, biased=all_biased)
        for letter in "qk" if family in ("qwen3", "lfm2") else "":
            norm = f"self_attn.{letter}_{'layernorm' if is_lfm2 else 'norm'}"
            yield from layer(norm, f"attn_{letter}_norm", config.head_size)
    else:
        yield from layer("conv.conv", "shortconv.conv", width, 1, convolution_length(config))
        yield from layer("conv.in_proj", "shortconv.in_proj", 3 * width, width)
        yield from layer("conv.out_proj", "shortconv.out_proj", width, width)
    yield from layer("ffn_norm" if is_lfm2 else "post_attention_layernorm", "ffn_norm", width)
    for role, number in (("gate", 1), ("down", 2), ("up", 3)):
        theirs = f"feed_forward.w{number}" if is_lfm2 else f"mlp.{role}_proj"
        shape = (width, inner) if role == "down" else (inner, width)
        biased = is_llama and bool(config.given.get("mlp_bias"))
        yield from layer(theirs, f"ffn_{role}", *shape, biased=biased)


def convolution_length(config: Config) -> int:
    return config.given.count("conv_L_cache", 3)
