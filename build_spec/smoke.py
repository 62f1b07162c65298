"""Tries a built executable on any system: `python -m build_spec.smoke FILE`, from .venv."""

import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import threading
import urllib.request
from pathlib import Path

import psutil

_PATIENCE_S = 600
_DYING_S = 30


def check(executable: Path, folder: Path, window: bool) -> str:
    """Serves, is killed, and must leave nothing running. Returns the reply."""
    environment = os.environ | {"PANNIER_HOME": str(folder), "PATH": ""}
    command = [str(executable), "--starter", "--port", "0", "--contextsize", "512"]
    if window:
        environment["QT_QPA_PLATFORM"] = "offscreen"
    else:
        command.append("--skiplauncher")
    with subprocess.Popen(command, env=environment, cwd=folder, stdout=subprocess.PIPE) as server:
        deadline = threading.Timer(_PATIENCE_S, server.kill)
        deadline.start()
        try:
            assert server.stdout
            if not (ready := re.match(rb"Ready at (\S+)", server.stdout.readline())):
                raise SystemExit(f"{executable} did not get ready.")
            reply = _generate(ready[1].decode())
            children = psutil.Process(server.pid).children(recursive=True)
            # With no window to be had, the model would run all the same.
            if window != any(
                "launcher.cli.for_window.server" in child.cmdline() for child in children
            ):
                raise SystemExit("The window did not open.")
        finally:
            deadline.cancel()
            server.kill()
    _, alive = psutil.wait_procs(children, _DYING_S)
    if left := [child for child in alive if child.status() != psutil.STATUS_ZOMBIE]:
        raise SystemExit(f"These outlived it: {left}")
    return reply


def _generate(url: str) -> str:
    body = json.dumps({"prompt": "One, two, three,", "max_length": 8, "temperature": 0}).encode()
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with direct.open(f"{url}/api/v1/generate", body, _PATIENCE_S) as response:
        reply = str(json.load(response)["results"][0]["text"])
    if "four" not in reply:
        raise SystemExit(f"The starter cannot count: {reply!r}")
    return reply


def main() -> None:
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        alone = Path(shutil.copy(sys.argv[1], folder))
        for window in (False, True):
            print(repr(check(alone, Path(folder), window)))


if __name__ == "__main__":
    main()
