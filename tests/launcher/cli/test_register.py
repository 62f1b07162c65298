import os
import shutil
import subprocess

import pytest

from launcher.desktop import freedesktop
from tests.support.pannier import assert_explained, run, wait_for
from tests.support.system import windows_lacks

pytestmark = windows_lacks("freedesktop.org's menus")


@pytest.fixture
def data(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    return tmp_path / "data"


def test_register_and_remove(data):
    files = run("register").stdout.splitlines()
    entry = (data / "applications" / "pannier.desktop").read_text()
    assert len(files) == 3 and '/pannier" --showgui %f' in entry
    assert run("register", "--remove").stdout.splitlines() == files
    assert not any(map(os.path.exists, files))
    assert_explained(run("register", "--remove"), 0, "was not registered")
    assert_explained(run("register", "now"), 2, "--remove")


@pytest.mark.parametrize("name", ["a b.kcpps", "t.kcppt", "модель.GGUF"])
def test_the_desktop_opens_our_files_in_the_window(data, tmp_path, name):
    tools = ("gio", "update-mime-database", "update-desktop-database", "desktop-file-validate")
    if not all(map(shutil.which, tools)):
        pytest.skip(f"needs {', '.join(tools)}")
    program, heard = tmp_path / 'my "apps" $HOME\\ é' / "pannier", tmp_path / "heard"
    program.parent.mkdir()
    program.write_text(f'#!/bin/sh\nprintf "%s\\n" "$@" > {heard}.new && mv {heard}.new {heard}\n')
    program.chmod(0o755)
    entry, *_ = freedesktop.register([str(program)])
    subprocess.run(["desktop-file-validate", entry], check=True)
    (tmp_path / name).write_text("{}")
    subprocess.run(["gio", "open", tmp_path / name], check=True)
    wait_for(heard.exists)
    assert heard.read_text().splitlines() == ["--showgui", str(tmp_path / name)]
