"""`pip download`, which leaves the engine's deepest folders packed. Run it with -m.

pip knows the user's index, proxy and certificates, so it fetches the source. But it also unpacks
it, into a temporary folder, and has no option not to.
"""

import runpy
import sys
import tarfile

from build_spec.long_paths import UNUSED_SOURCE

_all_members = tarfile.TarFile.getmembers


def _used_members(self: tarfile.TarFile) -> list[tarfile.TarInfo]:
    return [member for member in _all_members(self) if not UNUSED_SOURCE.match(member.name)]


if __name__ == "__main__":
    tarfile.TarFile.getmembers = _used_members  # type: ignore[method-assign]
    sys.argv[1:1] = ["--disable-pip-version-check", "download"]
    runpy.run_module("pip", run_name="__main__", alter_sys=True)
