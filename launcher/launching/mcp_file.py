"""Claude Desktop's list of MCP servers."""

import json
from pathlib import Path

from launcher.launching.requests import Notify
from launcher.texts import shortened
from runtime.errors import UsageError
from runtime.services.options import McpAddress, McpProgram

_MOST_BYTES = 1 << 20
_MOST_SERVERS = 64
_FORM = 'It must look like {"mcpServers": {"name": {"command": "program", "args": []}}}.'


def read_mcp_file(path: Path, notify: Notify) -> tuple[McpProgram | McpAddress, ...]:
    """A faulty entry is named, and the others are used."""
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise UsageError(f"{path.name} is over {_MOST_BYTES >> 20} MiB.", _FORM)
        file = json.loads(path.read_bytes())
    except (OSError, ValueError, RecursionError) as error:
        hint = "Write each backslash of a path twice." if "escape" in str(error) else _FORM
        raise UsageError(f"{path.name} cannot be read as JSON: {error}.", hint) from None
    entries = file.get("mcpServers") if isinstance(file, dict) else None
    if not isinstance(entries, dict) or not 0 < len(entries) <= _MOST_SERVERS:
        raise UsageError(f"{path.name} must list 1 to {_MOST_SERVERS} mcpServers.", _FORM)
    servers = []
    for name, entry in entries.items():
        try:
            if not (isinstance(entry, dict) and entry.get("disabled") is True):
                servers.append(_server(shortened(name, 60), entry))
        except ValueError as error:
            notify([f"The MCP server {shortened(name, 60)} is left out: {error}."])
    return tuple(servers)


def _server(name: str, entry: object) -> McpProgram | McpAddress:
    match entry:
        case {"type": "sse"}:
            raise ValueError("the old SSE transport is not supported. Give its streamable HTTP url")
        case {"url": str(url)} if url:
            headers = _texts(entry, "headers")
            if not url.lower().startswith(("http://", "https://")):
                raise ValueError("its url must begin with http:// or https://")
            if not all(x.isascii() and x.isprintable() for pair in headers.items() for x in pair):
                raise ValueError("its headers must be plain ASCII")
            return McpAddress(name, url, headers)
        case {"command": str(command), **rest} if command.strip():
            arguments, folder = rest.get("args") or [], rest.get("cwd") or None
            if not isinstance(arguments, list) or not isinstance(folder, str | None):
                raise ValueError("its args must be a list, and its cwd a text")
            words = (command.strip(), *(_text(word, "args") for word in arguments))
            return McpProgram(name, words, _texts(entry, "env"), folder)
    raise ValueError("it needs a command or a url")


def _texts(entry: object, key: str) -> dict[str, str]:
    assert isinstance(entry, dict)
    if not isinstance(values := entry.get(key) or {}, dict):
        raise ValueError(f"its {key} must be an object")
    return {name: _text(value, key) for name, value in values.items()}


def _text(value: object, key: str) -> str:
    """People write a port as a number."""
    if not isinstance(value, str | int | float):
        raise ValueError(f"its {key} may hold only texts")
    return value if isinstance(value, str) else json.dumps(value)
