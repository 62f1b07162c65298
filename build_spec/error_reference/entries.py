"""An error as the reference lists it, and the placeholders for its variable parts."""

import re
from dataclasses import dataclass

OPEN = "\N{SINGLE LEFT-POINTING ANGLE QUOTATION MARK}"
CLOSE = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK}"
PLACEHOLDER = re.compile(f"{OPEN}[^{CLOSE}]*{CLOSE}")

# What to call a variable part, by the source code that computes it. The first match counts.
_NAMES = (
    (r"returncode$|status_code$|^code$|\.wait\(", "status"),
    (r"^(budget|cpus|heads|blocks|major|minor|alignment|item|servers.*)$|_values$", "number"),
    (r"^'that' if|^(first|second|chosen|named .*)$", "value"),
    (r"^(unfit|wrong|matched)\b|^\(wrong|^subject$", "tensor"),
    (r"^size_text\(", "size"),
    (r"^type\(", "error type"),
    (r"\.(cause|problem)\b", "another error"),
    (r"remedy$", "remedy"),
    (r"lineno|colno|^(len|sum|int)\(|>>|//| [-+%] |^(MAX|_?MOST|_?LEAST)_|^(most|least)", "number"),
    (r"_bytes$|_size$|^(limit|longest|room|tokens|total|width|widths\[\d\]|wait\[\d\])$", "number"),
    (r"strerror|^(\w+\()?(error|reason|why|said|complaint|fault|damage|problem)\b", "reason"),
    (r"^(logged|match)\[|^cause$|^' '\.join\(match", "reason"),
    (r"^command_text\(|^(path|gone\[0\]|each)$|^_path\(|^storage\.", "path"),
    (r"\bjoin\(|^(added|choices|listing|looked|places|titles)$", "list"),
    (r"(_S|_s|seconds)\)?$", "seconds"),
    (r"\b(path|piece|target|file|other|remote)\.name$", "file"),
    (r"\.parent$|^(root|where)$", "folder"),
    (r"^(\w+\()?(typed|text|unknown|rest|words|given|asked_for|stray|others|raw)\b", "value"),
    (r"^(reference|request\.title)$|^wanted\.name$", "model"),
    (r"^(name|word)$", "name"),
    (r"^clash\[", "flag"),
    (r"^meant$", "suggestion"),
    (r"^what$|option_key$", "option"),
    (r"role\.title|^title$", "kind of model"),
    (r"^client\.title$", "client"),
    (r"^view\.title", "the server"),
    (r"(device|gpu)\.title", "device"),
    (r"^shown$", "details"),
)


@dataclass(frozen=True)
class Entry:
    path: str
    message: str
    remedy: str = ""


@dataclass(frozen=True)
class Unreadable:
    """A place that makes an error whose text cannot be found."""

    path: str
    line: int


def placeholder(source: str) -> str:
    for pattern, name in _NAMES:
        if re.search(pattern, source):
            return f"{OPEN}{name}{CLOSE}"
    # The first argument of a call says more than a function that only formats it.
    inner = re.sub(r"^(?:\w+\()+(?=\w)", "", source)
    chain = re.sub(r"\.\w+\(.*", "", re.split(r"[,) ]|\[(?!')", inner.lstrip("("))[0])
    words = re.findall(r"[A-Za-z][A-Za-z_]*", chain) or ["value"]
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", words[-1])
    return f"{OPEN}{spaced.lower().strip()}{CLOSE}"


def fixed_words(text: str) -> list[str]:
    return re.findall(r"[A-Za-z]{2,}", PLACEHOLDER.sub("", text))
