import json
import os
import subprocess
import winreg
from pathlib import Path

import pytest

from runtime import __version__
from tests.support.pannier import assert_explained

VERSION_LINE = f"{__version__}\n"


def test_it_unpacks_once_and_names_the_folder_truly(account, first_start):
    assert first_start.stdout == VERSION_LINE
    assert f"to {account.unpacked}\n" in first_start.stderr
    assert "Unpacking: 50%" in first_start.stderr
    second = account.run("--version")
    assert (second.stdout, second.stderr) == (VERSION_LINE, "")


def test_a_damaged_file_is_restored(account):
    library = account.unpacked / "_internal/llama_cpp/lib/ggml.dll"
    whole = library.read_bytes()
    library.write_bytes(bytes(len(whole)))
    result = account.run("--version")
    assert f"Restoring 1 missing or damaged file(s) in {account.unpacked}" in result.stderr
    assert (result.stdout, library.read_bytes()) == (VERSION_LINE, whole)


def test_an_older_version_is_removed(account):
    older = account.unpacked.with_name(account.unpacked.name[:-12] + "0" * 12)
    older.mkdir()
    (older / ".in-use").touch()
    assert account.run("--version").stdout == VERSION_LINE
    assert not list(account.cache.glob(f"{older.name}*"))


def test_an_unpacked_copy_runs_by_itself(account):
    assert_explained(account.run("--unpack", "."), 2, f"{account.folder} is not empty")
    program = account.folder / "копия" / "pannier.exe"
    assert account.run("--unpack", "копия").stdout == f"{program}\n"
    environment = os.environ | account.environment
    devices = subprocess.check_output([program, "devices", "--json"], env=environment)
    assert json.loads(devices)["cpu_variant"]
    assert json.loads(devices)["tuned_kernels"] is not False


def test_it_plans_the_example(account):
    plan = account.run("plan", "--example", "72b", "--gpus", "24G,10G", "--json")
    assert plan.returncode == 0, plan.stderr
    assert json.loads(plan.stdout)["fits"]


def test_it_quantises_under_any_name(account, model):
    result = account.run("quantize", model, "größe 模型.gguf", "Q8_0")
    assert result.returncode == 0, result.stderr
    assert "größe 模型.gguf" in result.stdout
    assert "Q8_0" in account.run("inspect", "größe 模型.gguf").stdout


def test_register_and_remove(account):
    def opener():
        kind = winreg.QueryValue(winreg.HKEY_CURRENT_USER, r"Software\Classes\.kcpps")
        key = rf"Software\Classes\{kind}\shell\open\command"
        return winreg.QueryValue(winreg.HKEY_CURRENT_USER, key)

    shortcut = Path(os.environ["APPDATA"], "Microsoft/Windows/Start Menu/Programs/Pannier.lnk")
    registered = account.run("register")
    assert registered.returncode == 0, registered.stderr
    assert opener().startswith(f'"{account.file}"') and opener().endswith('"%1"')
    assert str(shortcut) in registered.stdout and shortcut.exists()
    assert account.run("register", "--remove").returncode == 0
    assert not shortcut.exists()
    with pytest.raises(FileNotFoundError):
        opener()
