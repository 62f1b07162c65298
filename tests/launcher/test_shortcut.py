import pytest

from tests.support.system import IS_WINDOWS

pytestmark = pytest.mark.skipif(not IS_WINDOWS, reason="other systems lack Windows' shortcuts")


def test_a_shortcut_keeps_foreign_names(tmp_path):
    from runtime.win32.shortcut import write_shortcut

    program, path = tmp_path / "Müller 模型.exe", tmp_path / "模型.lnk"
    program.touch()
    write_shortcut(path, str(program), "-m launcher")
    assert all(x.encode("utf-16-le") in path.read_bytes() for x in (program.name, "-m launcher"))
    with pytest.raises(OSError):
        write_shortcut(tmp_path / "gone" / "a.lnk", str(program), "")
