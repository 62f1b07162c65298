"""Options for swapping models while the server runs."""

from launcher.settings.kinds import Integer, ListOf, PathText, Switch, Text
from launcher.settings.option import Group, Option, Risk

ADMIN = Option(
    key="admin",
    kind=Switch(),
    default=False,
    group=Group.ADMIN,
    label="Admin routes",
    is_common=True,
    help="Let clients swap the model. Clients on other machines need --adminpassword.",
    risk=Risk.NETWORK,
    machine_specific=True,
)
PASSWORD: Option[str | None] = Option(
    key="adminpassword",
    kind=Text(),
    default=None,
    group=Group.ADMIN,
    label="Admin password",
    help="The password for the admin routes. It also works on all other routes. You can set it in "
    "the environment variable KCPP_ADMINPASSWORD instead.",
    risk=Risk.SECRET,
    environment="KCPP_ADMINPASSWORD",
)
FOLDER = Option(
    key="admindir",
    kind=PathText("FOLDER"),
    default="",
    group=Group.ADMIN,
    label="Folder to swap from",
    is_common=True,
    when_unset="the config's or model's",
    help="The folder of configs and models that clients can swap to. Its direct subfolders count "
    "too.",
    machine_specific=True,
)
BASE_CONFIG = Option(
    key="baseconfig",
    kind=PathText(),
    default="",
    group=Group.ADMIN,
    label="Base config",
    help="A config that supplies the settings which a swapped-in config or model does not set.",
    machine_specific=True,
)
ROUTER = Option(
    key="routermode",
    kind=Switch(),
    default=False,
    group=Group.ADMIN,
    label="Router mode",
    is_common=True,
    help="Swap models on request: load the model that each request names, from --admindir or the "
    "library. This also turns --admin on.",
    risk=Risk.NETWORK,
    machine_specific=True,
)
AUTOSWAP = Option(
    key="autoswapmode",
    kind=Switch(),
    default=False,
    group=Group.ADMIN,
    label="Autoswap mode",
    help="The same as --routermode.",
    risk=Risk.NETWORK,
    machine_specific=True,
)
ALIASES = Option(
    key="alias",
    kind=ListOf(Text("NAME")),
    default=(),
    group=Group.SERVER,
    label="Model aliases",
    help="Other names by which clients may ask for the model. Write NAME=MODEL to give an alias "
    "to a different model.",
    since_release=2,
)
STRICT_NAMES = Option(
    key="strictmodels",
    kind=Switch(),
    default=False,
    group=Group.ADMIN,
    label="Refuse unknown model names",
    help="Answer a request for an unknown model with a 404 error, instead of using the loaded "
    "model.",
    since_release=2,
)
MAX_LOADED = Option(
    key="maxloaded",
    kind=Integer(minimum=0),
    default=0,
    group=Group.ADMIN,
    label="Most models loaded",
    when_unset="as many as fit",
    help="In router mode, keep no more than this many models loaded. 0 means as many as fit.",
    since_release=2,
)
UNLOAD_AFTER = Option(
    key="adminunloadtimeout",
    kind=Integer(),
    default=0,
    group=Group.ADMIN,
    label="Unload when idle (s)",
    is_common=True,
    when_unset="never",
    help="Free a model's memory after this many idle seconds. The next request loads it again.",
)
SWAP_PATIENCE = Option(
    key="reqtimeout",
    kind=Integer(),
    default=600,
    group=Group.ADMIN,
    label="Wait before a swap (s)",
    help="How many seconds a model swap waits for running replies to finish, and router mode "
    "waits for room to load a model. 0 means no limit.",
)
