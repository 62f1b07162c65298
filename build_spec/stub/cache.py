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
    if not (chosen := os.environ.get("PANNIER_HOME")):
        import platformdirs

        chosen = platformdirs.user_cache_dir("pannier", appauthor=False)
    return usable_folder(chosen, "Set PANNIER_HOME to another folder.") / "app"


def usable_folder(typed: str, remedy: str) -> Path:
    try:
        folder = Path(os.path.expanduser(typed)).absolute()  # noqa: PTH111
        str(folder).encode()
    except FileNotFoundError:
        raise Refusal(f"{typed} is relative, and the working folder is gone.", remedy) from None
    except UnicodeEncodeError:
        raise Refusal(f"Pannier cannot run from {typed!a}, which is not UTF-8.", remedy) from None
    # The loader's list of library folders has no way to quote these.
    if sys.platform == "linux" and set(":;") & set(str(folder)):
        raise Refusal(f"Pannier cannot run from {folder}, which holds a : or a ;.", remedy)
    return folder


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
    if facts.st_uid != os.geteuid() and (facts.st_uid or not os.access(root, os.W_OK)):
        raise Refusal(
            f"{root} belongs to another user, as it does after a start with sudo.",
            "Have it deleted, or set PANNIER_HOME to a folder of your own.",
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
        if os.path.lexists(folder):
            try:
                if damaged := [x for x in archive.infolist() if not payload.is_intact(x, folder)]:
                    teller.mending(len(damaged), folder)
                    payload.extract(archive, damaged, folder, lambda _: None)
                _write_stamps(folder, archive.namelist())
                return
            except (IsADirectoryError, NotADirectoryError, FileExistsError, PermissionError):
                locks.discard_unless_held(folder / _IN_USE)
            if os.path.lexists(folder):
                raise Refusal(
                    f"The unpacked copy in {folder} is damaged, and cannot be mended.",
                    "Stop any running Pannier, delete that folder, and start again.",
                )
        _require_room(folder.parent, sum(member.file_size for member in archive.infolist()))
        draft = folder.with_name(folder.name + _DRAFT_SUFFIX)
        try:
            payload.extract(archive, archive.infolist(), draft, teller.unpacking(folder))
            _rename_patiently(draft, folder)
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        _write_stamps(folder, archive.namelist())


def _require_room(root: Path, needed_bytes: int) -> None:
    if (free_bytes := shutil.disk_usage(root).free) < needed_bytes:
        raise Refusal(
            f"There is no room to unpack Pannier in {root}: "
            f"it takes {needed_bytes // 10**6} MB, and {free_bytes // 10**6} MB are free.",
            f"Free some, or {_ELSEWHERE}",
        )


def _rename_patiently(draft: Path, folder: Path) -> None:
    """Windows refuses for as long as a virus scanner is reading the new files."""
    deadline = time.monotonic() + _LONGEST_START_S
    while sys.platform == "win32" and time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            draft.rename(folder)
            return
        time.sleep(0.2)
    draft.rename(folder)


def _write_stamps(folder: Path, names: list[str]) -> None:
    lines = [f"{_stamp(folder, name)} {name}" for name in names]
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
