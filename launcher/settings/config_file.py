"""Reads a `.kcpps` file into raw keys and values, and says what is wrong with a broken one."""

import hashlib
import json
import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from launcher.settings.structured import MAX_NESTING, nesting_exceeds_limit
from runtime.errors import UsageError

# A template may embed a story, with its images.
MAX_FILE_BYTES = 16 << 20
OWN_KEY = "pannier"
FORMAT_VERSION = 1


@dataclass(frozen=True)
class ConfigFile:
    path: Path
    raw: dict[str, object]
    # Which keys nobody chose, if Pannier wrote the file.
    automatic: frozenset[str] | None
    repeated_keys: tuple[str, ...]
    # Of its bytes.
    digest: str


def read_config_file(path: Path) -> ConfigFile:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        remedy = "Name a .kcpps file that you may read."
        raise UsageError(f"Cannot read the config {path}: {error.strerror}.", remedy) from None
    if data.startswith(b"GGUF"):
        raise UsageError(f"{path} is a model, not a config.", "Pass it to --model.")
    if len(data) > MAX_FILE_BYTES:
        cause = f"{path} is larger than the {MAX_FILE_BYTES >> 20} MiB that a config may be."
        raise UsageError(cause, "Check that it is the right file.")
    raw, repeated_keys = _parse(path, data)
    automatic = _automatic_keys(path, raw.pop(OWN_KEY, None))
    return ConfigFile(path, raw, automatic, repeated_keys, hashlib.sha256(data).hexdigest())


def _parse(path: Path, data: bytes) -> tuple[dict[str, object], tuple[str, ...]]:
    last_pairs: list[tuple[str, object]] = []

    def keep_pairs(pairs: list[tuple[str, object]]) -> dict[str, object]:
        # The outermost object is the last to be finished.
        nonlocal last_pairs
        last_pairs = pairs
        return dict(pairs)

    too_deep = UsageError(
        f"{path} is nested deeper than {MAX_NESTING} levels.", "Check that it is the right file."
    )
    try:
        raw = json.loads(data, object_pairs_hook=keep_pairs)
    except json.JSONDecodeError as error:
        raise _explain_syntax(path, error) from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        cause = f"{path} is neither UTF-8 nor UTF-16 text, at line {line}."
        raise UsageError(cause, "Save it again with the encoding UTF-8.") from None
    except RecursionError:
        raise too_deep from None
    except ValueError:
        raise UsageError(f"{path} holds a number of absurd length.", "Correct it.") from None
    if not isinstance(raw, dict):
        raise UsageError(f"{path} does not hold settings.", "A config is one JSON object: {...}.")
    if nesting_exceeds_limit(raw):
        raise too_deep
    counts = Counter(key for key, _ in last_pairs)
    return raw, tuple(key for key, count in counts.items() if count > 1)


def _explain_syntax(path: Path, error: json.JSONDecodeError) -> UsageError:
    # The line itself is not quoted: it may hold a password.
    if not error.doc.strip():
        return UsageError(f"The config {path} is empty.", "Save it again, or restore a copy.")
    rest = error.doc[error.pos :]
    before = error.doc[: error.pos].rstrip()
    likely_causes = (
        (
            "escape" in error.msg,
            "A Windows path needs / or \\\\ in place of each single backslash.",
        ),
        (error.pos < 8 and rest.startswith("<"), "This is a web page: download the raw file."),
        (rest.startswith("```"), "Remove the ``` lines around the settings."),
        (rest.startswith(("//", "/*", "#")), "JSON has no comments: remove this one."),
        (
            before.endswith(",") and rest.startswith(("}", "]")),
            "Remove the comma after the last value.",
        ),
        ("trailing comma" in error.msg, "Remove the comma after the last value."),
        (re.match("['\u2018\u2019\u201c\u201d]", rest), 'Use straight double quotes (").'),
        (re.match("True|False|None", rest), "Write true, false and null in lower case."),
        (
            not rest.strip() or "Unterminated" in error.msg,
            "The file is cut short, or lacks a closing bracket or quote.",
        ),
        (
            "control character" in error.msg,
            "A text lacks its closing quote, or ends in a single backslash.",
        ),
        ("',' delimiter" in error.msg, "A comma is probably missing before this point."),
        ("Extra data" in error.msg, "Remove what follows the closing brace."),
        (
            "property name" in error.msg,
            "Put each key in double quotes, and write decimals with a point.",
        ),
    )
    remedies = (remedy for applies, remedy in likely_causes if applies)
    return UsageError(
        f"{path} is not valid JSON at line {error.lineno}, column {error.colno}.",
        next(remedies, "Put text in double quotes, and give every key a colon and a value."),
    )


def _automatic_keys(path: Path, own: object) -> frozenset[str] | None:
    match own:
        case None:
            return None
        case {"format": int(version)} if version > FORMAT_VERSION:
            raise UsageError(
                f"{path} has format {version}, and this Pannier reads up to {FORMAT_VERSION}.",
                f'Update Pannier, or remove the "{OWN_KEY}" key to open it as a KoboldCpp file.',
            )
        case {"format": int(), "automatic": list(keys)}:
            return frozenset(map(str, keys))
    raise UsageError(f'The key "{OWN_KEY}" in {path} is damaged.', "Remove it; no value is lost.")
