"""The types that the pinned engine can write."""

from launcher.models.layout import Tensor
from launcher.models.tensor_types import TENSOR_TYPES
from launcher.settings.near_misses import nearest
from runtime.errors import UsageError

# llama.cpp's own mixes, by their values of llama_ftype, from about the largest down.
MIXES = {
    "F32": 0,
    "F16": 1,
    "BF16": 32,
    "Q8_0": 7,
    "Q6_K": 18,
    "Q5_1": 9,
    "Q5_K_M": 17,
    "Q5_K_S": 16,
    "Q5_0": 8,
    "Q4_1": 3,
    "Q4_K_M": 15,
    "Q4_K_S": 14,
    "Q4_0": 2,
    "IQ4_NL": 25,
    "IQ4_XS": 30,
    "Q3_K_L": 13,
    "Q3_K_M": 12,
    "Q3_K_S": 11,
    "IQ3_M": 27,
    "IQ3_S": 26,
    "IQ3_XS": 22,
    "IQ3_XXS": 23,
    "Q2_K": 10,
    "Q2_K_S": 21,
    "IQ2_M": 29,
    "IQ2_S": 28,
    "IQ2_XS": 20,
    "IQ2_XXS": 19,
    "IQ1_M": 31,
    "IQ1_S": 24,
}
# Only for models that were trained for them.
SPECIAL_MIXES = {"MXFP4_MOE": 38, "TQ2_0": 37, "TQ1_0": 36, "Q2_0": 41, "Q1_0": 40}
FILE_TYPES = MIXES | SPECIAL_MIXES
# Its types need none, but llama.cpp holds that the mix does.
ONLY_WITH_IMPORTANCE = "Q2_K_S"
_SHORT_NAMES = {"Q3_K": "Q3_K_M", "Q4_K": "Q4_K_M", "Q5_K": "Q5_K_M", "MXFP4": "MXFP4_MOE"}
TYPE_IDS = {kind.name.lower(): number for number, kind in TENSOR_TYPES.items()}
_UNWRITABLE = ("q8_1", "q8_K", "i8", "i16", "i32", "i64", "f64", "nvfp4", "f8_e4m3")
_ALWAYS_NEED_IMPORTANCE = ("iq1_s", "iq2_xxs", "iq2_xs")
_BLOCKS_NEED_IMPORTANCE = ("iq1_m", "iq2_s", "iq3_xxs")


def mix_named(typed: str) -> str:
    name = _SHORT_NAMES.get(typed.upper(), typed.upper())
    if name not in FILE_TYPES:
        meant = nearest(name, {each: each for each in FILE_TYPES}, cutoff=0.7)
        hint = f"Did you mean {meant}? " if meant else ""
        raise UsageError(
            f"There is no type {typed}.",
            f"{hint}The types are: {', '.join(FILE_TYPES)}.",
        )
    return name


def mix_of(type_id: int) -> str:
    return mix_named(TENSOR_TYPES[type_id].name)


def type_name(type_id: int) -> str:
    return TENSOR_TYPES[type_id].name.lower()


def is_writable(type_id: int) -> bool:
    return TENSOR_TYPES[type_id].name not in _UNWRITABLE


def can_hold(type_id: int, tensor: Tensor) -> bool:
    return tensor.shape[0] % TENSOR_TYPES[type_id].block_values == 0


def needs_importance(type_id: int, tensor: Tensor) -> bool:
    is_table = tensor.name in ("token_embd.weight", "output.weight")
    needing = _ALWAYS_NEED_IMPORTANCE + (() if is_table else _BLOCKS_NEED_IMPORTANCE)
    return type_id != tensor.type_id and type_name(type_id) in needing
