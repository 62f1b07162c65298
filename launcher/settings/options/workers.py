"""Options for llama.cpp's RPC backend, which lends one machine's devices to another."""

from launcher.settings.kinds import Choice, Integer, Text
from launcher.settings.option import Group, Option, Risk
from launcher.settings.structured import Endpoints

RPC_MODE = Option(
    key="rpcmode",
    kind=Choice(("disabled", "connect", "host")),
    default="disabled",
    group=Group.WORKERS,
    label="Worker mode",
    is_common=True,
    named_values={
        "disabled": "Use only this machine",
        "connect": "Use the workers below",
        "host": "Lend this machine (in a terminal)",
    },
    form_help="Workers are other machines that lend their GPUs.",
    help="Use the GPUs of several machines over RPC. connect uses the workers that --rpctargets "
    "names. host makes this machine a worker, as pannier worker does.",
    risk=Risk.NETWORK,
    machine_specific=True,
)
TARGETS = Option(
    key="rpctargets",
    kind=Endpoints("HOST:PORT"),
    default="",
    group=Group.WORKERS,
    label="Workers",
    is_common=True,
    help="The RPC workers whose GPUs the model may use, separated by commas. This flag also sets "
    "the worker mode to connect.",
    risk=Risk.NETWORK,
    machine_specific=True,
)
WORKER_HOST = Option(
    key="rpchost",
    kind=Text("ADDRESS"),
    default="127.0.0.1",
    group=Group.WORKERS,
    label="Worker address",
    terminal_only=True,
    help="The IPv4 address that a worker listens on. Anyone who can connect to it can take over "
    "this machine.",
    risk=Risk.NETWORK,
    machine_specific=True,
)
WORKER_PORT = Option(
    key="rpcport",
    kind=Integer(0, 65535),
    default=5551,
    group=Group.WORKERS,
    label="Worker port",
    terminal_only=True,
    help="The port that a worker listens on. 0 chooses any free port.",
    machine_specific=True,
)
WORKER_DEVICES = Option(
    key="rpcdevice",
    kind=Text("NAMES"),
    default="",
    group=Group.WORKERS,
    label="Devices to lend",
    terminal_only=True,
    when_unset="automatic",
    help="The devices that a worker lends, such as CUDA0 or CPU. By default it lends its GPUs, or "
    "its CPU if it has none.",
    machine_specific=True,
)
