"""Tiny random projectors and embedding models that the real engine loads."""

import base64
import io

import gguf
import numpy as np
from PIL import Image

from tests.support import tiny_models

_WIDTH, _PATCH = 64, 14
# Gemma 3's is of one size, and is read both ways. Qwen's varies, and has positions in a plane.
PROJECTORS = {"fixed": "gemma3", "planar": "qwen2vl_merger"}


def write_projector(path, kind="fixed", text_width=128, hidden=128):
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_type("mmproj")
    writer.add_bool("clip.has_vision_encoder", True)
    writer.add_string("clip.projector_type", PROJECTORS[kind])
    for key, value in {
        "embedding_length": _WIDTH,
        "feed_forward_length": hidden,
        "block_count": 1,
        "attention.head_count": 2,
        "projection_dim": text_width,
        "image_size": 16 * _PATCH,
        "patch_size": _PATCH,
    }.items():
        writer.add_uint32(f"clip.vision.{key}", value)
    writer.add_float32("clip.vision.attention.layer_norm_epsilon", 1e-6)
    for key in ("image_mean", "image_std"):
        writer.add_array(f"clip.vision.{key}", [0.5] * 3)
    patches = (_WIDTH, 3, _PATCH, _PATCH)
    shapes = {"v.patch_embd.weight": patches}
    for name in ("attn_q", "attn_k", "attn_v", "attn_out"):
        shapes |= _linear(f"v.blk.0.{name}", _WIDTH, _WIDTH)
    shapes |= _linear("v.blk.0.ffn_up", hidden, _WIDTH) | _linear(
        "v.blk.0.ffn_down", _WIDTH, hidden
    )
    for name in ("v.blk.0.ln1", "v.blk.0.ln2", "v.post_ln"):
        shapes |= _linear(name, _WIDTH)
    if kind == "fixed":
        shapes["v.position_embd.weight"] = (16 * 16, _WIDTH)
        shapes["mm.input_projection.weight"] = (_WIDTH, text_width)
        shapes["mm.soft_emb_norm.weight"] = (_WIDTH,)
    else:
        shapes["v.patch_embd.weight.1"] = patches
        shapes |= _linear("mm.0", 4 * _WIDTH, 4 * _WIDTH) | _linear("mm.2", text_width, 4 * _WIDTH)
    return _finish(writer, shapes, path)


def write_embedder(path, width=64, context=128, pooling=gguf.PoolingType.MEAN, pooler=True):
    writer = gguf.GGUFWriter(path, "bert")
    writer.add_block_count(1)
    writer.add_context_length(context)
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(2 * width)
    writer.add_head_count(2)
    writer.add_layer_norm_eps(1e-12)
    writer.add_causal_attention(False)
    writer.add_pooling_type(pooling)
    writer.add_token_type_count(2)
    tiny_models.add_vocabulary(writer, None, 288)
    writer.add_add_eos_token(True)
    shapes = {
        "token_embd.weight": (288, width),
        "token_types.weight": (2, width),
        "position_embd.weight": (context, width),
    }
    for name in ("attn_q", "attn_k", "attn_v", "attn_output"):
        shapes |= _linear(f"blk.0.{name}", width, width)
    shapes |= _linear("blk.0.ffn_up", 2 * width, width) | _linear(
        "blk.0.ffn_down", width, 2 * width
    )
    for name in ("token_embd_norm", "blk.0.attn_output_norm", "blk.0.layer_output_norm"):
        shapes |= _linear(name, width)
    if pooling == gguf.PoolingType.RANK:
        shapes |= _linear("cls.output", 1, width) | (_linear("cls", width, width) if pooler else {})
    return _finish(writer, shapes, path)


def noise(seed=0, size=(112, 84)):
    width, height = size
    return Image.fromarray(np.random.default_rng(seed).integers(0, 256, (height, width, 3), "u1"))


def file_of(picture, form="PNG", **options):
    file = io.BytesIO()
    picture.save(file, form, **options)
    return file.getvalue()


def encoded(data):
    return base64.b64encode(data).decode()


def _linear(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _finish(writer, shapes, path):
    random = np.random.default_rng(2)
    for name, shape in shapes.items():
        values = random.standard_normal(shape, np.float32) / np.float32(shape[-1] ** 0.5)
        writer.add_tensor(name, values + (len(shape) == 1 and name.endswith("weight")))
    tiny_models.finish(writer)
    return path
