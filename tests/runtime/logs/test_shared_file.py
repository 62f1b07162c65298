import subprocess
import sys
from pathlib import Path

from runtime.logs import shared_file
from runtime.logs.shared_file import append, older_path

WRITER = """
import sys
from pathlib import Path
from runtime.logs import shared_file
shared_file._LOCK_PATIENCE_S = 100
for number in range(300):
    assert shared_file.append(Path(sys.argv[1]), f"{sys.argv[2]} {number:07}\\n".encode(), 7000)
"""


def test_processes_that_rotate_together_lose_no_line(tmp_path):
    path = tmp_path / "logs" / "a.log"
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, path, name]) for name in "abcd"]
    assert [writer.wait() for writer in writers] == [0] * 4
    assert (older_path(path).stat().st_size, path.stat().st_size) == (7000, 5000)
    lines = (older_path(path).read_text() + path.read_text()).splitlines()
    for name in "abcd":
        assert [int(x[2:]) for x in lines if x[0] == name] == [*range(300)]


def test_a_file_that_cannot_be_renamed_grows_to_a_limit_and_rotates_later(tmp_path, monkeypatch):
    def refuse(*_):
        raise PermissionError

    path = tmp_path / "a.log"
    older_path(path).write_bytes(b"old")
    with monkeypatch.context() as as_on_windows:
        as_on_windows.setattr(Path, "replace", refuse)
        assert [append(path, b"ab", 2) for _ in range(5)] == [True] * 4 + [False]
    assert older_path(path).read_bytes() == b"old"
    assert append(path, b"new", 2)
    assert (older_path(path).read_bytes(), path.read_bytes()) == (b"ab" * 4, b"new")


def test_a_lock_that_is_never_let_go_stops_only_the_rotation(tmp_path, monkeypatch):
    monkeypatch.setattr(shared_file, "_LOCK_PATIENCE_S", 0)
    path = tmp_path / "a.log"
    with shared_file._locked(path.with_suffix(".lock")):
        assert append(path, b"ab", 2) and append(path, b"cd", 2)
    assert path.read_bytes() == b"abcd"
