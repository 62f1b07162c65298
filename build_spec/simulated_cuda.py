"""Builds the real CUDA backend without its kernels, for tests on simulated cards.

All that decides what is allocated runs on the host, and is compiled as it is for a release.
"""

from pathlib import Path

from build_spec import cuda_kit, flavours
from build_spec.portable_engine import built_libraries, portable_libraries
from build_spec.steps import cache_folder

# Those of the release workflow. The backend chooses its kernels, and so its scratch memory, by
# this list.
ARCHITECTURES = (610, 700, 750, 800, 860, 890, 900, 1200)


def simulated_engine_libraries() -> list[Path]:
    """The portable engine and the backend, but none of NVIDIA's libraries."""
    flavours.check_toolkit("cuda")
    backend = built_libraries("cuda", _flags(), "ggml-cuda", lambda path: "ggml-cuda" in path.name)
    return [*portable_libraries("cpu"), *backend]


def _flags() -> list[str]:
    kit = cuda_kit.complete_kit()
    runtime = next(path for path in kit.libraries if "cudart" in path.name)
    quickly = f'-O0 -w -DNDEBUG -fdevice-syntax-only -include "{_architectures_header()}"'
    return [
        *flavours.CMAKE_FLAGS["cuda"],
        *kit.cmake_flags,
        "-DCMAKE_CUDA_ARCHITECTURES=75-virtual",
        f"-DCMAKE_CUDA_FLAGS_RELEASE={quickly}",
        # Releases have the virtual memory pool. CMake wants a driver to link for it, and any
        # library will do, because the driver's functions are looked up when the backend loads.
        "-DGGML_CUDA_NO_VMM=OFF",
        f"-DCUDA_cuda_driver_LIBRARY={runtime}",
    ]


def _architectures_header() -> Path:
    """nvcc would parse every file once more for each architecture, and CUDA 13 lacks Pascal."""
    path = cache_folder() / f"cuda-architectures-{'-'.join(map(str, ARCHITECTURES))}.h"
    if not path.exists():
        listed = ",".join(map(str, ARCHITECTURES))
        path.write_text(f"#undef __CUDA_ARCH_LIST__\n#define __CUDA_ARCH_LIST__ {listed}\n")
    return path
