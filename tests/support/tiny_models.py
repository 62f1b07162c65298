"""Tiny random models that the real engine loads. Each byte of a text is one token."""

import gguf
import numpy as np

UNK, BOS, EOS, IM_START, IM_END = range(5)
FIRST_BYTE = 5
CHAT_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n"
    "{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
LFM2_ATTENTION_BLOCKS = (2, 4, 6, 8, 10, 12)
KINDS = ("dense", "experts", "sliding", "hybrid")
_ARCHITECTURES = {
    "dense": "llama",
    "experts": "llama",
    "sliding": "gemma3",
    "hybrid": "lfm2",
    # It gives an image's tokens positions in a plane.
    "planar": "qwen2vl",
    # It can be a reranker that reads forwards.
    "qwen3": "qwen3",
}
_BLOCKS = {"dense": 4, "experts": 4, "sliding": 6, "hybrid": 14, "planar": 4, "qwen3": 2}
_EXPERTS = 4
_Type = gguf.GGMLQuantizationType


def token_of(character):
    return FIRST_BYTE + ord(character)


def tensor_shapes(kind, width, blocks, tied, vocabulary_size):
    """In numpy's order: outputs first."""
    head, hidden = 64, 2 * width
    shapes = {"token_embd.weight": (vocabulary_size, width)}
    shapes["token_embd_norm.weight" if kind == "hybrid" else "output_norm.weight"] = (width,)
    if not tied:
        shapes["output.weight"] = (vocabulary_size, width)
    for block in range(blocks):
        layer = {"attn_norm": (width,), "ffn_norm": (width,)}
        if kind == "hybrid" and block not in LFM2_ATTENTION_BLOCKS:
            layer["shortconv.conv"] = (width, 3)
            layer["shortconv.in_proj"] = (3 * width, width)
            layer["shortconv.out_proj"] = (width, width)
        else:
            layer |= dict.fromkeys(("attn_q", "attn_output"), (width, width))
            layer |= dict.fromkeys(("attn_k", "attn_v"), (width // 2, width))
            if kind in ("sliding", "hybrid"):
                layer |= dict.fromkeys(("attn_q_norm", "attn_k_norm"), (head,))
        if kind == "sliding":
            layer |= dict.fromkeys(("post_attention_norm", "post_ffw_norm"), (width,))
        feed_forward = {
            "ffn_gate": (hidden, width),
            "ffn_up": (hidden, width),
            "ffn_down": (width, hidden),
        }
        if kind == "experts":
            layer["ffn_gate_inp"] = (_EXPERTS, width)
            feed_forward = {
                f"{name}_exps": (_EXPERTS, *shape) for name, shape in feed_forward.items()
            }
        shapes |= {
            f"blk.{block}.{name}.weight": shape for name, shape in (layer | feed_forward).items()
        }
    return shapes


def write_model(
    path,
    kind="dense",
    *,
    width=128,
    blocks=None,
    tied=None,
    matrix_type=None,
    template=CHAT_TEMPLATE,
    metadata=None,
    edit_shapes=None,
    split_max_tensors=0,
    vocabulary=True,
    vocabulary_size=288,
):
    architecture, blocks = _ARCHITECTURES[kind], blocks or _BLOCKS[kind]
    tied = kind in ("sliding", "hybrid") if tied is None else tied
    matrix_type = matrix_type or (_Type.BF16 if kind == "hybrid" else _Type.F32)
    writer = gguf.GGUFWriter(path, architecture, split_max_tensors=split_max_tensors)
    add_architecture(writer, kind, width, blocks)
    writer.add_vocab_size(vocabulary_size)
    if vocabulary:
        add_vocabulary(writer, template, vocabulary_size)
    else:
        writer.add_tokenizer_model("no_vocab")
    for key, value in (metadata or {}).items():
        kinds = {int: gguf.GGUFValueType.UINT32}
        writer.kv_data[0].pop(key, None)
        writer.add_key_value(
            key, value, kinds.get(type(value)) or gguf.GGUFValueType.get_type(value)
        )
    shapes = tensor_shapes(kind, width, blocks, tied, vocabulary_size)
    if edit_shapes:
        edit_shapes(shapes)
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = random.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)
        if len(shape) == 1:
            writer.add_tensor(name, values + 1)
        elif "conv.conv" in name or "gate_inp" in name:
            writer.add_tensor(name, values)
        else:
            writer.add_tensor(name, gguf.quantize(values, matrix_type), raw_dtype=matrix_type)
    finish(writer)
    return writer.format_shard_names(path)[0]


def write_lora(path, width=128, rank=4):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 4.0)
    random = np.random.default_rng(1)
    for name, shape in (("lora_a", (rank, width)), ("lora_b", (width, rank))):
        writer.add_tensor(
            f"blk.0.attn_output.weight.{name}", random.standard_normal(shape, np.float32)
        )
    finish(writer)
    return path


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def add_architecture(writer, kind, width, blocks):
    writer.add_block_count(blocks)
    writer.add_context_length(4096)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(2 * width)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_head_count(width // 64)
    kv_heads = width // 128
    if kind == "hybrid":
        writer.add_shortconv_l_cache(3)
        kv_heads = [(kv_heads if block in LFM2_ATTENTION_BLOCKS else 0) for block in range(blocks)]
    writer.add_head_count_kv(kv_heads)
    if kind == "experts":
        writer.add_expert_count(_EXPERTS)
        writer.add_expert_used_count(2)
    if kind == "sliding":
        writer.add_sliding_window(32)
    if kind == "planar":
        writer.add_rope_dimension_sections([8, 12, 12, 0])


def add_vocabulary(writer, template, size):
    kinds = gguf.TokenType
    tokens = [("<unk>", kinds.UNKNOWN)]
    tokens += [(text, kinds.CONTROL) for text in ("<s>", "</s>", "<|im_start|>", "<|im_end|>")]
    tokens += [(f"<0x{byte:02X}>", kinds.BYTE) for byte in range(256)]
    tokens.append(("\N{LOWER ONE EIGHTH BLOCK}", kinds.NORMAL))
    tokens += [(f"<pad{index}>", kinds.NORMAL) for index in range(size - len(tokens))]
    writer.add_tokenizer_model("llama")
    writer.add_token_list([text for text, _ in tokens])
    writer.add_token_types([kind for _, kind in tokens])
    writer.add_token_scores([0.0] * len(tokens))
    writer.add_bos_token_id(BOS)
    writer.add_eos_token_id(EOS)
    writer.add_unk_token_id(UNK)
    writer.add_add_bos_token(True)
    writer.add_add_space_prefix(False)
    if template:
        writer.add_chat_template(template)
