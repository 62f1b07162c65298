"""Tiny models with a multi-token prediction layer."""

import gguf
import numpy as np

from tests.support import tiny_models

ARCHITECTURES = ("qwen35", "qwen35moe", "glm4moe")
CYCLE = range(tiny_models.token_of("!"), tiny_models.token_of("~") + 1)
_BLOCKS, _HEAD, _STATE, _EXPERTS, _VOCABULARY = 4, 64, 32, 4, 288
_BLOCK_OUTPUTS = ("attn_output", "ssm_out", "ffn_down")


def write_mtp_model(path, architecture, counting=False, width=128, has_layer=True):
    """A counting one writes the characters of CYCLE in order, and its layer always guesses right.

    That layer looks only at the hidden state, so it fails if it is given another token's.
    """
    writer, random = gguf.GGUFWriter(path, architecture), np.random.default_rng(0)
    _add_architecture(writer, architecture, width)
    tiny_models.add_vocabulary(writer, tiny_models.CHAT_TEMPLATE, _VOCABULARY)
    tensors = {}
    for name, shape in _shapes(architecture, width, has_layer).items():
        values = random.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)
        if len(shape) == 1:
            values = np.full(shape, -1 if name.endswith("ssm_a") else 1, np.float32)
        tensors[name] = values * (not (counting and any(x in name for x in _BLOCK_OUTPUTS)))
    if counting:
        embeddings, step = np.zeros((_VOCABULARY, width), "f"), np.zeros((width, width), "f")
        embeddings[CYCLE] = np.eye(len(CYCLE), width)
        step[: len(CYCLE), : len(CYCLE)] = np.roll(np.eye(len(CYCLE)), 1, 0)
        tensors["token_embd.weight"], tensors["output.weight"] = embeddings, embeddings @ step
        tensors[f"blk.{_BLOCKS}.nextn.eh_proj.weight"] = np.hstack([0 * step, step])
    for name, values in tensors.items():
        writer.add_tensor(name, values)
    tiny_models.finish(writer)
    return path


def _add_architecture(writer, architecture, width):
    kind = "dense" if architecture == "qwen35" else "experts"
    tiny_models.add_architecture(writer, kind, width, _BLOCKS + 1)
    writer.add_nextn_predict_layers(1)
    writer.add_expert_feed_forward_length(width)
    if architecture == "glm4moe":
        writer.add_expert_shared_count(1)
        return
    writer.add_expert_shared_feed_forward_length(width)
    writer.add_rope_dimension_sections([8, 12, 12, 0])
    writer.add_ssm_conv_kernel(4)
    writer.add_ssm_state_size(_STATE)
    writer.add_ssm_inner_size(width)
    writer.add_ssm_time_step_rank(width // _STATE)
    writer.add_ssm_group_count(width // _STATE)


def _shapes(architecture, width, has_layer):
    shapes = dict.fromkeys(("token_embd.weight", "output.weight"), (_VOCABULARY, width))
    shapes["output_norm.weight"] = (width,)
    is_qwen, heads = architecture != "glm4moe", width // _STATE
    for block in range(_BLOCKS + has_layer):
        layer = {"attn_norm": (width,), "post_attention_norm": (width,)}
        if is_qwen and block < _BLOCKS - 1:
            layer |= {"attn_qkv": (3 * width, width), "ssm_conv1d": (3 * width, 4)}
            layer |= dict.fromkeys(("attn_gate", "ssm_out"), (width, width))
            layer |= dict.fromkeys(("ssm_alpha", "ssm_beta"), (heads, width))
            layer["ssm_norm"] = (_STATE,)
            shapes |= {f"blk.{block}.{name}": (heads,) for name in ("ssm_dt.bias", "ssm_a")}
        else:
            layer |= {"attn_q": ((1 + is_qwen) * width, width), "attn_output": (width, width)}
            layer |= dict.fromkeys(("attn_k", "attn_v"), (width // 2, width))
            layer |= dict.fromkeys(("attn_q_norm", "attn_k_norm"), (_HEAD,))
        if architecture == "qwen35":
            layer |= dict.fromkeys(("ffn_gate", "ffn_up"), (2 * width, width))
            layer["ffn_down"] = (width, 2 * width)
        else:
            layer["ffn_gate_inp"] = (_EXPERTS, width)
            for name in ("ffn_gate", "ffn_up", "ffn_down"):
                layer |= {f"{name}_exps": (_EXPERTS, width, width), f"{name}_shexp": (width, width)}
            if is_qwen:
                layer["ffn_gate_inp_shexp"] = (width,)
            else:
                shapes[f"blk.{block}.exp_probs_b.bias"] = (_EXPERTS,)
        if block == _BLOCKS:
            layer |= dict.fromkeys(("nextn.enorm", "nextn.hnorm"), (width,))
            layer["nextn.eh_proj"] = (width, 2 * width)
        shapes |= {f"blk.{block}.{name}.weight": shape for name, shape in layer.items()}
    return shapes
