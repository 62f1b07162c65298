"""Types a guide's commands, one after another, as its reader would."""

import os
import re
import shlex
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from launcher.cli.files import settings_for
from launcher.cli.main import COMMANDS
from launcher.launching.requests import can_serve
from launcher.settings.command_line import parse_command_line
from launcher.settings.options import BY_KEY
from tests.docs.forked import start_pannier
from tests.support.pannier import PATIENCE_S, wait_for

_DEFAULT_URL = "http://127.0.0.1:5001"
_OTHER_PROGRAMS = ("ssh ", "sudo nginx ", "sudo htpasswd ", "sudo openssl ", "loginctl ")
# A server with one of these would reach for another machine.
_OUTSIDE_KEYS = ("remotetunnel", "hordekey", "rpctargets")
# With one of these, the command ends by itself.
_ENDING_KEYS = ("prompt", "cli", "benchmark", "exportconfig", "exporttemplate", "version")
# One takes minutes, and the other a fixed port. Both take only settings.
_ONLY_PARSED = ("check", "worker")
# With these, a command reads its arguments and files, but neither measures nor installs.
_REHEARSALS = {"tune": "--forget", "service": "--dry-run"}


class Reader(ExitStack):
    """It works in the current folder."""

    # Of the server that is running.
    _url = ""

    def type(self, line: str) -> None:
        if line.startswith(_OTHER_PROGRAMS):
            return
        words = [os.path.expanduser(x) for x in shlex.split(line, comments=True)]  # noqa: PTH111
        promised = re.search(r"# exit code (\d+)$", line)
        match words:
            case ["pannier", *arguments] | ["python3", "run.py", *arguments]:
                self._pannier(arguments, int(promised[1]) if promised else 0)
            case ["curl", *arguments]:
                self._curl(arguments)
            case _:
                raise AssertionError(f"{Path(__file__).name} cannot run this: {line}")

    def _pannier(self, arguments: Sequence[str], exit_code: int) -> None:
        command = arguments[0] if arguments and arguments[0] in COMMANDS else None
        if command in _ONLY_PARSED:
            settings_for(parse_command_line(arguments[1:]))
            return
        if command in ("status", "connect") and not self._url:
            self._serve(["model.gguf"])
        if command in _REHEARSALS:
            arguments = [*arguments, _REHEARSALS[command]]
        elif not command:
            settings = settings_for(parse_command_line(arguments))
            if not any(settings[BY_KEY[key]] for key in _ENDING_KEYS):
                # With nothing to serve, it opens the window.
                if can_serve(settings) and not any(settings[BY_KEY[x]] for x in _OUTSIDE_KEYS):
                    self._serve(arguments)
                return
            # Writing 100 tokens would show no more than writing a few.
            arguments = [*arguments, "--genlimit", "4"]
        process = start_pannier(arguments, log := Path("command.log").absolute())
        process.join(PATIENCE_S)
        process.kill()
        assert process.exitcode == exit_code, f"{shlex.join(arguments)}\n{log.read_text('utf-8')}"

    def _serve(self, arguments: Sequence[str]) -> None:
        """In place of the server before it, as they would have one port."""
        self.close()
        process = start_pannier([*arguments, "--port", "0"], log := Path("server.log").absolute())
        self.callback(process.join)
        self.callback(process.kill)

        def ready() -> re.Match[str] | None:
            assert process.is_alive(), f"{shlex.join(arguments)}\n{log.read_text('utf-8')}"
            return re.search(r"Ready at (\S+)\s", log.read_text("utf-8"))

        self._url = wait_for(ready)[1]

    def _curl(self, arguments: Sequence[str]) -> None:
        assert self._url, "no command before this one has started a server"
        words = [word.replace(_DEFAULT_URL, self._url) for word in arguments]
        assert words != list(arguments), f"a guide's curl must call {_DEFAULT_URL}"
        result = subprocess.run(
            ["curl", "--silent", "--show-error", "--fail-with-body", "--noproxy", "*", *words],
            capture_output=True,
            timeout=PATIENCE_S,
        )
        assert result.returncode == 0, (result.stdout, result.stderr)
