"""Options for services that reach beyond this machine."""

from collections.abc import Callable
from typing import Any

from launcher.settings.kinds import Integer, ListOf, PathText, Switch, Text
from launcher.settings.option import Group, OldKey, Option, Risk, Wins


def packed(key: str, index: int, convert: Callable[[str], object] = str, least: int = 0) -> Any:
    """One item of an old list of strings, which counts only if its first item is set."""

    def pick(items: tuple[str, ...]) -> object:
        return convert(items[index]) if items[0] and len(items) > max(index, least - 1) else None

    return (OldKey(key, ListOf(Text(), split_text=False), pick, Wins.ALWAYS),)


TUNNEL = Option(
    key="remotetunnel",
    kind=Switch(),
    default=False,
    group=Group.OUTSIDE,
    label="Public tunnel",
    is_common=True,
    help="Share the server on the internet through a Cloudflare tunnel. If you have set no "
    "password, Pannier makes one for the tunnel.",
    risk=Risk.RUNS_PROGRAM | Risk.NETWORK,
    needs_consent="open the server to the internet through a tunnel",
    machine_specific=True,
)
HORDE_KEY = Option(
    key="hordekey",
    kind=Text(),
    default="",
    group=Group.OUTSIDE,
    label="Horde key",
    is_common=True,
    help="Your AI Horde API key. If you also set a worker name, Pannier runs other people's jobs "
    "while the server is idle.",
    risk=Risk.NETWORK | Risk.SECRET,
    needs_consent="run strangers' jobs for the AI Horde",
    old_keys=packed("hordeconfig", 3, least=5),
)
HORDE_WORKER = Option(
    key="hordeworkername",
    kind=Text(),
    default="",
    group=Group.OUTSIDE,
    label="Horde worker name",
    is_common=True,
    help="A name that no other worker on the Horde has.",
    old_keys=packed("hordeconfig", 4),
    machine_specific=True,
)
HORDE_MODEL = Option(
    key="hordemodelname",
    kind=Text(),
    default="",
    group=Group.OUTSIDE,
    label="Horde model name",
    when_unset="the file's",
    help="The model's name on the Horde. The Horde uses this name to work out your kudos.",
    old_keys=packed("hordeconfig", 0),
)
HORDE_REPLY = Option(
    key="hordegenlen",
    kind=Integer(),
    default=0,
    group=Group.OUTSIDE,
    label="Horde reply length",
    when_unset="512",
    help="The longest reply to offer, in tokens. Less is offered if it would take too long.",
    old_keys=packed("hordeconfig", 1),
)
HORDE_CONTEXT = Option(
    key="hordemaxctx",
    kind=Integer(),
    default=0,
    group=Group.OUTSIDE,
    label="Horde context",
    when_unset="the whole context",
    help="The longest context to offer, in tokens. Less is offered if it would take too long.",
    old_keys=packed("hordeconfig", 2),
)
HORDE_URL = Option(
    key="hordeurl",
    kind=Text("URL"),
    default="https://aihorde.net",
    group=Group.OUTSIDE,
    label="Horde address",
    help="The URL of the AI Horde server to work for.",
    risk=Risk.NETWORK,
    needs_consent="send your Horde key to {}",
    since_release=2,
)
MCP_FILE = Option(
    key="mcpfile",
    kind=PathText(),
    default="",
    group=Group.OUTSIDE,
    label="MCP file",
    is_common=True,
    help="Start the MCP servers of this file, in Claude Desktop's format, and serve their tools.",
    risk=Risk.RUNS_PROGRAM | Risk.NETWORK,
    needs_consent="start the programs that {} lists",
    machine_specific=True,
)
WEB_SEARCH = Option(
    key="websearch",
    kind=Switch(),
    default=False,
    group=Group.OUTSIDE,
    label="Web search",
    help="Let clients search the web, through a SearXNG server.",
    risk=Risk.NETWORK,
)
SEARCH_URL = Option(
    key="searchurl",
    kind=Text("URL"),
    default="",
    group=Group.OUTSIDE,
    label="SearXNG address",
    help="The SearXNG server for web search. It must allow the format json.",
    risk=Risk.NETWORK,
    needs_consent="send web searches to {}",
    machine_specific=True,
    since_release=2,
)
