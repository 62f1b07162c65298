"""What measuring found to be faster than the automatic choices."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from launcher.settings.options import hardware
from launcher.settings.values import Settings

# They change how fast the engine computes, and not what.
TUNED_OPTIONS = (
    hardware.THREADS,
    hardware.BATCH_THREADS,
    hardware.BATCH,
    hardware.NO_FLASH_ATTENTION,
    hardware.MAIN_GPU,
)


@dataclass(frozen=True)
class Tuning:
    # By the key of one of TUNED_OPTIONS.
    values: Mapping[str, int] = field(default_factory=dict)
    # No layer's matrices are parted from it, to fill a GPU or to keep experts in RAM.
    whole_layers: bool = False
    # The measured speed of replies over the estimated.
    speed_factor: float = 1.0

    def applied_to(self, settings: Settings) -> Settings:
        for option in TUNED_OPTIONS:
            if option.key in self.values and not settings.is_chosen(option):
                settings = settings.with_value(option, self.values[option.key])
        return settings


UNTUNED = Tuning()


def described(tuning: Tuning) -> str:
    flags = [f"--{key}" if x is True else f"--{key} {x}" for key, x in tuning.values.items()]
    return (
        ", ".join(flags + (["whole layers only"] if tuning.whole_layers else []))
        or "the automatic choices"
    )
