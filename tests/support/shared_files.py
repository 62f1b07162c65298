"""Files that are costly to write, and that all workers of one run can read."""

import os

from filelock import FileLock


def written_once(tmp_path_factory, name, write):
    base = tmp_path_factory.getbasetemp()
    path = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / name
    path.parent.mkdir(exist_ok=True)
    with FileLock(path.parent.with_suffix(".lock")):
        if not path.exists():
            write(draft := path.with_name("draft"))
            draft.replace(path)
    return path
