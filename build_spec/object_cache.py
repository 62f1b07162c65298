"""Lets the engine's builds share what they compile alike. ggml runs ccache, if it finds it."""

import os
import sys
from pathlib import Path

from build_spec.flavours import cpu_identity
from build_spec.steps import cache_folder, digest


def ccache_variables() -> dict[str, str]:
    ours = {
        # Each build has its own copy of the source, and relative paths are the same in all.
        "CCACHE_BASEDIR": str(cache_folder()),
        # ccache takes -march=native for the same flag on every processor.
        "CCACHE_DIR": str(cache_folder() / f"objects-{digest(cpu_identity())}"),
        "CCACHE_MAXSIZE": "1G",
    }
    return {name: os.environ.get(name, value) for name, value in ours.items()}


def sharing_flags() -> tuple[str, ...]:
    """For the portable engine. They change no result, and so belong in no cache key."""
    script = Path(__file__).with_name("share_objects.cmake")
    return (f"-DCMAKE_PROJECT_llama.cpp_INCLUDE={script}",) if sys.platform == "linux" else ()
