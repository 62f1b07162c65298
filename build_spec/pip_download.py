"""Has pip fetch a source archive, and stops it there. Run it with -m, the file to write, and
the arguments of `pip download`.

pip knows the user's index, proxy and certificates. But it has no option not to unpack the archive,
whose paths may be too long for Windows, nor not to run its build scripts.
"""

import runpy
import shutil
import sys
import tarfile
from typing import NoReturn


def _fetch(target: str, *arguments: str) -> None:
    is_kept = False

    def keep_and_stop(archive: tarfile.TarFile) -> NoReturn:
        nonlocal is_kept
        shutil.copy(str(archive.name), target)
        is_kept = True
        # pip then clears its temporary folders, and reports a failure.
        raise KeyboardInterrupt

    # The first thing that pip asks of an archive.
    tarfile.TarFile.getmembers = keep_and_stop  # type: ignore[method-assign,assignment]
    sys.argv[1:] = ["--disable-pip-version-check", "download", "--no-binary", ":all:", *arguments]
    try:
        runpy.run_module("pip", run_name="__main__", alter_sys=True)
    except SystemExit:
        if not is_kept:
            raise


if __name__ == "__main__":
    _fetch(*sys.argv[1:])
