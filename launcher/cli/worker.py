"""`pannier worker`: lends this machine's devices to a Pannier on another."""

import socket
import sys
import time
from collections.abc import Sequence
from typing import Any

import psutil

from launcher.cli import files
from launcher.cli.console.terminal import show_notices
from launcher.cli.engine import until_stopped
from launcher.launching.options import load_options
from launcher.planning.backends import choose_gpus
from launcher.probing.short_lived_engine import short_lived_engine
from launcher.probing.survey import survey
from launcher.settings.command_line import parse_command_line
from launcher.settings.notices import WARNING
from launcher.settings.options import server, workers
from launcher.settings.values import Settings
from runtime.api.http.listener import is_loopback, listen
from runtime.errors import UsageError
from runtime.host.link import EngineLink
from runtime.protocol import CPU, ServeDevices

_NO_PROTECTION = "RPC has no authentication and no encryption"


def run(arguments: Sequence[str]) -> int:
    if arguments and arguments[0].isdecimal():
        arguments = ["--rpcport", *arguments]
    flags = parse_command_line(arguments)
    # On this command, the plain flags can mean only the worker.
    for plain, own in ((server.HOST, workers.WORKER_HOST), (server.PORT, workers.WORKER_PORT)):
        if plain.key in flags:
            flags[own.key] = flags.pop(plain.key)
    lend_devices(files.settings_for(flags))
    return 0


def lend_devices(settings: Settings) -> None:
    settings = settings.without(workers.RPC_MODE)
    host, port = _free_address(settings)
    options = load_options(settings)
    with until_stopped(), short_lived_engine(options.engine) as engine:
        found = survey(engine, options.engine)
        notices = list(found.problems)
        choice = choose_gpus(options.devices, options.placement, found.machine.gpus, notices)
        chosen = [gpu.name for gpu in choice.gpus]
        devices = (
            _asked_devices(settings, [gpu.name for gpu in found.machine.gpus]) or chosen or [CPU]
        )
        show_notices([*notices, _warning(host)])
        threads = options.compute.threads_or(found.machine.cpu.cores)
        engine.child.send(ServeDevices(f"{host}:{port}", tuple(devices), threads))
        if _starts_listening(engine, (host, port)):
            print(
                f"Ready at {host}:{port}  Lending {', '.join(devices)}. Use it with --rpctargets.",
                flush=True,
            )
        for _ in engine.messages():
            pass


def _free_address(settings: Settings) -> tuple[str, int]:
    """The engine says only that it failed, so we try the port first."""
    with listen(
        settings[workers.WORKER_HOST], settings[workers.WORKER_PORT], flag_prefix="rpc"
    ) as trial:
        if trial.family != socket.AF_INET:
            raise UsageError("A worker cannot listen on IPv6.", "Give --rpchost an IPv4 address.")
        host, port = trial.getsockname()
        return host, port


def _asked_devices(settings: Settings, gpus: Sequence[str]) -> list[str]:
    names = {name.lower(): name for name in (*gpus, CPU)}
    asked = settings[workers.WORKER_DEVICES].replace(",", " ").split()
    if unknown := [name for name in asked if name.lower() not in names]:
        raise UsageError(
            f"There is no device {unknown[0]}.",
            f"Give --rpcdevice any of {', '.join(names.values())}.",
        )
    return [names[name.lower()] for name in asked]


def _warning(host: str) -> str:
    if is_loopback(host):
        return f"{_NO_PROTECTION}, so only this machine may connect. Others need an SSH tunnel."
    return (
        f"{WARNING}{_NO_PROTECTION}: anyone who can reach {host} can read what is computed here, "
        "and take over this machine. Use it only on a network that you trust."
    )


def _sockets(engine: EngineLink) -> list[Any]:
    if sys.platform == "win32":
        # There, anyone may read the whole table, and our child may only have started the engine.
        return psutil.net_connections("tcp4")
    top = psutil.Process(engine.child.pid)
    return [x for process in (top, *top.children()) for x in process.net_connections("tcp4")]


def _starts_listening(engine: EngineLink, address: tuple[str, int]) -> bool:
    """Watched from outside: a connection of ours would take the worker's one place."""
    while engine.child.alive:
        try:
            if any((x.status, x.laddr) == (psutil.CONN_LISTEN, address) for x in _sockets(engine)):
                return True
        except psutil.Error:
            return False
        time.sleep(0.02)
    return False
