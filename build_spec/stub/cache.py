"""Keeps one unpacked copy of each payload, whole, and clears away those that nobody needs."""

import contextlib
import errno
import os
import re
import shutil
import sys
import time
from pathlib import Path

from build_spec.stub import locks
from build_spec.stub.handover import MARKER_FILE
from build_spec.stub.notices import Refusal, Teller

_STAMPS, _IN_USE = ".stamps", ".in-use"
_DRAFT_SUFFIX = ".partial"
# pannier-FLAVOUR-VERSION-DIGEST
_OUR_FOLDER = re.compile(r"pannier-(\w+)-[\w.+]+-[0-9a-f]{12}(\.\w+)?")
_OUR_TEMPORARY = re.compile(r"_MEI([0-9a-f]{8})[\w.]+")
# Someone may be switching between two flavours.
_OTHER_FLAVOURS_KEPT_S = 30 * 24 * 3600
_LONGEST_START_S = 60
_ELSEWHERE = "set PANNIER_HOME to a folder on another drive."


def cache_root() -> Path:
    if chosen := os.environ.get("PANNIER_HOME"):
        return Path(os.path.expanduser(chosen)).absolute() / "app"  # noqa: PTH111
    import platformdirs

    return platformdirs.user_cache_path("pannier", appauthor=False) / "app"


def ready_copy(root: Path, name: str, executable: Path, teller: Teller) -> tuple[Path, int]:
    """The folder, and a descriptor that keeps it from being swept."""
    folder = root / name
    try:
        _make_private(root)
        with locks.exclusively(root / ".lock", teller.waiting):
            _sweep(root, name)
            if not _is_as_stamped(folder):
                _unpack_or_mend(folder, executable, teller)
            held = locks.hold(folder / _IN_USE)
            os.utime(folder)
    except OSError as error:
        raise _explain_disk(error, root, _ELSEWHERE) from None
    return folder, held


def unpack_to(folder: Path, executable: Path, teller: Teller) -> None:
    """For --unpack. It may be left half made, but never looks whole: the program comes last."""
    from build_spec.stub import payload

    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise Refusal(f"{folder} is not empty.", "Give --unpack a new or empty folder.")
        with payload.opened(executable) as archive:
            payload.extract(archive, archive.infolist(), folder, teller.unpacking(folder))
    except OSError as error:
        raise _explain_disk(error, folder, "choose another folder.") from None


def sweep_temporary(own: Path) -> None:
    """The bootloader cannot remove its folder when it is killed."""
    with contextlib.suppress(OSError):
        for name in os.listdir(own.parent):  # noqa: PTH208  (it may hold many thousand files)
            if name != own.name and (match := _OUR_TEMPORARY.fullmatch(name)):
                marker = own.parent / name / MARKER_FILE
                if _is_abandoned(marker, int(match[1], 16)):
                    locks.discard_unless_held(marker)


def _explain_disk(error: OSError, folder: Path, elsewhere: str) -> Refusal:
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return Refusal(
            f"There is no room to unpack Pannier in {folder}.", f"Free some, or {elsewhere}"
        )
    if error.errno in (errno.EROFS, errno.EACCES, errno.EPERM):
        return Refusal(
            f"Pannier cannot unpack itself: {folder} is read-only.",
            f"Make it writable, or {elsewhere}",
        )
    return Refusal(
        f"Pannier cannot unpack itself in {folder}: {error.strerror}.", f"Mend that, or {elsewhere}"
    )


def _make_private(root: Path) -> None:
    root.mkdir(0o700, parents=True, exist_ok=True)
    if sys.platform == "win32":
        return
    facts = root.stat()
    # Whoever owns it could put their own program there. Drives with no owners belong to root.
    if facts.st_uid not in (os.geteuid(), 0):
        raise Refusal(
            f"{root} belongs to another user.", "Set PANNIER_HOME to a folder of your own."
        )
    if facts.st_mode & 0o077:
        with contextlib.suppress(PermissionError):
            root.chmod(0o700)
    if os.statvfs(root).f_flag & getattr(os, "ST_NOEXEC", 0):
        raise Refusal(
            f"Programs may not run from {root}: it is mounted noexec.",
            "Set PANNIER_HOME to a folder on another drive.",
        )


def _unpack_or_mend(folder: Path, executable: Path, teller: Teller) -> None:
    from build_spec.stub import payload

    with payload.opened(executable) as archive:
        members = archive.infolist()
        if folder.is_dir():
            if damaged := [x for x in members if not payload.is_intact(x, folder)]:
                teller.mending(len(damaged), folder)
                payload.extract(archive, damaged, folder, lambda _: None)
        else:
            draft = folder.with_name(folder.name + _DRAFT_SUFFIX)
            needed = sum(member.file_size for member in members)
            if (free := shutil.disk_usage(folder.parent).free) < needed:
                raise Refusal(
                    f"There is no room to unpack Pannier in {folder.parent}: "
                    f"it takes {needed // 10**6} MB, and {free // 10**6} MB are free.",
                    f"Free some, or {_ELSEWHERE}",
                )
            try:
                payload.extract(archive, members, draft, teller.unpacking(folder))
                draft.rename(folder)
            finally:
                shutil.rmtree(draft, ignore_errors=True)
        lines = [f"{_stamp(folder, member.filename)} {member.filename}" for member in members]
    (folder / _STAMPS).write_text("\n".join([*lines, "end"]), encoding="utf-8")


def _stamp(folder: Path, name: str) -> str:
    """Any write moves a file's change time, even one that keeps its size and date."""
    facts = os.lstat(f"{folder}/{name}")
    return f"{facts.st_size},{facts.st_mtime_ns},{facts.st_ctime_ns}"


def _is_as_stamped(folder: Path) -> bool:
    try:
        *lines, last = (folder / _STAMPS).read_text(encoding="utf-8").split("\n")
        pairs = (line.split(" ", 1) for line in lines)
        return last == "end" and all(stamp == _stamp(folder, name) for stamp, name in pairs)
    except (OSError, ValueError):
        return False


def _sweep(root: Path, own_name: str) -> None:
    own_flavour = own_name.split("-")[1]
    for folder in root.iterdir():
        if folder.name != own_name and (match := _OUR_FOLDER.fullmatch(folder.name)):
            flavour, is_leftover = match.groups()
            idle_s = time.time() - folder.lstat().st_mtime
            if flavour == own_flavour or is_leftover or idle_s > _OTHER_FLAVOURS_KEPT_S:
                locks.discard_unless_held(folder / _IN_USE)


def _is_abandoned(marker: Path, pid: int) -> bool:
    """Until its stub runs, nobody holds the marker of a folder that is being made."""
    try:
        facts = marker.lstat()
        if sys.platform == "win32":
            return time.time() - facts.st_mtime > _LONGEST_START_S
        if facts.st_uid != os.geteuid() or marker.parent.is_symlink():
            return False
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    except (OSError, OverflowError):
        return False
    # The number has gone to another process, or to one that is dead but not yet reaped.
    return time.time() - facts.st_mtime > _LONGEST_START_S
