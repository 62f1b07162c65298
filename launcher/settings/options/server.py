"""Options for the HTTP server."""

from launcher.settings.kinds import Choice, Integer, ListOf, PathText, Switch, Text
from launcher.settings.option import AtSwap, Fate, Group, OldKey, Option, Risk, Wins
from launcher.settings.structured import FileOrObject

_DEFAULT_PORT = 5001

PORT = Option(
    key="port",
    kind=Integer(0, 65535),
    default=_DEFAULT_PORT,
    group=Group.SERVER,
    label="Port",
    is_common=True,
    help="The port to listen on. 0 chooses any free port.",
    old_keys=(
        OldKey(
            "port_param",
            convert=lambda port: None if port == _DEFAULT_PORT else port,
            wins=Wins.ALWAYS,
            flags=(),
        ),
    ),
    at_swap=AtSwap.FIXED,
)
NO_MODEL = Option(
    key="nomodel",
    kind=Switch(),
    default=False,
    group=Group.SERVER,
    label="Serve without a model",
    help="Start the server without a model. With --routermode, each request loads the model that "
    "it names from the library.",
)
HOST = Option(
    key="host",
    kind=Text("ADDRESS"),
    default="127.0.0.1",
    group=Group.SERVER,
    label="Host",
    is_common=True,
    help="The address to listen on. 0.0.0.0 opens the server to your network.",
    risk=Risk.NETWORK,
    machine_specific=True,
    at_swap=AtSwap.FIXED,
)
PASSWORD: Option[str | None] = Option(
    key="password",
    kind=Text(),
    default=None,
    group=Group.SERVER,
    label="Password",
    is_common=True,
    help="The password that clients must send as their API key. Set it in the environment "
    "variable KCPP_PASSWORD to keep it out of the process list.",
    risk=Risk.SECRET,
    environment="KCPP_PASSWORD",
    at_swap=AtSwap.FIXED,
)
CERTIFICATE: Option[tuple[str, ...] | None] = Option(
    key="ssl",
    kind=ListOf(PathText(), least=2, most=2, split_text=False),
    default=None,
    group=Group.SERVER,
    label="TLS certificate and key",
    help="Serve HTTPS with this PEM certificate and key.",
    machine_specific=True,
    at_swap=AtSwap.FIXED,
)
ALLOWED_HOSTS = Option(
    key="allowhost",
    kind=ListOf(Text("NAME")),
    default=(),
    group=Group.SERVER,
    label="Allowed sites (CORS)",
    help="Allow web pages from this site to call the server (CORS), or accept a reverse proxy's "
    "host name. * allows all.",
    risk=Risk.NETWORK,
    machine_specific=True,
    at_swap=AtSwap.FIXED,
)
SEQUENCES = Option(
    key="parallelrequests",
    kind=Integer(0, 32),
    default=4,
    koboldcpp_default=1,
    group=Group.SERVER,
    label="Parallel requests",
    is_common=True,
    help="How many requests run at once. They share one context.",
    aliases=("--continuous-batching", "--contbatch"),
    at_swap=AtSwap.KEPT,
)
QUEUE = Option(
    key="multiuser",
    kind=Integer(0, bare=10, when_true=1),
    default=10,
    group=Group.SERVER,
    label="Waiting requests",
    form_help="How many requests may wait for their turn. Any more get the error that the server "
    "is busy.",
    when_unset="256",
    help="How many requests may wait in the queue. The default is 256. As in KoboldCpp, 0 allows "
    "none, 1 allows ten, and any other N allows N-1.",
    at_swap=AtSwap.KEPT,
)
RATE_LIMIT = Option(
    key="ratelimit",
    kind=Integer(),
    default=0,
    group=Group.SERVER,
    label="Rate limit (s)",
    when_unset="no limit",
    help="How many seconds each client address must wait between two replies.",
    at_swap=AtSwap.FIXED,
)
MAX_REQUEST = Option(
    key="maxrequestsize",
    kind=Integer(1),
    default=32,
    group=Group.SERVER,
    label="Largest request (MB)",
    help="The largest request body, in MB.",
    at_swap=AtSwap.KEPT,
)
PRELOADED_STORY: Option[object] = Option(
    key="preloadstory",
    kind=FileOrObject(),
    default="",
    group=Group.SERVER,
    label="Preloaded story",
    help="A KoboldAI story or character card, as JSON, that clients open when they start.",
    risk=Risk.NETWORK,
    at_swap=AtSwap.KEPT,
)
STORY_SLOTS = Option(
    key="savedatafile",
    kind=PathText(),
    default="",
    group=Group.SERVER,
    label="Story slots file",
    is_common=True,
    help="Let clients save stories on the server, in this file. Pannier gives its name the ending "
    ".jsondb.",
    risk=Risk.WRITES_FILE,
    machine_specific=True,
)
OPEN_BROWSER = Option(
    key="launch",
    kind=Switch(),
    default=False,
    group=Group.SERVER,
    label="Open the browser",
    is_common=True,
    help="Open the server's address in the browser when ready.",
    risk=Risk.RUNS_PROGRAM,
)
ON_READY = Option(
    key="onready",
    kind=Text("COMMAND"),
    default="",
    group=Group.SERVER,
    label="Command when ready",
    help="Run this shell command when the server is ready. A command from a config runs only with "
    "your consent.",
    risk=Risk.RUNS_PROGRAM,
    machine_specific=True,
    needs_consent="run this command once it is ready: {}",
)
LOG_FILE = Option(
    key="logfile",
    kind=PathText(),
    default="",
    group=Group.SERVER,
    label="Log file",
    help="Append the log of requests, loads and stops to this file too. It is rotated at 32 MiB.",
    risk=Risk.WRITES_FILE,
    machine_specific=True,
    since_release=2,
    at_swap=AtSwap.FIXED,
)
LOG_FORMAT = Option(
    key="logformat",
    kind=Choice(("text", "json")),
    default="text",
    group=Group.SERVER,
    label="Log format",
    named_values={"text": "Text", "json": "JSON, one object a line"},
    form_help="The format of the log file.",
    help="The format of the request log. json writes one object on each line, to the log file or, "
    "if there is none, to stdout.",
    machine_specific=True,
    since_release=2,
    at_swap=AtSwap.FIXED,
)
LOG_PROMPTS = Option(
    key="logprompts",
    kind=Switch(),
    default=False,
    group=Group.SERVER,
    label="Log prompts",
    help="Add the end of each prompt, and its reply, to the log.",
    machine_specific=True,
    since_release=2,
    at_swap=AtSwap.FIXED,
)
QUIET = Option(
    key="quiet",
    kind=Switch(),
    default=False,
    group=Group.SERVER,
    label="Quiet log",
    help="Keep prompts and replies out of the log, even with --logprompts or --debugmode.",
    at_swap=AtSwap.FIXED,
)
DEBUG = Option(
    key="debugmode",
    kind=Integer(-1, bare=1, when_true=1),
    default=0,
    group=Group.SERVER,
    label="Log detail",
    named_values={
        -1: "Nothing about requests",
        0: "A line for each request",
        1: "Also whole prompts, and the engine's log",
    },
    form_help="How much detail the log shows.",
    help="How much detail the log shows. -1 prints nothing about requests. 1 adds polling "
    "requests, whole prompts and the engine's log.",
    machine_specific=True,
    at_swap=AtSwap.FIXED,
)
SINGLE_INSTANCE = Option(
    key="singleinstance",
    kind=Switch(),
    default=False,
    group=Group.SERVER,
    label="Replace an earlier server",
    help="Replace your earlier server on this port, if it was also started with this flag.",
    at_swap=AtSwap.FIXED,
)
MULTIPLAYER = Option(
    key="multiplayer",
    kind=Switch(),
    default=False,
    group=Group.SERVER,
    label="Multiplayer",
    help="Let KoboldAI Lite's users write one story together.",
    at_swap=AtSwap.FIXED,
)
NO_CERTIFY = Option(
    key="nocertify",
    kind=Switch(),
    default=False,
    group=Group.SERVER,
    help="Downloads always check certificates.",
    fate=Fate.ACCEPTED,
)
