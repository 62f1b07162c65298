"""What to tell a user whose engine lacks our patches, as the one that pip installs does."""

import os
import shlex
import subprocess
import sys
from collections.abc import Iterable

from launcher.hardware.machine import Gpu
from runtime.bundle import module_command
from runtime.protocol import RPC

_FLAVOURS = {"CUDA": "cuda", "Vulkan": "vulkan", "MTL": "metal"}
_OTHER_LIBRARIES = "LLAMA_CPP_LIB_PATH"


def stock_engine_notice(gpus: Iterable[Gpu]) -> str:
    problem = "This engine lacks Pannier's tuned CPU kernels, so it is slower on the CPU."
    if _OTHER_LIBRARIES in os.environ:
        return f"{problem} {_OTHER_LIBRARIES} chose it: unset that to use the installed one."
    words, needs = module_command("build_spec.install_engine"), "a C++ compiler"
    # The new engine must still drive the GPUs that this one does.
    backend = next((gpu.backend for gpu in gpus if gpu.backend != RPC), None)
    if backend in _FLAVOURS:
        words += ["--flavour", _FLAVOURS[backend]]
    elif backend:
        needs += f", and CMAKE_ARGS set for {backend} as when you installed it"
    command = subprocess.list2cmdline(words) if sys.platform == "win32" else shlex.join(words)
    return f"{problem} To build and install the tuned one, in some minutes, with {needs}: {command}"
