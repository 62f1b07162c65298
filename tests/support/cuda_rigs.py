"""Models on simulated cards. What the real CUDA backend allocated for each is recorded."""

import re
from dataclasses import dataclass, replace
from pathlib import Path

from launcher.units import MIB
from tests.support.full_size_models import full_size_model
from tests.support.simulated_cards import (
    GTX_1080_TI,
    RTX_2060,
    RTX_3060,
    RTX_3080,
    RTX_3090,
    RTX_4060,
    RTX_5080,
    V100,
    Card,
)

RECORDINGS = Path(__file__).parents[1] / "launcher" / "planning" / "cuda_recordings"
MOST_EXCESS_BYTES = 64 * MIB


@dataclass(frozen=True)
class Rig:
    model: str
    cards: tuple[Card, ...]
    # {NAME} stands for that model's file.
    flags: str = ""
    config: dict | None = None
    # More than a batch. Without flash attention, scratch memory grows until the context is full.
    prompt_tokens: int = 600

    def flags_in(self, folder, with_vocabulary=True):
        def quoted_path(match):
            return f"'{full_size_model(folder, match[1], with_vocabulary)}'"

        return re.sub(r"\{(.+?)\}", quoted_path, self.flags)


RIGS = {
    "72b-on-24-and-10": Rig("72b", (RTX_3090, RTX_3080), "-c 4096"),
    "experts-in-ram": Rig("qwen-30b-a3b", (RTX_4060,)),
    "four-unequal-cards": Rig("72b", (RTX_3090, RTX_3060, RTX_5080, RTX_2060), "-c 4096"),
    "pascal": Rig("llama-8b", (GTX_1080_TI,)),
    "volta": Rig("llama-8b", (V100,)),
    "projector-and-draft": Rig(
        "gemma-12b", (RTX_3090,), "--mmproj {gemma-12b-projector} --draftmodel {gemma-1b}"
    ),
    "row-split": Rig(
        "llama-8b",
        (RTX_3060, RTX_3080),
        config={"usecublas": ["normal", "mmq", "rowsplit"], "tensor_split": [1, 1]},
    ),
    "tensor-split": Rig("gemma-12b", (RTX_3060, RTX_3080), "-sm tensor -ts 1 1 -c 8192"),
    "half-used": Rig("gemma-12b", (replace(RTX_3060, used_by_others_mib=6144),)),
    "quantised-cache": Rig("llama-8b", (RTX_5080,), "-c 131072 --quantkv q8_0"),
    "no-flash-attention": Rig("llama-8b", (RTX_3090,), "-nofa -c 8192", prompt_tokens=8150),
    "f16-weights": Rig("llama-1b-f16", (RTX_4060,), "-b 2048", prompt_tokens=2100),
    "experts-on-two-cards": Rig("gpt-oss-20b", (RTX_3080, RTX_4060)),
    "hybrid-with-mtp": Rig("qwen-27b-hybrid", (RTX_3090,), "-c 16384"),
}
