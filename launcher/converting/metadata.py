"""A config's figures, under the keys that the engine reads."""

import gguf
import numpy as np
from numpy.typing import NDArray

from launcher.converting.config import Config
from launcher.converting.tensors import convolution_length


def add_architecture(writer: gguf.GGUFWriter, config: Config) -> None:
    writer.add_block_count(len(config.attends))
    writer.add_context_length(config.context_tokens)
    writer.add_embedding_length(config.width)
    writer.add_feed_forward_length(config.feed_forward)
    writer.add_head_count(config.heads)
    if config.family == "lfm2":
        writer.add_head_count_kv([config.kv_heads if attends else 0 for attends in config.attends])
        writer.add_shortconv_l_cache(convolution_length(config))
    else:
        writer.add_head_count_kv(config.kv_heads)
    writer.add_key_length(config.head_size)
    writer.add_value_length(config.head_size)
    writer.add_layer_norm_rms_eps(config.norm_epsilon)
    writer.add_vocab_size(config.vocabulary_size)
    _add_rope(writer, config)


def rope_divisors(config: Config) -> NDArray[np.float32] | None:
    """Llama 3 slows its long waves by a factor, keeps its short ones, and blends those between."""
    if config.rope_kind != "llama3":
        return None
    rope, size = config.rope, config.head_size
    wavelengths = 2 * np.pi * rope.number("rope_theta") ** (np.arange(0, size, 2) / size)
    turns = rope.count("original_max_position_embeddings") / wavelengths
    kept = np.interp(
        turns, (rope.number("low_freq_factor"), rope.number("high_freq_factor")), (0, 1)
    )
    return np.asarray(1 / (kept + (1 - kept) / rope.number("factor")), np.float32)


def _add_rope(writer: gguf.GGUFWriter, config: Config) -> None:
    rope = config.rope
    writer.add_rope_freq_base(rope.number("rope_theta"))
    writer.add_rope_dimension_count(config.head_size)
    if config.rope_kind in ("linear", "yarn"):
        writer.add_rope_scaling_type(gguf.RopeScalingType(config.rope_kind))
        writer.add_rope_scaling_factor(rope.number("factor"))
    if config.rope_kind == "yarn":
        trained = rope.count("original_max_position_embeddings", config.context_tokens)
        writer.add_rope_scaling_orig_ctx_len(trained)
