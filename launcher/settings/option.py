"""What it takes to declare an option."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum, Flag, auto
from typing import Any, Generic, TypeVar

from launcher.settings.kinds import Kind

T_co = TypeVar("T_co", covariant=True)


class Group(Enum):
    MODEL = "Model and context"
    CHAT = "Replies and chat"
    COMPANIONS = "Vision and embeddings"
    SPEECH = "Speech"
    HARDWARE = "Hardware"
    SERVER = "Server"
    WORKERS = "Other machines"
    RUN = "Ways to run"
    ADMIN = "Admin and model swap"
    MEDIA = "Music and image generation"
    OUTSIDE = "Outside services"
    RETIRED = "Retired by KoboldCpp"


class Risk(Flag):
    NONE = 0
    RUNS_PROGRAM = auto()
    NETWORK = auto()
    WRITES_FILE = auto()
    SECRET = auto()


class Fate(Enum):
    EFFECTIVE = "takes effect"
    ACCEPTED = "accepted"
    LEFT_OUT = "left out"


class AtSwap(Enum):
    """What becomes of an option when a running server swaps in another config."""

    # The new config alone says.
    REPLACED = auto()
    # It suits the server or its machine, so it stays unless the new config sets it.
    KEPT = auto()
    # Who may reach the server, what it logs and where it sends prompts are for its owner to say.
    FIXED = auto()


class Wins(Enum):
    """When an old key beats the current one."""

    IF_ABSENT = auto()
    IF_UNSET = auto()
    ALWAYS = auto()


@dataclass(frozen=True)
class OldKey:
    """An earlier or second home of an option's value. It is a flag as well, unless `flags` says."""

    key: str
    # None: the option's own.
    kind: Kind[Any] | None = None
    # To the option's raw value, or to None where the old value says nothing about it.
    convert: Callable[[Any], object] | None = None
    wins: Wins = Wins.IF_ABSENT
    flags: tuple[str, ...] | None = None


class _SameAsDefault:
    pass


@dataclass(frozen=True, eq=False)
class Option(Generic[T_co]):
    key: str
    kind: Kind[T_co]
    default: T_co
    group: Group
    help: str
    aliases: tuple[str, ...] = ()
    old_keys: tuple[OldKey, ...] = ()
    fate: Fate = Fate.EFFECTIVE
    # For a left-out option that switches something on: its name in the notice.
    feature: str = ""
    risk: Risk = Risk.NONE
    # If set, a config cannot use it until its user agrees to this. {} stands for the value.
    needs_consent: str = ""
    at_swap: AtSwap = AtSwap.REPLACED
    # What KoboldCpp writes when nobody chose, where that is not our default.
    koboldcpp_default: object = _SameAsDefault
    environment: str = ""
    # Reset in a template.
    machine_specific: bool = False
    # False for what only a command line can ask for. A file's value is then ignored.
    stored: bool = True
    # Whether --KEY is a flag.
    key_is_flag: bool = True
    # Its name in the window. Every stored option that takes effect has one.
    label: str = ""
    # For a switch such as --noshift: the label names what it turns off.
    is_inverted: bool = False
    # What the window says in place of `help`, where that explains numbers which it does not show.
    form_help: str = ""
    # The window offers these values, under these names.
    named_values: Mapping[object, str] = field(default_factory=dict)
    # The window shows the others only under Advanced.
    is_common: bool = False
    # What an empty field in the window means, where the default would not say it.
    when_unset: str = ""
    # It acts only on the command line: the window always serves.
    terminal_only: bool = False
    # The release that added it, counted from 1. An abbreviation stays with the older flag.
    since_release: int = 1

    @property
    def flags(self) -> tuple[str, ...]:
        return (f"--{self.key}", *self.aliases) if self.key_is_flag else self.aliases

    @property
    def is_fixed_at_swap(self) -> bool:
        by_group = self.group in (Group.ADMIN, Group.WORKERS, Group.OUTSIDE)
        return self.at_swap is AtSwap.FIXED or by_group or bool(self.needs_consent)

    @property
    def unchosen_value(self) -> object:
        return self.default if self.koboldcpp_default is _SameAsDefault else self.koboldcpp_default


def flags_of(old_key: OldKey) -> tuple[str, ...]:
    return (f"--{old_key.key}",) if old_key.flags is None else old_key.flags
