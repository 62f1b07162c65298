"""From settings to the services beside the server. One that cannot run gets a notice."""

from functools import partial
from urllib.parse import urlsplit

from launcher.launching.mcp_file import read_mcp_file
from launcher.launching.requests import Notify
from launcher.network import new_password
from launcher.settings.option import Option
from launcher.settings.options import outside, server
from launcher.settings.paths import MissingFile, find_setting
from launcher.settings.values import Settings
from runtime.errors import UsageError
from runtime.services.options import (
    HordeOptions,
    McpAddress,
    McpProgram,
    SharingOptions,
    TunnelOptions,
)


def sharing_options(settings: Settings, notify: Notify) -> SharingOptions:
    return SharingOptions(
        tunnel=_tunnel(settings, notify) if settings[outside.TUNNEL] else None,
        horde=_horde(settings, notify),
        mcp_servers=_mcp_servers(settings, notify),
        multiplayer=settings[server.MULTIPLAYER],
        search_url=_search_url(settings, notify),
    )


def _tunnel(settings: Settings, notify: Notify) -> TunnelOptions:
    from launcher.downloads.cloudflared import find_cloudflared

    own = settings[server.PASSWORD]
    # It travels in a link, and faces the whole internet.
    password = own or new_password(groups=6)
    return TunnelOptions(partial(find_cloudflared, notify), password, is_password_made=not own)


def _horde(settings: Settings, notify: Notify) -> HordeOptions:
    key, worker = settings[outside.HORDE_KEY].strip(), settings[outside.HORDE_WORKER].strip()
    if key and not worker:
        notify(["The AI Horde is not joined: it needs a --hordeworkername beside the key."])
    url = _web_address(settings, outside.HORDE_URL, notify) if key else ""
    name = settings[outside.HORDE_MODEL].strip().removeprefix("koboldcpp/")
    return HordeOptions(
        url=url,
        key=key if url else "",
        worker_name=worker,
        model_name=name and f"koboldcpp/{name}",
        reply_tokens=max(settings[outside.HORDE_REPLY], 0),
        context_tokens=max(settings[outside.HORDE_CONTEXT], 0),
    )


def _mcp_servers(settings: Settings, notify: Notify) -> tuple[McpProgram | McpAddress, ...]:
    if not (typed := settings[outside.MCP_FILE]):
        return ()
    find = partial(find_setting, settings.search_path)
    try:
        try:
            path = find(typed, outside.MCP_FILE.key)
        except MissingFile:
            if typed.lower().endswith(".json"):
                raise
            # As KoboldCpp takes it.
            path = find(f"{typed}.json", outside.MCP_FILE.key)
        return read_mcp_file(path, notify)
    except UsageError as error:
        notify([f"No MCP server is started. {error}"])
        return ()


def _search_url(settings: Settings, notify: Notify) -> str:
    if not settings[outside.WEB_SEARCH]:
        if settings[outside.SEARCH_URL]:
            notify(["Web search is off: --searchurl needs --websearch beside it."])
        return ""
    if not settings[outside.SEARCH_URL]:
        notify(["Web search is off: it needs the address of a SearXNG server, as --searchurl."])
        return ""
    return _web_address(settings, outside.SEARCH_URL, notify)


def _web_address(settings: Settings, option: Option[str], notify: Notify) -> str:
    typed = settings[option].strip()
    try:
        parts = urlsplit(typed)
        if parts.scheme in ("http", "https") and parts.hostname and parts.port != 0:
            return typed
    except ValueError:
        pass
    notify(
        [
            f"--{option.key} is ignored, and its service is off: it must begin with http:// or "
            "https://."
        ]
    )
    return ""
