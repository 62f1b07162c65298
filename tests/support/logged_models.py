"""Header-only models with the shapes of those in logs from real GPUs."""

from launcher.models.header_only import write_header_only_model

_KEYS = {
    "n_ctx_train": "context_length",
    "n_embd": "embedding_length",
    "n_layer": "block_count",
    "n_head": "attention.head_count",
    "n_head_kv": "attention.head_count_kv",
    "n_embd_head_k": "attention.key_length",
    "n_embd_head_v": "attention.value_length",
    "n_ff": "feed_forward_length",
    "n_ff_exp": "expert_feed_forward_length",
    "n_vocab": "vocab_size",
    "n_expert": "expert_count",
    "n_expert_used": "expert_used_count",
    "n_swa": "attention.sliding_window",
    "n_rot": "rope.dimension_count",
    "ssm_d_conv": "ssm.conv_kernel",
    "ssm_d_inner": "ssm.inner_size",
    "ssm_d_state": "ssm.state_size",
    "ssm_dt_rank": "ssm.time_step_rank",
    "ssm_n_group": "ssm.group_count",
    "full_attention_interval": "full_attention_interval",
    "nextn_predict_layers": "nextn_predict_layers",
}


def write_logged_model(path, architecture, sizes, matrix_type):
    return write_header_only_model(path, *model_table(architecture, sizes, matrix_type))


def model_table(architecture, sizes, matrix_type):
    metadata = {
        f"{architecture}.{_KEYS[key]}": value
        for key, value in sizes.items()
        if key in _KEYS and value
    }
    metadata |= {
        "general.architecture": architecture,
        "tokenizer.ggml.model": "no_vocab",
        f"{architecture}.attention.layer_norm_rms_epsilon": 1e-6,
    }
    if architecture == "qwen35":
        metadata["qwen35.rope.dimension_sections"] = [11, 11, 10, 0]
    width, vocabulary = sizes["n_embd"], sizes["n_vocab"]
    shapes = {
        "token_embd.weight": (width, vocabulary),
        "output_norm.weight": (width,),
        "output.weight": (width, vocabulary),
    }
    for block in range(sizes["n_layer"]):
        for name, shape in _block(architecture, sizes, block).items():
            plain = name.endswith(".bias") or name == "ssm_a"
            shapes[f"blk.{block}.{name}{'' if plain else '.weight'}"] = shape

    def kind(name, shape):
        small = len(shape) == 1 or any(part in name for part in ("bias", "conv", "gate_inp"))
        return "F32" if small else matrix_type

    return metadata, [(x, kind(x, shape), shape) for x, shape in shapes.items()]


def _block(architecture, sizes, block):
    width, head = sizes["n_embd"], sizes["n_embd_head_k"]
    queries, keys = head * sizes["n_head"], head * sizes["n_head_kv"]
    norms = {
        "llama": ("ffn_norm",),
        "qwen3moe": ("ffn_norm",),
        "gemma3": ("ffn_norm", "post_attention_norm", "post_ffw_norm"),
    }.get(architecture, ("post_attention_norm",))
    shapes = dict.fromkeys(("attn_norm", *norms), (width,))
    predicts = architecture == "qwen35" and block == sizes["n_layer"] - 1
    if architecture == "qwen35" and (block + 1) % sizes["full_attention_interval"] and not predicts:
        shapes |= _recurrent(sizes)
    else:
        gated = 2 if architecture == "qwen35" else 1
        shapes |= {"attn_q": (width, gated * queries), "attn_output": (queries, width)}
        shapes |= dict.fromkeys(("attn_k", "attn_v"), (width, keys))
        if architecture in ("qwen3moe", "gemma3", "qwen35"):
            shapes |= dict.fromkeys(("attn_q_norm", "attn_k_norm"), (head,))
    if predicts:
        shapes |= {
            "nextn.eh_proj": (2 * width, width),
            "nextn.enorm": (width,),
            "nextn.hnorm": (width,),
        }
    experts = sizes.get("n_expert")
    hidden = sizes["n_ff_exp"] if experts else sizes["n_ff"]
    matrices = {"ffn_gate": (width, hidden), "ffn_up": (width, hidden), "ffn_down": (hidden, width)}
    if not experts:
        return shapes | matrices
    shapes |= {f"{name}_exps": (*shape, experts) for name, shape in matrices.items()}
    shapes["ffn_gate_inp"] = (width, experts)
    if architecture == "gpt-oss":
        shapes |= {f"{name}_exps.bias": (shape[1], experts) for name, shape in matrices.items()}
        shapes |= {
            "attn_sinks": (sizes["n_head"],),
            "attn_output.bias": (width,),
            "ffn_gate_inp.bias": (experts,),
        }
    return shapes


def _recurrent(sizes):
    width, state, heads = sizes["n_embd"], sizes["ssm_d_state"], sizes["ssm_dt_rank"]
    mixed = state * (2 * sizes["ssm_n_group"] + heads)
    return {
        "attn_qkv": (width, mixed),
        "attn_gate": (width, state * heads),
        "ssm_conv1d": (sizes["ssm_d_conv"], mixed),
        "ssm_norm": (state,),
        "ssm_out": (state * heads, width),
        **dict.fromkeys(("ssm_dt.bias", "ssm_a"), (heads,)),
        **dict.fromkeys(("ssm_alpha", "ssm_beta"), (width, heads)),
    }
