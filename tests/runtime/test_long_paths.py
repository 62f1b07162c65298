import sys

import pytest

from runtime import long_paths
from runtime.long_paths import extended, openable, plain

DEEP = "\\".join(["d" * 50] * 5)


@pytest.fixture
def as_on_windows(monkeypatch):
    monkeypatch.setattr(long_paths, "_HAS_LIMIT", True)


@pytest.mark.parametrize(
    ("path", "form"),
    [
        (r"C:\m\a.gguf", r"C:\m\a.gguf"),
        (r"\\?\C:\m\a.gguf", r"C:\m\a.gguf"),
        (r"\\?\UNC\nas\share\a.gguf", r"\\nas\share\a.gguf"),
        (r"\\?\Volume{1}\a.gguf", r"\\?\Volume{1}\a.gguf"),
        (rf"C:\{DEEP}", rf"\\?\C:\{DEEP}"),
        (rf"\\?\C:\{DEEP}", rf"\\?\C:\{DEEP}"),
        (rf"C:/x/../{DEEP}/a.gguf", rf"\\?\C:\{DEEP}\a.gguf"),
        (rf"\\nas\share\{DEEP}", rf"\\?\UNC\nas\share\{DEEP}"),
        ("C:\\" + "🦙" * 125, "\\\\?\\C:\\" + "🦙" * 125),
    ],
    ids=range(9),
)
def test_only_a_long_path_has_the_extended_form(as_on_windows, path, form):
    assert openable(path) == form


def test_a_folder_is_extended_whatever_its_length(as_on_windows):
    assert (extended(r"C:\m"), plain(extended(r"C:\m"))) == (r"\\?\C:\m", r"C:\m")
    assert extended(r"\\.\pipe\x") == r"\\.\pipe\x"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows lacks unlimited plain paths")
def test_other_systems_keep_their_paths(tmp_path):
    deep = tmp_path / DEEP.replace("\\", "/")
    assert openable(deep) == extended(deep) == plain(deep) == deep
