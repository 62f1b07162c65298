"""GGUF voices with random weights, which the engine loads and which make noise."""

from pathlib import Path

import gguf
import numpy as np

from tests.support import tiny_models

_WIDTH = 128
# It looks each word up, as the real one does. The British speaker says each twice.
KOKORO_TEMPLATE = (
    "{% for word in tts_norm_sub(messages[0].content | lower, '[^a-z ]', '').split() %}"
    "{% set sounds = tts_dict('words', word) or tts_g2p(word) or '' %}"
    "{{ sounds }}{{ sounds if voice[:1] == 'b' else '' }}{% endfor %}"
)
KOKORO_WORDS = {"hello": "hlo", "world": "wrld"}


def write_soprano(folder: Path) -> tuple[Path, Path]:
    """A model and its mmproj. It makes a frame for each token, until its context is full."""
    marks = ["<unk>", "<s>", "[STOP]", "[TEXT]", "[START]"]
    tokens = [*marks, *(f"<0x{byte:02X}>" for byte in range(256)), "\N{LOWER ONE EIGHTH BLOCK}"]
    model = tiny_models.write_model(
        folder / "soprano.gguf",
        blocks=1,
        template=None,
        vocabulary_size=len(tokens),
        metadata={
            "tokenizer.ggml.tokens": tokens,
            "tokenizer.ggml.suppress_tokens": [tiny_models.EOS],
        },
    )
    block = "up.blk.0"
    shapes = _layer("input", 16, _WIDTH) | _layer("output", 1026, 16)
    shapes |= _layer(f"{block}.dwconv", 16, 1, 3) | {f"{block}.gamma": (16,)}
    shapes |= _layer(f"{block}.pw1", 32, 16) | _layer(f"{block}.pw2", 16, 32)
    for name in ("norm", "output_norm", f"{block}.norm"):
        shapes |= _layer(name, 16)
    tensors = {f"a.gen.wav.{name}": shape for name, shape in shapes.items()}
    return model, _write_projector(folder / "mmproj-soprano.gguf", "soprano", tensors)


def write_kokoro(folder: Path, template: str | None = KOKORO_TEMPLATE) -> tuple[Path, Path]:
    """A model and its mmproj. It makes 600 samples for each phoneme, and for each end."""
    tokens = ["<pad>", *"abcdefghijklmnopqrstuvwxyz ."]
    writer = gguf.GGUFWriter(model := folder / "kokoro.gguf", "kokoro")
    writer.add_block_count(1)
    writer.add_context_length(512)
    writer.add_embedding_length(_WIDTH)
    writer.add_feed_forward_length(_WIDTH)
    writer.add_head_count(2)
    writer.add_layer_norm_eps(1e-6)
    writer.add_causal_attention(False)
    writer.add_tokenizer_model("llama")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL, *[gguf.TokenType.NORMAL] * (len(tokens) - 1)])
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(0)
    if template:
        writer.add_string("tokenizer.chat_template.tts", template)
        writer.add_array("tokenizer.tts_dicts", ["words"])
        writer.add_array("tokenizer.tts_dict.words.keys", list(KOKORO_WORDS))
        writer.add_array(
            "tokenizer.tts_dict.words.values", [f'"{x}"' for x in KOKORO_WORDS.values()]
        )
    shapes = {"token_embd.weight": (len(tokens), _WIDTH), "position_embd.weight": (512, _WIDTH)}
    shapes |= _layer("token_embd_norm", _WIDTH) | _layer("token_embd_proj", _WIDTH, _WIDTH)
    for name in ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_up", "ffn_down"):
        shapes |= _layer(f"blk.0.{name}", _WIDTH, _WIDTH)
    for name in ("attn_output_norm", "layer_output_norm"):
        shapes |= _layer(f"blk.0.{name}", _WIDTH)
    _finish(writer, shapes)
    tensors = {f"a.gen.{name}": shape for name, shape in _kokoro_decoder(len(tokens)).items()}
    tensors |= {f"voice.{name}": (4, 256) for name in ("af_ann", "bm_bob", "jf_jun")}
    return model, _write_projector(folder / "mmproj-kokoro.gguf", "kokoro", tensors)


def _kokoro_decoder(tokens):
    """The engine fixes the widths of 512 and of the style, and the rates of upsampling."""
    hidden, style, narrow = 512, 128, 8
    shapes = {"text.embedding.weight": (tokens, hidden)} | _layer("bert_enc", hidden, _WIDTH)
    shapes |= _layer("pred.duration_proj.linear_layer", 1, hidden)
    for name, extra in (("pred.lstm", style), ("pred.shared", style), ("text.lstm", 0)):
        for way in ("l0", "l0_reverse"):
            shapes[f"{name}.weight_ih_{way}"] = (2 * hidden, hidden + extra)
            shapes[f"{name}.weight_hh_{way}"] = (2 * hidden, hidden // 2)
            shapes[f"{name}.bias_{way}"] = (2 * hidden,)

    def residual(name, inputs, doubles=False):
        shapes.update(
            _layer(f"{name}.norm1.fc", 2 * inputs, style)
            | _layer(f"{name}.norm2.fc", 2 * narrow, style)
            | _layer(f"{name}.conv1", narrow, inputs, 3)
            | _layer(f"{name}.conv2", narrow, narrow, 3)
            | _layer(f"{name}.conv1x1", narrow, inputs, 1)
        )
        if doubles:
            shapes.update({f"{name}.pool.weight": (3, inputs), f"{name}.pool.bias": (inputs,)})

    def snake_block(name):
        for half in (1, 2):
            for unit in range(3):
                shapes.update(_layer(f"{name}.adain{half}.{unit}.fc", 2 * narrow, style))
                shapes.update(_layer(f"{name}.convs{half}.{unit}", narrow, narrow, 3))
                shapes[f"{name}.alpha{half}.{unit}"] = (narrow,)

    for curve in ("F0", "N"):
        for index, inputs in enumerate((hidden, narrow, narrow)):
            residual(f"pred.{curve}.{index}", inputs, doubles=index == 1)
        shapes |= _layer(f"pred.{curve}_proj", 1, narrow, 1) | _layer(f"dec.{curve}_conv", 1, 1, 3)
    residual("dec.encode", hidden + 2)
    residual("dec.decode.0", 2 * narrow + 2, doubles=True)
    shapes |= _layer("dec.asr_res.0", narrow, hidden, 1)
    for index, (kernel, source_kernel) in enumerate(((20, 12), (12, 1))):
        shapes |= _layer(f"dec.generator.ups.{index}", narrow, narrow, kernel)
        shapes |= _layer(f"dec.generator.noise_convs.{index}", narrow, 22, source_kernel)
        snake_block(f"dec.generator.noise_res.{index}")
    for index in range(6):
        snake_block(f"dec.generator.resblocks.{index}")
    shapes |= _layer("dec.generator.m_source.l_linear", 1, 9)
    return shapes | _layer("dec.generator.conv_post", 22, narrow, 7)


def _layer(name, *shape):
    return {f"{name}.weight": shape, f"{name}.bias": shape[:1]}


def _write_projector(path, kind, shapes):
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_bool("clip.has_gen_audio_encoder", True)
    writer.add_string("clip.gen.audio.projector_type", kind)
    sizes = {"projection_dim": _WIDTH, "embedding_length": 16, "feed_forward_length": 32}
    for key, value in (sizes | {"block_count": 1, "attention.head_count": 1}).items():
        writer.add_uint32(f"clip.gen.audio.{key}", value)
    writer.add_float32("clip.gen.audio.attention.layer_norm_epsilon", 1e-6)
    _finish(writer, shapes)
    return path


def _finish(writer, shapes):
    random = np.random.default_rng(0)
    for name, shape in shapes.items():
        values = (random.random(shape, np.float32) - 0.5) / np.float32(np.prod(shape[1:]) ** 0.5)
        # ggml's convolutions take their kernels in half precision.
        writer.add_tensor(name, values.astype(np.float16) if len(shape) == 3 else values)
    tiny_models.finish(writer)
