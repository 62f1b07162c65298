"""Draws the tokens from which a GGUF voice makes its sound."""

import ctypes
import math
from typing import Any

import llama_cpp.llama_cpp as llama

from runtime.native.model import Model

# llama.cpp's own, for what a model's general.sampling keys leave open.
_DEFAULTS = {
    "top_k": 40,
    "top_p": 0.95,
    "min_p": 0.05,
    "temp": 0.8,
    "penalty_repeat": 1.0,
    "penalty_last_n": 64,
}


class SpeechSampler:
    def __init__(self, model: Model, is_greedy: bool) -> None:
        vocabulary = llama.llama_model_get_vocab(model.handle)
        size = llama.llama_vocab_n_tokens(vocabulary)
        settings = {key: _setting(model, key, default) for key, default in _DEFAULTS.items()}
        # Such a model's vocabulary has text too, which it must never produce.
        count = ctypes.c_int32()
        tokens: Any = llama.llama_vocab_get_suppress_tokens(vocabulary, ctypes.pointer(count))
        bans: Any = (llama.llama_logit_bias * count.value)(
            *(llama.llama_logit_bias(tokens[index], -math.inf) for index in range(count.value))
        )
        window = int(settings["penalty_last_n"])
        self._chain = llama.llama_sampler_chain_init(llama.llama_sampler_chain_default_params())
        for stage in (
            llama.llama_sampler_init_logit_bias(size, count.value, bans),
            llama.llama_sampler_init_penalties(size, window, settings["penalty_repeat"], 0, 0),
            llama.llama_sampler_init_top_k(1 if is_greedy else int(settings["top_k"])),
            llama.llama_sampler_init_top_p(settings["top_p"], 1),
            llama.llama_sampler_init_min_p(settings["min_p"], 1),
            llama.llama_sampler_init_temp(settings["temp"]),
            llama.llama_sampler_init_dist(llama.LLAMA_DEFAULT_SEED),
        ):
            llama.llama_sampler_chain_add(self._chain, stage)

    def reset(self) -> None:
        llama.llama_sampler_reset(self._chain)

    def draw(self, context: Any) -> int:
        return int(llama.llama_sampler_sample(self._chain, context, -1))


def _setting(model: Model, key: str, default: float) -> float:
    text = ctypes.create_string_buffer(64)
    llama.llama_model_meta_val_str(
        model.handle, f"general.sampling.{key}".encode(), text, len(text)
    )
    try:
        return float(text.value)
    except ValueError:
        return default
