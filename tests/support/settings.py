import json
import shlex
import tempfile
from pathlib import Path

from launcher.settings.command_line import parse_command_line
from launcher.settings.options import BY_KEY
from launcher.settings.resolve import load_settings


def settings_of(line="", file=None, environment=None):
    """`file` is a config's content: bytes, text or a dict."""
    # A backslash is part of a path or a pattern, never an escape.
    lexer = shlex.shlex(line, posix=True)
    lexer.whitespace_split, lexer.commenters, lexer.escape = True, "", ""
    words = list(lexer)
    if isinstance(file, dict):
        file = json.dumps(file)
    with tempfile.TemporaryDirectory() as folder:
        if file is not None:
            path = Path(folder) / "test.kcpps"
            path.write_bytes(file if isinstance(file, bytes) else file.encode())
            words = ["--config", str(path), *words]
        return load_settings(parse_command_line(words), environment or {})


def chosen(settings):
    return {key: each.value for key, each in settings.chosen.items() if BY_KEY[key].stored}
