"""How the server behaves. Light to import: the launcher builds it before the engine runs."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Protocol

from runtime.chat.formatter import ChatOptions
from runtime.errors import PannierError
from runtime.host.engine_host import EngineHost

INITIAL_MODEL = "initial_model"


@dataclass(frozen=True)
class Certificate:
    chain: Path
    key: Path


@dataclass(frozen=True)
class AdminOptions:
    enabled: bool = False
    password: str = ""
    # A request's model field picks the model.
    router: bool = False
    # For both, zero is never.
    unload_after_s: int = 0
    swap_patience_s: int = 0


@dataclass(frozen=True)
class ServerOptions:
    model_name: str
    host: str
    port: int
    max_request_bytes: int
    # Beyond those that the engine runs at once.
    max_waiting_requests: int
    password: str = ""
    certificate: Certificate | None = None
    allowed_hosts: tuple[str, ...] = ()
    # None leaves it to each dialect.
    default_reply_tokens: int | None = None
    max_reply_tokens: int | None = None
    request_defaults: Mapping[str, object] = field(default_factory=dict)
    request_overrides: Mapping[str, object] = field(default_factory=dict)
    chat: ChatOptions = field(default_factory=ChatOptions)
    # Between two replies to one address.
    least_gap_s: int = 0
    guidance: bool = False
    quiet: bool = False
    preloaded_story: Mapping[str, object] = field(default_factory=dict)
    story_slots_path: Path | None = None
    # Size, architecture and the like. Slow, and seldom asked for.
    model_facts: Callable[[], Mapping[str, object]] = dict
    admin: AdminOptions = AdminOptions()


@dataclass(frozen=True, eq=False)
class Lineup:
    """A model, with all that its config sets."""

    # The config or model that it was chosen by.
    source: Path
    model_path: Path
    options: ServerOptions
    start: Callable[[], EngineHost]


class Shelf(Protocol):
    """The launcher's part in swapping. The first three touch the disk, and raise PannierError."""

    def names(self) -> list[str]: ...
    def open(self, name: str, base_name: str = "") -> Lineup: ...
    def routed(self, asked_for: str, current: Lineup) -> Lineup | None:
        """None if a request for this name is for the current one."""

    def running(self, lineup: Lineup, host: EngineHost) -> None: ...
    def failed(self, lineup: Lineup, error: PannierError) -> None: ...
    def unloaded(self, lineup: Lineup, for_good: bool) -> None: ...


def model_name(path: Path) -> str:
    return f"koboldcpp/{re.sub(r'[^A-Za-z0-9._-]', '', path.stem)}"
