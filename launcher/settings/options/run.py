"""Options that choose what the program does."""

from launcher.settings.kinds import PathText, Switch, Text
from launcher.settings.option import AtSwap, Group, Option, Risk

STARTER = Option(
    key="starter",
    kind=Switch(),
    default=False,
    group=Group.RUN,
    help="Run the small starter model, which is downloaded once.",
    risk=Risk.NETWORK,
    stored=False,
)
CONFIG = Option(
    key="config",
    kind=PathText(),
    default="",
    group=Group.RUN,
    help="Load a .kcpps or .kcppt file. Flags override the values in the file.",
    stored=False,
)
TRUST_CONFIG = Option(
    key="trustconfig",
    kind=Switch(),
    default=False,
    group=Group.RUN,
    help="Allow the config to start programs, open a tunnel and join the Horde. Pannier remembers "
    "this until the config changes.",
    stored=False,
    since_release=2,
)
PROMPT = Option(
    key="prompt",
    kind=Text(),
    default="",
    group=Group.RUN,
    label="Prompt",
    terminal_only=True,
    help="Print one continuation of this text, and exit.",
    aliases=("-p",),
)
TERMINAL_CHAT = Option(
    key="cli",
    kind=Switch(),
    default=False,
    group=Group.RUN,
    label="Terminal chat",
    terminal_only=True,
    help="Chat in the terminal. --prompt becomes the system message.",
)
BENCHMARK: Option[str | None] = Option(
    key="benchmark",
    kind=PathText("CSV", bare="stdout"),
    default=None,
    group=Group.RUN,
    label="Benchmark file",
    terminal_only=True,
    help="Measure speed with a full context, and exit. If you name a CSV file, the result is "
    "appended to it.",
    risk=Risk.WRITES_FILE,
    machine_specific=True,
)
EXPORT_CONFIG = Option(
    key="exportconfig",
    kind=PathText(),
    default="",
    group=Group.RUN,
    help="Save the settings as a .kcpps file, and exit.",
    risk=Risk.WRITES_FILE,
    stored=False,
)
EXPORT_TEMPLATE = Option(
    key="exporttemplate",
    kind=PathText(),
    default="",
    group=Group.RUN,
    help="Save a .kcppt file for sharing, without secrets or this machine's settings, and exit.",
    risk=Risk.WRITES_FILE,
    stored=False,
)
DOWNLOAD_FOLDER = Option(
    key="downloaddir",
    kind=PathText("FOLDER"),
    default="",
    group=Group.RUN,
    label="Download folder",
    is_common=True,
    help="The folder for downloads. By default they go to the Hugging Face cache, or to Pannier's "
    "folder.",
    machine_specific=True,
    at_swap=AtSwap.FIXED,
)
IGNORE_MISSING = Option(
    key="ignoremissing",
    kind=Switch(),
    default=False,
    group=Group.RUN,
    label="Skip missing files",
    help="Start even if a config, LoRA or chat template is not found.",
)
SHOW_WINDOW = Option(
    key="showgui",
    kind=Switch(),
    default=False,
    group=Group.RUN,
    label="Open in the window",
    terminal_only=True,
    help="Open the window with these settings filled in, and wait for Launch.",
)
SKIP_LAUNCHER = Option(
    key="skiplauncher",
    kind=Switch(),
    default=False,
    group=Group.RUN,
    label="Never open the window",
    terminal_only=True,
    help="Never open the window or touch a display, even if the config asks.",
)
TRAY = Option(
    key="tray",
    kind=Switch(),
    default=False,
    group=Group.RUN,
    help="Launch the window's last settings, and show only its tray icon.",
    stored=False,
    since_release=2,
)
ANALYZE = Option(
    key="analyze",
    kind=PathText(),
    default="",
    group=Group.RUN,
    help="Print a model's facts, metadata and tensors, and exit.",
    stored=False,
)
TEST_MEMORY = Option(
    key="testmemory",
    kind=Switch(),
    default=False,
    group=Group.RUN,
    help="The same as pannier devices.",
    stored=False,
)
UNPACK = Option(
    key="unpack",
    kind=PathText("FOLDER"),
    default="",
    group=Group.RUN,
    help="Unpack the single executable into a new or empty folder, and exit.",
    risk=Risk.WRITES_FILE,
    stored=False,
)
VERSION = Option(
    key="version",
    kind=Switch(),
    default=False,
    group=Group.RUN,
    help="Print the version, and exit.",
    stored=False,
)
