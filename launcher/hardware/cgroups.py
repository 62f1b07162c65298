"""The limits that a container or a systemd unit puts on this process (cgroups v1 and v2)."""

from collections.abc import Iterator
from pathlib import Path


def cpu_quota(root: Path) -> float | None:
    """In CPUs."""
    quotas = []
    for group in _groups("cpu", root):
        words = _words(group / "cpu.max") or [
            *_words(group / "cpu.cfs_quota_us"),
            *_words(group / "cpu.cfs_period_us"),
        ]
        # No limit is written "max" or "-1".
        if len(words) == 2 and words[0].isdigit():
            quotas.append(int(words[0]) / int(words[1]))
    return min(quotas, default=None)


def memory_limits(root: Path) -> Iterator[tuple[int, int]]:
    """Each limit, and how much of it is free."""
    for group in _groups("memory", root):
        limit = _words(group / "memory.max") or _words(group / "memory.limit_in_bytes")
        used = _words(group / "memory.current") or _words(group / "memory.usage_in_bytes")
        if used and limit and limit[0].isdigit():
            words = _words(group / "memory.stat")
            figures = dict(zip(words[::2], map(int, words[1::2]), strict=False))
            # Cached files count as used, but give way. A model that was just downloaded is one.
            cached = sum(
                figures.get(f"total_{name}", figures.get(name, 0))
                for name in ("active_file", "inactive_file")
            )
            yield int(limit[0]), max(0, int(limit[0]) - int(used[0]) + cached)


def _groups(controller: str, root: Path) -> Iterator[Path]:
    """Our group and those above it, since any of them may hold the limit."""
    for line in _text(root / "proc/self/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            mount = root / "sys/fs/cgroup" / (controllers and controller)
            group = Path(path.lstrip("/"))
            yield from (mount / each for each in (group, *group.parents))


def _words(path: Path) -> list[str]:
    return _text(path).split()


def _text(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
