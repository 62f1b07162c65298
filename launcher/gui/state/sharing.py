"""Opening the server to the local network."""

import ipaddress
import secrets
import socket
from collections.abc import Iterable

import psutil

from launcher.settings.options.server import HOST, PASSWORD
from launcher.settings.values import Settings
from runtime.api.http.listener import is_loopback

# It will be typed on a phone, so it has no capitals and nothing that looks like something else.
_PASSWORD_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"
_VIRTUAL_INTERFACES = ("docker", "br-", "veth", "virbr", "vmnet", "vboxnet", "vmware", "virtualbox")


def new_password() -> str:
    groups = ("".join(secrets.choice(_PASSWORD_LETTERS) for _ in range(4)) for _ in range(4))
    return "-".join(groups)


def is_shared(settings: Settings) -> bool:
    return not is_loopback(settings[HOST])


def shared(settings: Settings, password: str) -> Settings:
    settings = settings.with_value(HOST, "0.0.0.0")
    return settings if settings[PASSWORD] == password else settings.with_value(PASSWORD, password)


def network_addresses() -> list[str]:
    states = psutil.net_if_stats()
    return best_first(
        (name, entry.address)
        for name, entries in psutil.net_if_addrs().items()
        for entry in entries
        if entry.family == socket.AF_INET and (name not in states or states[name].isup)
    )


def best_first(interfaces: Iterable[tuple[str, str]]) -> list[str]:
    """Of (name, address) pairs, the addresses that another device is likeliest to reach."""
    ranked = [
        (
            name.lower().startswith(_VIRTUAL_INTERFACES),
            not ip.is_private,
            not address.startswith("192.168."),
            address,
        )
        for name, address in interfaces
        if not ((ip := ipaddress.ip_address(address)).is_loopback or ip.is_link_local)
    ]
    return [address for *_, address in sorted(ranked)]
