"""A server as its clients see it. It holds no secret, so none can be printed."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import urlsplit

from launcher.settings.command_line import CONFIG_SUFFIXES
from launcher.settings.near_misses import nearest
from runtime.errors import UsageError
from runtime.roles import Role
from runtime.serving.config import normal_name

_LISTED_MODELS = 20
_BASE_URL = re.compile(r"https?://([\w.-]+|\[[0-9a-fA-F:.]+\])(:\d{1,5})?(/[\w.~%/-]*)?")


@dataclass(frozen=True)
class Model:
    # What a request's model field takes.
    name: str
    role: str
    context_tokens: int
    # Until such a model has loaded, `context_tokens` is the most that it may get.
    context_is_automatic: bool = False
    has_vision: bool = False
    aliases: tuple[str, ...] = ()
    # SillyTavern's name for its chat format, if that is known.
    instruct_template: str = ""


@dataclass(frozen=True)
class Endpoint:
    url: str
    # Where it listens.
    host: str
    protected: bool
    # The first of each role is the one that a client is given.
    models: tuple[Model, ...]
    # The paths of the chain and its key.
    certificate: tuple[str, ...] = ()
    max_reply_tokens: int | None = None
    router: bool = False
    is_running: bool = True

    @staticmethod
    def from_json(fields: Mapping[str, Any]) -> "Endpoint":
        models = tuple(Model(**x | {"aliases": tuple(x["aliases"])}) for x in fields["models"])
        return Endpoint(**{**fields, "models": models, "certificate": (*fields["certificate"],)})

    @property
    def hostname(self) -> str:
        return urlsplit(self.url).hostname or ""

    def url_at(self, hostname: str) -> str:
        parts = urlsplit(self.url)
        return f"{parts.scheme}://{hostname}{f':{parts.port}' if parts.port else ''}{parts.path}"

    def model(self, role: Role) -> Model | None:
        return next((each for each in self.models if each.role == role.name), None)

    def preferring(self, asked_for: str) -> "Endpoint":
        """An alias stays as it was typed, since it may outlast a swap."""
        wanted = normal_name(asked_for)
        # As the server reads a name that has no ending.
        configs_first = sorted(self.models, key=lambda x: not x.name.endswith(CONFIG_SUFFIXES))
        found = (
            *(x for x in self.models if x.name == asked_for),
            *(x for x in configs_first if wanted in _short_names(x.name)),
            *(
                replace(x, name=alias)
                for x in self.models
                for alias in x.aliases
                if normal_name(alias) == wanted
            ),
        )
        if found:
            return replace(self, models=(found[0], *(x for x in self.models if x != found[0])))
        names = [each.name for each in self.models]
        meant = nearest(asked_for, {name: name for name in names}, cutoff=0.7)
        remedy = f"Did you mean {meant}?" if meant else "Name one of these."
        more = [f"And {len(names) - _LISTED_MODELS} more."] if names[_LISTED_MODELS:] else []
        raise UsageError(
            f"The server offers no model {asked_for}.",
            remedy if names else "It offers none. Start it with a model.",
            details=[*names[:_LISTED_MODELS], *more],
        )

    def reached_at(self, url: str) -> "Endpoint":
        """For a client on another device, or beyond a proxy."""
        url = url.strip().rstrip("/").removesuffix("/v1")
        if not (match := _BASE_URL.fullmatch(url)) or not _parses(url):
            # It is not quoted, since it may hold a login.
            raise UsageError(
                "That address is not the URL of a server.",
                "Write it as http://192.168.1.20:5001 or https://llm.example.org, with no login.",
            )
        # At another port, it is a proxy that shows a certificate.
        is_direct = url == self.url_at(match[1])
        return replace(self, url=url, certificate=self.certificate if is_direct else ())


def _short_names(name: str) -> tuple[str, ...]:
    file = PurePosixPath(normal_name(name))
    has_ending = file.suffix in (".gguf", *CONFIG_SUFFIXES)
    return str(file), file.name, file.stem if has_ending else file.name


def _parses(url: str) -> bool:
    try:
        return urlsplit(url).port != 0
    except ValueError:
        return False
