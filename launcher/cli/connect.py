"""`pannier connect`: what to paste into a client."""

import json
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict

from launcher.cli.console.terminal import say, show_notices
from launcher.cli.files import settings_for
from launcher.cli.own_flags import positionals, split_own_flags
from launcher.connecting.client import Client
from launcher.connecting.clients import CLIENTS, client_named
from launcher.connecting.endpoint import Endpoint
from launcher.connecting.guide import Guide, make_guide
from launcher.connecting.quoting import Shell
from launcher.network import network_urls
from launcher.running import view
from launcher.running.choosing import on_port
from launcher.running.endpoints import endpoint_of
from launcher.running.servers import RunningServer, asked, running_servers
from launcher.settings.command_line import parse_command_line
from launcher.texts import printable, table
from runtime.api.http.listener import is_loopback
from runtime.errors import PannierError, UsageError
from runtime.roles import ROLES, TEXT

_TEXT_COLUMNS = 100
_NAMED_MODELS = 5


def run(arguments: Sequence[str]) -> int:
    own, rest = split_own_flags(arguments, ["--json"], ["--model", "--url", "--shell"])
    if not rest:
        _list_clients(as_json="--json" in own)
        return 0
    client = client_named(positionals(rest[:1], "connect")[0])
    shell = _shell(own.get("--shell"))
    endpoint = _endpoint(client, rest[1:])
    notes = [*_hints(endpoint, own)]
    if "--model" in own:
        endpoint = endpoint.preferring(own["--model"])
    if "--url" in own:
        endpoint = endpoint.reached_at(own["--url"])
    guide = make_guide(client, endpoint, shell)
    notes = [*guide.notes, *notes]
    if "--json" in own:
        print(json.dumps(_as_json(client, endpoint, shell, guide) | {"notices": notes}, indent=2))
        return 0
    print(*_lines(client, endpoint, shell, guide), sep="\n", flush=True)
    if notes or guide.warnings:
        say("")
    show_notices(notes)
    for warning in guide.warnings:
        say(f"Warning: {warning}")
    return 0


def _list_clients(as_json: bool) -> None:
    if as_json:
        print(json.dumps({"clients": [*map(_client_as_json, CLIENTS)]}, indent=2))
        return
    rows = [
        (x.name, x.title, str(x.first_request.advised_context_tokens) if x.first_request else "")
        for x in CLIENTS
    ]
    print(*table([("Client", "Is", "Recommended context"), *rows]), sep="\n")
    print("\nTo see what to paste into one: pannier connect CLIENT")


def _shell(typed: str | None) -> Shell:
    if typed is None:
        return Shell.usual()
    try:
        return Shell({"zsh": "bash", "pwsh": "powershell"}.get(typed.lower(), typed.lower()))
    except ValueError:
        raise UsageError(
            f"--shell cannot be {typed}.", f"Choose from: {', '.join(Shell)}."
        ) from None


def _endpoint(client: Client, words: Sequence[str]) -> Endpoint:
    if len(words) == 1 and words[0].isdecimal():
        words = ["--port", *words]
    if (flags := parse_command_line(words)).keys() <= {"port"}:
        return endpoint_of(_server(client, flags.get("port")))
    # It brings in the planner, which a look at a running server does not need.
    from launcher.launching.endpoints import planned_endpoint

    return planned_endpoint(settings_for(flags))


def _server(client: Client, port: object) -> RunningServer:
    servers, command = running_servers(), f"pannier connect {client.name}"
    if isinstance(port, int):
        servers = on_port(servers, port)
    if not servers:
        raise PannierError(
            "No server is running.", f"Start one, or name its config or model: {command} FILE"
        )
    if len({each.record["port"] for each in servers}) > 1:
        raise UsageError(
            f"{len(servers)} servers are running.",
            f"Name one by its port, as in {command} {servers[0].record['port']}.",
            details=[view.summary(each.record) for each in asked(servers)],
        )
    return servers[0]


def _hints(endpoint: Endpoint, own: dict[str, str]) -> Iterator[str]:
    if not endpoint.is_running:
        yield "This is for a server that is started with those settings."
    others = [each.name for each in endpoint.models if each.role == TEXT.name][1:]
    if others and "--model" not in own:
        more = f" and {len(others) - _NAMED_MODELS} more" if others[_NAMED_MODELS:] else ""
        yield f"It also offers {', '.join(others[:_NAMED_MODELS])}{more}. Choose with --model NAME."
    if "--url" not in own:
        if urls := network_urls(endpoint.url, endpoint.host):
            yield f"For a client on another device, add --url {urls[0]}"
    elif is_loopback(endpoint.host):
        given = endpoint.reached_at(own["--url"])
        if not is_loopback(given.hostname):
            yield (
                "The server answers only this machine. Unless that address is a proxy's, start "
                "it with --host 0.0.0.0 and a password."
            )


def _lines(client: Client, endpoint: Endpoint, shell: Shell, guide: Guide) -> Iterator[str]:
    yield printable(f"{client.title}, for the server at {endpoint.url}")
    for number, step in enumerate(guide.steps, 1):
        yield ""
        yield from textwrap.wrap(
            f"{number}. {step.text}", _TEXT_COLUMNS, subsequent_indent="   ", break_on_hyphens=False
        )
        if step.snippet:
            # Not indented: Python and YAML would mind.
            yield from ("", step.snippet)
    if shell is not Shell.BASH and any(step.language == shell for step in guide.steps):
        other = Shell.CMD if shell is Shell.POWERSHELL else Shell.POWERSHELL
        yield f"\nThe commands are for {shell}. For {other}, add --shell {other}."


def _client_as_json(client: Client) -> dict[str, object]:
    request = client.first_request
    return {
        "client": client.name,
        "title": client.title,
        "prompt_tokens": request and request.tokens,
        "advised_contextsize": request and request.advised_context_tokens,
    }


def _as_json(client: Client, endpoint: Endpoint, shell: Shell, guide: Guide) -> dict[str, object]:
    model = endpoint.model(TEXT)
    return _client_as_json(client) | {
        "url": endpoint.url,
        "running": endpoint.is_running,
        "protected": endpoint.protected,
        "models": {role.name: (x := endpoint.model(role)) and x.name for role in ROLES},
        "contextsize": model and model.context_tokens,
        "context_is_automatic": model and model.context_is_automatic,
        "shell": shell,
        "steps": [asdict(step) | {"fields": dict(step.fields)} for step in guide.steps],
        "warnings": guide.warnings,
    }
