"""The addresses of the machines that lend their devices."""

import socket
from collections.abc import Collection, Sequence
from functools import cache

from runtime.errors import UsageError

_NO_WORKERS = ("--rpcmode", "disabled")


def worker_endpoints(named: Sequence[str] | None) -> tuple[str, ...]:
    """One for each worker. None asks for no workers."""
    if named is None:
        return ()
    if not named:
        raise UsageError(
            "rpcmode is connect, but no worker is named.",
            "Add --rpctargets HOST:PORT.",
            _NO_WORKERS,
        )
    # Under a second name, a worker would wait for ever for its first client: us.
    by_address: dict[str, str] = {}
    for endpoint in named:
        by_address.setdefault(_resolved(endpoint), endpoint)
    return tuple(by_address.values())


def flags_without_workers(endpoints: Sequence[str], lost: Collection[str]) -> tuple[str, ...]:
    others = [endpoint for endpoint in endpoints if endpoint not in lost]
    return ("--rpctargets", ",".join(others)) if others else _NO_WORKERS


@cache
def _resolved(endpoint: str) -> str:
    host, port = endpoint.split(":")
    try:
        return f"{socket.gethostbyname(host)}:{int(port)}"
    except (OSError, UnicodeError):
        return endpoint
