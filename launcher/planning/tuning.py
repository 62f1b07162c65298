"""What measuring found to be faster than the automatic choices."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from launcher.planning.options import LoadOptions, Threads
from launcher.settings.options import hardware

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

    def applied_to(self, options: LoadOptions) -> LoadOptions:
        values = {key: self.values[key] for key in open_keys(options) if key in self.values}
        compute, devices = options.compute, options.devices
        for key, value in values.items():
            match key:
                case hardware.THREADS.key:
                    compute = replace(compute, threads=Threads(value))
                case hardware.BATCH_THREADS.key:
                    compute = replace(compute, batch_threads=Threads(value))
                case hardware.BATCH.key:
                    compute = replace(compute, batch_tokens=value)
                case hardware.NO_FLASH_ATTENTION.key:
                    compute = replace(compute, flash_attention=not value)
                case hardware.MAIN_GPU.key:
                    devices = replace(devices, main_gpu=value)
        return replace(options, compute=compute, devices=devices)


UNTUNED = Tuning()


def open_keys(options: LoadOptions) -> list[str]:
    """Of the tuned options that the user has not chosen."""
    chosen = {
        hardware.THREADS.key: options.compute.threads,
        hardware.BATCH_THREADS.key: options.compute.batch_threads,
        hardware.BATCH.key: options.compute.batch_tokens,
        hardware.NO_FLASH_ATTENTION.key: options.compute.flash_attention,
        hardware.MAIN_GPU.key: options.devices.main_gpu,
    }
    return [option.key for option in TUNED_OPTIONS if chosen[option.key] is None]


def described(tuning: Tuning) -> str:
    flags = [f"--{key}" if x is True else f"--{key} {x}" for key, x in tuning.values.items()]
    return (
        ", ".join(flags + (["whole layers only"] if tuning.whole_layers else []))
        or "the automatic choices"
    )
