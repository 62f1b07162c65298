import os
import shutil
import stat
import subprocess

import psutil
import pytest

from build_spec.stub.handover import MARKER_FILE
from runtime import __version__
from tests.support.pannier import assert_explained, is_gone, wait_for

pytestmark = [pytest.mark.slow, pytest.mark.timeout(3000)]
VERSION_LINE = f"{__version__}\n"


def test_it_unpacks_once_with_progress_and_privately(new_machine):
    first, second = new_machine.run("--version"), new_machine.run("--version")
    assert "Unpacking: 50%" in first.stderr and first.stdout == VERSION_LINE
    assert (second.stdout, second.stderr) == (VERSION_LINE, "")
    assert stat.S_IMODE(new_machine.cache.stat().st_mode) == 0o700


def test_copies_that_start_together_unpack_once(new_machine):
    outputs = [x.communicate() for x in [new_machine.start("--version") for _ in range(4)]]
    assert {stdout for stdout, _ in outputs} == {VERSION_LINE}
    assert sum("Unpacking Pannier" in stderr for _, stderr in outputs) == 1


def test_a_kill_while_unpacking_is_cleaned_up_after(new_machine):
    with new_machine.start("--version", start_new_session=True) as process:
        assert any("25%" in line for line in process.stderr)
        children = psutil.Process(process.pid).children()
        os.killpg(process.pid, 9)
    wait_for(lambda: all(map(is_gone, children)))
    assert new_machine.unpacked.suffix == ".partial" and list(new_machine.temporary.iterdir())
    assert new_machine.run("--version").stdout == VERSION_LINE
    assert new_machine.unpacked.suffix != ".partial" and not list(new_machine.temporary.iterdir())


def test_missing_and_damaged_files_are_restored(new_machine, model):
    new_machine.run("--version")
    inside = new_machine.unpacked / "_internal"
    engine, python = inside / "llama_cpp/lib/libllama.so", next(inside.glob("libpython*"))
    whole, before = engine.read_bytes(), engine.stat()
    engine.write_bytes(bytes(len(whole)))
    os.utime(engine, ns=(before.st_atime_ns, before.st_mtime_ns))
    os.truncate(python, 1000)
    shutil.rmtree(inside / "psutil")
    (new_machine.unpacked / "pannier").chmod(0o600)
    result = new_machine.run(model, "--prompt", "Hi", "--genlimit", 2)
    assert_explained(result, 0, "Restoring 4 missing or damaged")
    assert engine.read_bytes() == whole


def test_damage_that_cannot_be_mended_in_place_gets_a_fresh_copy(new_machine):
    new_machine.run("--version")
    inside = new_machine.unpacked / "_internal"
    (inside / "base_library.zip").unlink()
    (inside / "base_library.zip").mkdir()
    shutil.rmtree(inside / "assets")
    (inside / "assets").touch()
    assert_explained(new_machine.run("--version"), 0, "Unpacking Pannier")


@pytest.mark.parametrize(("name", "words"), [("a:b", "holds a :"), ("lat\udce9", "not UTF-8")])
def test_a_cache_path_that_would_not_work_is_refused(machine, tmp_path, name, words):
    result = machine.run("--version", env={"PANNIER_HOME": str(tmp_path / name)})
    assert_explained(result, 2, words, "PANNIER_HOME")


def test_closed_streams_do_not_become_its_lock_files(machine, model):
    closing = ["/bin/sh", "-c", 'exec "$@" <&- 2>&-', "sh"]
    result = machine.run(model, "--cli", before=closing)
    assert (result.returncode, result.stdout.strip("> \n")) == (0, "")
    assert (machine.unpacked / ".in-use").read_bytes() == b""


def test_old_versions_are_swept_but_never_one_in_use(new_machine, model):
    with new_machine.serve(model) as server:
        name = new_machine.unpacked.name
        # To the next start, the running copy now looks like an earlier version.
        in_use = new_machine.unpacked.rename(new_machine.cache / f"{name[:-12]}{'0' * 12}")
        children = server.children()
        others = ("pannier-rocm-0.0.1-" + "1" * 12, "pannier-metal-0.0.1-" + "2" * 12, "notes")
        recent, forgotten, strangers = (new_machine.cache / other for other in others)
        for folder in (recent, forgotten, strangers):
            folder.mkdir()
        for folder in (forgotten, strangers):
            os.utime(folder, (0, 0))
        (new_machine.temporary / "_MEI7fffffffabcdef").mkdir()
        new_machine.run("--version")
        assert in_use.exists() and recent.exists() and strangers.exists() and not forgotten.exists()
        assert len(list(new_machine.temporary.glob(f"*/{MARKER_FILE}"))) == 1
        assert server.generate()
    wait_for(lambda: all(map(is_gone, children)))
    new_machine.run("--version")
    assert not in_use.exists()
    # Another program's folder is none of our business.
    assert [x.name for x in new_machine.temporary.iterdir()] == ["_MEI7fffffffabcdef"]


@pytest.mark.parametrize(
    ("options", "words"), [("ro", "read-only"), ("noexec", "noexec"), ("size=20m", "no room")]
)
def test_a_cache_folder_that_will_not_do_is_explained(machine, tmp_path, options, words):
    unshare, mount = shutil.which("unshare"), shutil.which("mount")
    script = f'{mount} -t tmpfs -o {options} none {tmp_path} && exec "$@"'
    mounted = [unshare, "--map-root-user", "--mount", "/bin/sh", "-c", script, "sh"]
    if not unshare or subprocess.run([*mounted, "true"], capture_output=True).returncode:
        pytest.skip("needs a mount namespace of its own")
    result = machine.run("--version", before=mounted, env={"PANNIER_HOME": str(tmp_path)})
    assert_explained(result, 2, words, str(tmp_path), "PANNIER_HOME")


def test_unpack_gives_a_copy_that_runs_and_needs_no_cache(new_machine, model, tmp_path):
    folder = tmp_path / "déjà"
    result = new_machine.run("--unpack", folder)
    assert result.stdout == f"{folder / 'pannier'}\n" and not new_machine.cache.exists()
    assert_explained(new_machine.run(f"--unpack={folder}"), 2, "is not empty")
    assert_explained(new_machine.run("--unpack"), 2, "names no folder")
    shutil.rmtree(folder / "_internal" / "PySide6")
    new_machine.file = folder / "pannier"
    with new_machine.serve(model) as server:
        assert server.generate()


def test_a_damaged_download_is_named(new_machine):
    with new_machine.file.open("r+b") as file:
        file.seek(new_machine.file.stat().st_size // 2)
        file.write(bytes(4096))
    assert_explained(new_machine.run("--version"), 2, "is damaged", "Download it again")
    assert not list(new_machine.cache.glob("pannier-*"))
