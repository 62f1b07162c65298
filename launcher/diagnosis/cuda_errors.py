"""Reads what CUDA's backend logs before it aborts. The abort itself says only "CUDA error"."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from runtime.bundle import IS_BUNDLED, other_build

_ERROR = re.compile(
    r"(?:^|\n)CUDA error: (?P<message>.+)\n +current device: (?P<device>-?\d+),.*\n +(?P<call>\w*)"
)
_START_FAILURE = re.compile(r"ggml_cuda_init: failed to initialize CUDA: (.+)")
_NO_CODE = re.compile(r"no kernel image|PTX")
_OUT_OF_MEMORY = re.compile(r"out of memory|resource allocation failed")
_UPDATE_DRIVER = "Update the NVIDIA driver."
_REMEDIES = (
    (r"PTX|driver version is insufficient", _UPDATE_DRIVER),
    (r"busy or unavailable", "Another program has exclusive use of the GPU. Close that program."),
    (r"launch timed out", "The system limits how long one step may take. Lower --batchsize."),
)


@dataclass(frozen=True)
class CudaError:
    message: str
    device: str
    call: str

    @property
    def is_out_of_memory(self) -> bool:
        # cuBLAS fails to start, with no mention of memory, on a card that is full.
        return bool(_OUT_OF_MEMORY.search(self.message)) or self.call.startswith("cublasCreate")

    @property
    def lacks_code(self) -> bool:
        return bool(_NO_CODE.search(self.message))

    @property
    def reason(self) -> str:
        return f'{self.device} reported "{self.message}" in {self.call}'

    @property
    def remedy(self) -> str:
        if "no kernel image" in self.message:
            return build_for_this_card()
        return next(
            (remedy for pattern, remedy in _REMEDIES if re.search(pattern, self.message)),
            f"{_UPDATE_DRIVER} If it happens again, run pannier check, and report what it prints.",
        )


def cuda_error(log: Sequence[str]) -> CudaError | None:
    if not (match := _ERROR.search("\n".join(log))):
        return None
    # -1 is a failure even to ask for the device.
    device = "CUDA" if match["device"] == "-1" else f"CUDA{match['device']}"
    return CudaError(match["message"].rstrip("."), device, match["call"])


def start_failure(log: Sequence[str]) -> str:
    """Why the backend lists no card. The engine survives this."""
    return next((match[1] for match in map(_START_FAILURE.search, log) if match), "")


def build_for_this_card() -> str:
    if IS_BUNDLED:
        return f"To use it, {other_build('vulkan')}."
    return (
        "Delete .venv, and start run.py with --flavour cuda to build for this card. Cards before "
        "the GTX 16 and RTX 20 series need a CUDA 12 toolkit, or --flavour vulkan."
    )
