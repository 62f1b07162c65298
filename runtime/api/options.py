"""How the server behaves. Light to import: the launcher builds it before the engine runs."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from runtime.chat.formatter import ChatOptions


@dataclass(frozen=True)
class Certificate:
    chain: Path
    key: Path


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
