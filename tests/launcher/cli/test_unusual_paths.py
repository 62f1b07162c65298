"""Names that Windows' ANSI code page lacks, and paths beyond its usual limit."""

import json
import os
import shutil
import sys
from pathlib import Path

import pytest

from runtime.long_paths import MAX_PATH, extended, plain
from tests.support import tiny_models
from tests.support.pannier import assert_explained, run

FOREIGN = "Müller 模型"
DEEP = Path(*["d" * 70] * 4)
# Wine has no limit, and Windows may be told to drop it.
KEEPS_THE_LIMIT = f"""
import os, sys

def check(event, arguments):
    if event.startswith(("open", "os.", "shutil.")) and event != "os.putenv":
        for path in (str(x) for x in arguments if isinstance(x, (str, os.PathLike))):
            if len(path) >= {MAX_PATH} and path[1:3] == ":\\\\":
                sys.exit(f"{{event}} was given {{path}}")

sys.addaudithook(check)
"""


@pytest.fixture
def limited(tmp_path, monkeypatch):
    (tmp_path / "sitecustomize.py").write_text(KEEPS_THE_LIMIT)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)


def printed_path(*arguments, **options):
    result = run(*arguments, **options)
    assert result.returncode == 0, result.stderr
    return Path(result.stdout.splitlines()[-1])


def test_piped_output_keeps_a_name_whole(model, tmp_path):
    path, ansi = shutil.copy(model, tmp_path / f"{FOREIGN}.gguf"), {"PYTHONIOENCODING": "cp1252"}
    assert FOREIGN in run("plan", path, env=ansi).stdout
    assert_explained(run(f"{FOREIGN}-gone.gguf", env=ansi), 2, f"{FOREIGN}-gone.gguf")


@pytest.mark.parametrize("inner", [FOREIGN, DEEP], ids=["foreign", "deep"])
def test_the_engine_opens_every_kind_of_file(limited, companions, tmp_path, inner):
    folder = extended(tmp_path / inner)
    folder.mkdir(parents=True)
    tiny_models.write_model(folder / f"{FOREIGN}.gguf", split_max_tensors=15)
    model = min(folder.iterdir())
    files = {
        "--model": model,
        "--lora": tiny_models.write_lora(folder / "стиль.gguf"),
        "--mmproj": shutil.copy(companions["fixed"], folder / "глаза.gguf"),
    }
    flags = [word for flag, path in files.items() for word in (flag, plain(path))]
    result = run(*flags, "-p", "Hi", "--genlimit", 1, "--threads", 1)
    assert (result.returncode, "runs without" in result.stderr) == (0, False), result.stderr
    written = printed_path("quantize", plain(model), plain(folder / "модель.gguf"), "Q8_0")
    assert written.samefile(folder / "модель.gguf")
    assert not [*folder.glob("*.partial")]


@pytest.mark.skipif(sys.platform != "win32", reason="other systems lack an ANSI code page")
def test_a_folder_that_is_both_deep_and_foreign_gets_a_remedy(model, tmp_path):
    folder = extended(tmp_path / DEEP / FOREIGN)
    folder.mkdir(parents=True)
    assert_explained(run("quantize", model, folder / "m.gguf", "Q8_0"), 3, "shorter path")
    assert not [*folder.iterdir()]


@pytest.mark.slow
@pytest.mark.parametrize("flag", [False, True], ids=["cache", "downloaddir"])
def test_a_long_download_is_fetched_listed_and_run(limited, hub, model, stores, flag):
    name, file = f"{'o' * 40}/{'r' * 90}", f"{'f' * 120}-Q4_0.gguf"
    hub.add(name, {file: model})
    flags = ("--downloaddir", stores / "chosen") if flag else ()
    path = printed_path("pull", name, *flags)
    assert len(str(path)) > MAX_PATH and path.read_bytes() == model.read_bytes()
    hub.rate_limited = True
    (listed,) = json.loads(run("models", *flags, "--json").stdout)["models"]
    assert (listed["path"], listed["fits"]) == (str(path), True)
    assert_explained(run(name, *flags, "-p", "Hi", "--genlimit", 1), 0, f"Loading {file}")
