"""Collects the errors of the whole checkout, and lays them out as a page."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from build_spec.error_reference.entries import CLOSE, OPEN, PLACEHOLDER, Entry, Unreadable
from build_spec.error_reference.page_errors import page_errors
from build_spec.error_reference.python_errors import python_errors
from build_spec.error_reference.sections import SECTIONS, Section, section_of

PAGE = Path("docs/reference/errors.md")
COMMAND = "python3 -m build_spec.error_reference"

_INTRODUCTION = f"""\
# Error messages

Search this page for a few words of the message that you see. Leave out its names and numbers, which
are written here as {OPEN}placeholders{CLOSE}. Each message is in bold. Its remedy follows
it, or else stands at the top of its section. The window shows the same messages, with a setting's
label in place of its flag. A line that begins with `Note:` is not an error, and is not listed here.

[Troubleshooting](../troubleshooting.md) has steps for the most common problems.
`{COMMAND}` generates this page from the source."""
_DETAILS = "These details appear inside a longer message, which names the file or field at fault:"
_MOST_REPEATED_REMEDIES = 3


def find_errors(root: Path) -> tuple[list[Entry], list[Unreadable]]:
    found = dict.fromkeys([*python_errors(root), *page_errors(root)])
    entries = [each for each in found if isinstance(each, Entry)]
    return entries, [each for each in found if isinstance(each, Unreadable)]


def unreadable_text(places: Iterable[Unreadable]) -> str:
    return (
        "The text of these errors cannot be found:\n"
        + "".join(f"  {place.path}:{place.line}\n" for place in places)
        + "Write the message as a literal or an f-string. If the code only hands on another "
        "error's words, add its function to HANDED_ON in build_spec/error_reference/"
        f"python_errors.py. Then run: {COMMAND}"
    )


def reference_page(entries: list[Entry]) -> str:
    contents = "\n".join(f"- [{x.title}](#{_anchor(x.title)})" for x in SECTIONS)
    sections = (
        block
        for section in SECTIONS
        for block in _blocks(section, [x for x in entries if section_of(x.path) is section])
    )
    return "\n\n".join([_INTRODUCTION, contents, *sections]) + "\n"


def _blocks(section: Section, entries: list[Entry]) -> Iterator[str]:
    remedies: dict[str, set[str]] = {}
    for entry in entries:
        remedies.setdefault(entry.message, set()).update(filter(None, [entry.remedy]))
    messages = sorted(remedies, key=lambda text: (PLACEHOLDER.sub("", text).lower().strip(), text))
    details = [x for x in messages if not (remedies[x] or x.endswith(".") or x[0].isupper())]
    yield f"## {section.title}"
    yield section.advice
    # Messages that share a long list of remedies share one item.
    groups: dict[object, list[str]] = {}
    for message in (x for x in messages if x not in details):
        is_long = len(remedies[message]) > _MOST_REPEATED_REMEDIES
        groups.setdefault(frozenset(remedies[message]) if is_long else message, []).append(message)
    yield "\n".join(_item(group, sorted(remedies[group[0]])) for group in groups.values())
    if details:
        yield _DETAILS
        yield "\n".join(_item([x], []) for x in details)


def _item(messages: list[str], remedies: list[str]) -> str:
    heading = "\n".join(f"- **{_escaped(message)}**" for message in messages)
    if len(remedies) < 2:
        return " ".join([heading, *map(_escaped, remedies)])
    which = f"For these {len(messages)} messages, the" if messages[1:] else "The"
    return "\n  - ".join([f"{heading} {which} remedy is one of these:", *map(_escaped, remedies)])


def _escaped(text: str) -> str:
    return re.sub(r"[\\*`<\[~]|(?<![A-Za-z0-9])_", r"\\\g<0>", " ".join(text.split()))


def _anchor(title: str) -> str:
    return re.sub(r"[^\w-]", "", title.lower().replace(" ", "-"))
