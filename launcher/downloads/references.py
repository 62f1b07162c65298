"""The ways in which people name a model that is elsewhere."""

import os
import re
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote, unquote, urlsplit, urlunsplit

from launcher.settings.paths import is_reference, is_url, names_repository, without_credentials
from runtime.errors import UsageError

_HUB_HOSTS = ("huggingface.co", "www.huggingface.co", "hf.co")
_OTHER_REPOSITORIES = ("datasets", "spaces")
_BARE_FILE = re.compile(r"(\w[\w.-]*/\w[\w.-]*)/(.+\.gguf)", re.ASCII)
_HUB_PATH = re.compile(
    r"/(?P<repository>[\w.-]+/[\w.-]+)(?::(?P<label>[^/]+))?"
    r"(?:/(?P<view>blob|resolve|raw|tree)/(?P<revision>refs/\w+/[^/]+|[^/]+)(?:/(?P<file>.*))?)?",
    re.ASCII,
)


@dataclass(frozen=True)
class Repository:
    name: str
    revision: str = "main"
    # At most one of these narrows it down.
    label: str = ""
    file: str = ""
    folder: str = ""

    def __str__(self) -> str:
        inside = self.file or self.folder
        return self.name + (f":{self.label}" if self.label else (f"/{inside}" if inside else ""))

    def narrowed_to(self, label: str) -> str | None:
        """What to type for one of its models. None if it names one already."""
        if self.file:
            return None
        if self.revision == "main" and not self.folder and names_repository(f"{self.name}:{label}"):
            return f"{self.name}:{label}"
        inside = f"{quote(self.revision, safe='')}/{quote(self.folder)}"
        return f"https://hf.co/{self.name}:{quote(label, safe='')}/tree/{inside}"


@dataclass(frozen=True)
class Link:
    url: str

    def __str__(self) -> str:
        return without_credentials(self.url)

    def narrowed_to(self, label: str) -> None:
        return None


Reference = Repository | Link


def parse_reference(typed: str, may_be_path: bool = True) -> Reference | None:
    """None for what can only be a path."""
    if may_be_path and not is_reference(typed):
        return None
    typed = typed.strip().strip('"')
    typed = re.sub(r"^hf://", "hf.co/", typed)
    if re.match(r"(hf|huggingface)\.co/[^/]+/[^/:]+/", typed):
        typed = f"https://{typed}"
    elif not may_be_path and (file := _BARE_FILE.fullmatch(typed)):
        typed = f"https://hf.co/{file[1]}/resolve/main/{quote(file[2])}"
    elif names_repository(typed.rstrip("/"), may_be_path):
        name, colon, label = re.sub(r"^(hf|huggingface)\.co/", "", typed.rstrip("/")).partition(":")
        typed = f"https://hf.co/{name}{colon}{quote(label, safe='')}"
    if not is_url(typed):
        return None
    try:
        parts = urlsplit(typed)
        if not parts.hostname or parts.port == 0:
            raise ValueError
    except ValueError:
        raise UsageError(f"{without_credentials(typed)} is not a link.", "Copy it again.") from None
    mirror = urlsplit(os.environ.get("HF_ENDPOINT", "")).netloc
    if parts.netloc.lower() not in (*_HUB_HOSTS, mirror):
        return Link(urlunsplit(parts._replace(fragment="")))
    if parts.path.lstrip("/").partition("/")[0] in _OTHER_REPOSITORIES:
        return Link(urlunsplit(parts._replace(path=parts.path.replace("/blob/", "/resolve/", 1))))
    if not (match := _HUB_PATH.fullmatch(parts.path.rstrip("/"))):
        raise UsageError(
            f"{without_credentials(typed)} is not the page of a model or of one of its files.",
            "Open the model on Hugging Face, and copy that address.",
        )
    name, revision = match["repository"], unquote(match["revision"] or "main")
    inside = unquote(match["file"] or "")
    if not all(is_inside(each) for each in (name, revision, inside or name)):
        raise UsageError(f"{without_credentials(typed)} is not a valid link.", "Copy it again.")
    label = unquote(match["label"] or "")
    if match["view"] == "tree":
        return Repository(name, revision, label, folder=inside)
    return Repository(name, revision, label, inside)


def is_inside(path: str) -> bool:
    """Whether a stranger's path stays within the folder that it is joined to, on any system."""
    return all(
        part.strip(". ")
        and not re.search(r"[\\:\x00-\x1f]", part)
        # In any folder of Windows, a name such as nul.gguf or com1 is a device.
        and not Path(part).is_reserved()
        for part in path.split("/")
    )
