"""Converts a Hugging Face Llama checkpoint with a byte-level BPE tokenizer to a Q8_0 GGUF."""

import json
from pathlib import Path
from typing import Any

import gguf
import numpy as np
from numpy.typing import NDArray

from launcher.models.safetensors import read_tensors

SOURCE_FILES = ("config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors")
_Q8_0 = gguf.GGMLQuantizationType.Q8_0


def convert_llama(source: Path, target: Path, name: str, pre_tokenizer: str) -> None:
    config, tokenizer, tokenizer_config = (
        json.loads((source / file).read_bytes()) for file in SOURCE_FILES[:3]
    )
    writer = gguf.GGUFWriter(target, "llama")
    try:
        writer.add_type(gguf.GGUFType.MODEL)
        writer.add_name(name)
        writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
        writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
        _add_architecture(writer, config)
        writer.add_tokenizer_pre(pre_tokenizer)
        _add_tokenizer(writer, config, tokenizer, tokenizer_config)
        _add_weights(writer, config, source / "model.safetensors")
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
    finally:
        writer.close()


def _add_architecture(writer: gguf.GGUFWriter, config: dict[str, Any]) -> None:
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_rope_freq_base(config["rope_theta"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    writer.add_key_length(head_size)
    writer.add_value_length(head_size)
    writer.add_rope_dimension_count(head_size)
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_vocab_size(config["vocab_size"])


def _add_tokenizer(
    writer: gguf.GGUFWriter,
    config: dict[str, Any],
    tokenizer: dict[str, Any],
    tokenizer_config: dict[str, Any],
) -> None:
    ids: dict[str, int] = dict(tokenizer["model"]["vocab"])
    entries = {index: (text, gguf.TokenType.NORMAL) for text, index in ids.items()}
    for added in tokenizer["added_tokens"]:
        kind = gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED
        entries[added["id"]] = (added["content"], kind)
        ids[added["content"]] = added["id"]
    texts, kinds = zip(*(entries[index] for index in range(config["vocab_size"])), strict=True)
    writer.add_tokenizer_model("gpt2")
    writer.add_token_list(texts)
    writer.add_token_types(kinds)
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(ids[tokenizer_config["bos_token"]])
    writer.add_eos_token_id(ids[tokenizer_config["eos_token"]])
    writer.add_unk_token_id(ids[tokenizer_config["unk_token"]])
    writer.add_pad_token_id(ids[tokenizer_config["pad_token"]])
    writer.add_add_bos_token(tokenizer_config.get("add_bos_token", False))
    writer.add_add_space_prefix(tokenizer_config.get("add_prefix_space", False))
    # The gguf package has no method for this key.
    writer.add_bool("tokenizer.ggml.clean_spaces", tokenizer_config["clean_up_tokenization_spaces"])
    writer.add_chat_template(tokenizer_config["chat_template"])


def _add_weights(writer: gguf.GGUFWriter, config: dict[str, Any], checkpoint: Path) -> None:
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for source_name, values in read_tensors(checkpoint):
        name = names.get_name(source_name, try_suffixes=(".weight",))
        if name is None:
            raise ValueError(f"unexpected tensor {source_name}")
        if name.endswith("attn_q.weight"):
            values = _pair_rotated_rows(values, config["num_attention_heads"])
        elif name.endswith("attn_k.weight"):
            values = _pair_rotated_rows(values, config["num_key_value_heads"])
        if values.ndim == 1:
            writer.add_tensor(name, values)
        else:
            writer.add_tensor(name, gguf.quantize(values, _Q8_0), raw_dtype=_Q8_0)


def _pair_rotated_rows(weights: NDArray[np.float32], heads: int) -> NDArray[np.float32]:
    """The checkpoint rotates row i of a head with row i + half; ggml rotates neighbours."""
    first_half, second_half = np.split(weights.reshape(heads, -1, weights.shape[1]), 2, axis=1)
    return np.stack((first_half, second_half), axis=2).reshape(weights.shape)
