"""Records a release's surface and stored files: python -m tests.release.record CHECKOUT"""

import json
import os
import re
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.release import commands, routes, writing
from tests.release.environment import heeded_variables
from tests.release.recordings import FOLDER, Recording
from tests.support.hub import Hub
from tests.support.workers import Worker


def record(checkout, root):
    stores = ("PANNIER_HOME", "HF_HOME", "HF_HUB_CACHE", "OLLAMA_MODELS")
    os.environ |= {name: str(root / name.lower()) for name in stores}
    os.environ["PYTHONPATH"] = str(checkout)
    place, version = _python("-c", "import runtime as x; print(x.__file__, x.__version__)").rsplit(
        maxsplit=1
    )
    assert Path(place).is_relative_to(checkout), f"Python imports {place}"
    recording, home = Recording(FOLDER / version), root / "pannier_home"
    recording.folder.mkdir(parents=True, exist_ok=True)
    commands.furnish(root)
    _record_surface(recording, root)
    _record_routes(recording, root, checkout)
    writing.write_configs(recording, root)
    writing.write_library(recording, root, home)
    writing.write_window(recording, root, home)
    writing.write_ceilings(recording, root, home)
    writing.write_conversation(recording, root, home)
    writing.write_page(recording, root)
    writing.write_tuning(recording, root, home)


def _record_surface(recording, root):
    declared = json.loads(_python(writing.INSIDE / "flags.py"))
    recording.keep("flags", declared["flags"])
    recording.keep("own_flags", declared["commands"])
    with Hub() as hub, Worker() as worker:
        os.environ["HF_ENDPOINT"] = hub.url
        outcomes = {line: commands.outcome(line, root, hub, worker) for line in commands.LINES}
        variables = [name for name, is_heeded in heeded_variables(root, hub).items() if is_heeded]
    del os.environ["HF_ENDPOINT"]
    recording.keep("commands", outcomes)
    recording.keep("names", {"config_keys": declared["keys"], "variables": variables})


def _record_routes(recording, root, checkout):
    (root / "served").mkdir()
    replies, exit_code = routes.replies(root / "served")
    source = "".join(path.read_text("utf-8") for path in checkout.glob("runtime/api/**/*.py"))
    for method, path in re.findall(r'@router\.(\w+)\(\s*"([^"{]+)"', source):
        assert f"{method.upper()} {path}" in replies, f"Add {method} {path} to routes.py"
    recording.keep("routes", replies)
    recording.keep("signals", {"server": exit_code, "chat": commands.exit_at_ctrl_c(root)})


def _python(*words):
    return subprocess.check_output([sys.executable, "-P", *words], encoding="utf-8")


if __name__ == "__main__":
    # A shell's background job would hand its deafness to Ctrl-C down.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with tempfile.TemporaryDirectory() as scratch:
        record(Path(sys.argv[1]).resolve(), Path(scratch).resolve())
