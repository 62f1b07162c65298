"""Applies git's unified diffs by their context, wherever that has moved.

patch-ng needs the exact lines. GNU patch and git are not on every Windows, and where a context
occurs twice they take the nearer one in silence. ggml's kernels repeat themselves, so that is an
error here, unless the hunk's header settles it: by the function that it names, or by a line number
that is exact once it is moved as far as the hunk before it moved.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from build_spec.prerequisites import SetupError

_FILE_START = re.compile(r"^diff --git a/\S+ b/(\S+)\n", re.MULTILINE)
_HUNK_START = re.compile(r"^@@ \S+ \+(\d+)\S* @@ ?(.*)\n", re.MULTILINE)
# git's rule for the line that it quotes in a hunk's header.
_HEADING = re.compile(r"[A-Za-z_$]")
_REMEDY = (
    "Make each hunk's context match the file: see docs/dev/upgrading-the-engine.md. "
    "If you changed neither the engine nor the patches, restore build_spec/patches."
)


@dataclass(frozen=True)
class _Hunk:
    # From 1, within its patch.
    number: int
    path: str
    creates_file: bool
    # The index of its first line in the file that it was made for, after the earlier hunks.
    start: int
    heading: str
    # Each begins with a space, a plus or a minus.
    lines: tuple[str, ...]

    def side(self, sign: str) -> list[str]:
        return [line[1:] for line in self.lines if line[0] in (" ", sign)]


class _Mismatch(Exception):
    """Its text completes a sentence about the hunk."""


def patched_paths(patches: Sequence[Path]) -> set[str]:
    return {hunk.path for patch in patches for hunk in _hunks(patch)}


def apply_patches(patches: Sequence[Path], source: Path) -> None:
    """Changes nothing unless all apply, and names every hunk that does not."""
    files: dict[str, list[str]] = {}
    faults = []
    for patch in patches:
        shifts: dict[str, int] = {}
        for hunk in _hunks(patch):
            if hunk.path not in files and (source / hunk.path).exists():
                files[hunk.path] = _read(source / hunk.path).split("\n")
            try:
                start = _place(hunk, files.get(hunk.path), shifts.get(hunk.path, 0))
            except _Mismatch as mismatch:
                faults.append(f"{patch.name}, hunk {hunk.number}, for {hunk.path}: {mismatch}.")
                continue
            shifts[hunk.path] = start - hunk.start
            lines = files.setdefault(hunk.path, [""])
            lines[start : start + len(hunk.side("-"))] = hunk.side("+")
    if faults:
        raise SetupError("\n  ".join([f"The patches do not fit {source}", *faults]), _REMEDY)
    for path, lines in files.items():
        (source / path).parent.mkdir(parents=True, exist_ok=True)
        (source / path).write_bytes("\n".join(lines).encode(errors="surrogateescape"))


def _read(path: Path) -> str:
    return path.read_bytes().decode(errors="surrogateescape").replace("\r\n", "\n")


def _hunks(patch: Path) -> Iterator[_Hunk]:
    """A header's counts are not read, so that a hunk can be mended in an editor."""
    _reason, *files = _FILE_START.split(_read(patch))
    if not files:
        raise SetupError(f"{patch.name} holds no diff.", "Write it with git diff.")
    number = 0
    for path, diff in zip(files[::2], files[1::2], strict=True):
        header, *hunks = _HUNK_START.split(diff)
        if not hunks or re.search(r"^(deleted file|rename) ", header, re.MULTILINE):
            raise SetupError(
                f"{patch.name} neither edits nor adds {path}.", "A patch can do only those."
            )
        for first, heading, body in zip(hunks[::3], hunks[1::3], hunks[2::3], strict=True):
            number += 1
            # Editors strip the space from an empty line of context.
            lines = tuple(line or " " for line in body.removesuffix("\n").split("\n"))
            if stray := [line for line in lines if line[0] not in " +-"]:
                raise SetupError(
                    f"{patch.name}, hunk {number}, has a line that is not of a diff: {stray[0]}",
                    "Begin each line with a space, a plus or a minus.",
                )
            yield _Hunk(number, path, "--- /dev/null" in header, int(first) - 1, heading, lines)


def _place(hunk: _Hunk, lines: list[str] | None, shift: int) -> int:
    if hunk.creates_file:
        if lines is not None:
            raise _Mismatch("it adds a file that is already there")
        return 0
    if lines is None:
        raise _Mismatch("the file is gone")
    context = hunk.side("-")
    starts = [at for at in range(len(lines)) if lines[at : at + len(context)] == context]
    if not starts:
        absent = next((line for line in context if line not in lines), None)
        detail = f'no line reads "{absent.strip()}"' if absent else "its lines no longer adjoin"
        raise _Mismatch(f"its context is gone: {detail}")
    if len(starts) > 1:
        starts = [at for at in starts if _heading(lines, at).startswith(hunk.heading)] or starts
    if hunk.start + shift in starts:
        return hunk.start + shift
    if len(starts) > 1:
        places = ", ".join(str(at + 1) for at in starts)
        raise _Mismatch(f"its context is ambiguous: it fits at lines {places}")
    return starts[0]


def _heading(lines: list[str], at: int) -> str:
    return next((line for line in reversed(lines[:at]) if _HEADING.match(line)), "")
