"""Ends servers, and waits for that."""

from collections.abc import Callable, Sequence

from launcher.desktop.service_manager import manager
from launcher.running import view
from launcher.running.servers import NoAnswer, RunningServer, wait_for_each

# Engines write their conversations to disk, and a driver may be slow to let go.
STOPPING_S = 30
STOPPING_BEFORE_A_KILL_S = 8


def stop_servers(
    servers: Sequence[RunningServer],
    force: bool,
    on_end: Callable[[RunningServer, bool], None] = lambda *_: None,
) -> None:
    """`on_end` is also told whether it had to be killed."""
    for server in servers:
        server.ask_to_stop()
    patience_s = STOPPING_BEFORE_A_KILL_S if force else STOPPING_S
    slow = left = wait_for_each(servers, RunningServer.has_ended, patience_s)
    if force:
        for server in slow:
            if service := server.record["service"]:
                manager.forgo_restart(service)
            server.kill()
        left = wait_for_each(slow, RunningServer.has_ended, STOPPING_S)
    for server in servers:
        if server not in left:
            on_end(server, server in slow)
    titles = " and ".join(view.title(server.record) for server in left)
    if left and force:
        remedy = (
            "If it runs in a container, end it there. If a driver holds it, restart the machine."
        )
        raise NoAnswer(f"Could not kill {titles}.", remedy)
    if left:
        raise NoAnswer(
            f"Still running after {patience_s} seconds: {titles}.",
            "It will stop if it starts to respond again. To kill it, add --force.",
        )
