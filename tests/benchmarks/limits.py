"""What this machine's cores can do at most: bytes read from RAM, and 8-bit operations."""

import subprocess
import tempfile
from dataclasses import astuple, dataclass
from pathlib import Path

from launcher.hardware.cpu import probe_cpu


@dataclass(frozen=True)
class Limits:
    bytes_per_s: float
    # A multiplication and an addition count as two.
    operations_per_s: float

    def __str__(self):
        return (
            f"This machine reads {self.bytes_per_s / 1e9:.0f} GB/s, and does "
            f"{self.operations_per_s / 1e9:.0f} G int8 operations a second."
        )


def measure_limits(at_least=None):
    """None where limits.c does not compile: it is for x86 and GCC's OpenMP.

    `at_least` is an earlier result. Other work on the host can only make one too low.
    """
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(__file__).with_suffix(".c"), Path(folder) / "limits"
        command = ["cc", "-O2", "-march=native", "-fopenmp", source, "-o", program]
        try:
            subprocess.run(command, check=True, capture_output=True)
        except (OSError, subprocess.CalledProcessError):
            return None
        found = map(float, subprocess.check_output([program, str(probe_cpu().cores)]).split())
        return Limits(*map(max, found, astuple(at_least) if at_least else (0, 0)))
