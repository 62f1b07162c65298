import contextlib
import json
import os
import pty
import re
import shutil
import signal
import subprocess

import psutil
import pytest

from build_spec import linkage, smoke
from build_spec.flavours import cpu_identity
from build_spec.steps import CHECKOUT
from tests.support.checkpoints import write_checkpoint
from tests.support.display import Display
from tests.support.hub import Hub
from tests.support.pannier import PATIENCE_S, assert_explained, forcing, is_gone, wait_for
from tests.support.recordings import assert_hears_what_it_says
from tests.support.replies import assert_calls_in_qwens_form
from tests.support.tiny_companions import encoded, file_of, noise
from tests.support.workers import Worker

# The first test to run pays for building the portable engine.
pytestmark = [pytest.mark.slow, pytest.mark.timeout(3000)]

# Without these, a Linux system runs no C++ program at all.
SYSTEM_LIBRARIES = re.compile(r"lib(c|m|dl|rt|util|pthread|gcc_s|stdc\+\+)\.so|ld-linux")


def mapped_files(process):
    return [entry.path for entry in process.memory_maps()]


def variant_of(server):
    return re.search(r"loaded CPU backend from .*libggml-cpu-(\w+)\.so", server.log)[1]


def test_it_sees_images_gives_embeddings_and_shows_its_pages(machine, model, companions):
    flags = ("--mmproj", companions["fixed"], "--embeddingsmodel", companions["embedder"])
    with machine.serve(model, *flags) as server:
        images = [encoded(file_of(noise(), form)) for form in ("PNG", "JPEG", "WEBP", "GIF", "BMP")]
        assert server.generate(images=images)["prompt_tokens"] > 5 * 16
        assert len(server.http.post("/api/embed", json={"input": "a"}).json()["embeddings"]) == 1
        assert "/v1/embeddings" in server.http.get("/docs").text
        assert server.http.get("/web/vendor/editor.js").is_success


def test_it_hears_what_it_says(machine, whisper, voice):
    assert_hears_what_it_says(machine, whisper, voice)


def test_it_reads_a_familys_own_tool_calls_and_holds_them_to_their_schema(machine, model):
    assert_calls_in_qwens_form(machine, model)


def test_alone_it_answers_and_leaves_no_process_behind(new_machine, starter):
    model = new_machine.home / "modèle 模型.gguf"
    model.symlink_to(starter)
    config = new_machine.home / "配置.kcpps"
    config.write_text(json.dumps({"model_param": model.name, "contextsize": 512}))
    with new_machine.serve(config, "--skiplauncher", "--usecpu") as server:
        assert "modèle 模型.gguf" in server.log
        assert "four" in server.generate(prompt="One, two, three,", temperature=0)["text"]
        assert server.chat("Hi").json()["choices"][0]["message"]["content"]
        children = server.children()
        ours = (str(new_machine.unpacked), "/usr/lib", "/lib", "[")
        for path in (path for child in children for path in mapped_files(child)):
            assert path.startswith(ours) and not re.search("Qt6|libGL|libEGL|libX11|glib-2", path)
            assert "python" not in path or path.startswith(ours[0])
        server.process.terminate()
        assert server.process.wait() == 0
        assert "WARNING" not in server.log
    wait_for(lambda: all(map(is_gone, children)))
    assert not list(new_machine.temporary.iterdir())


def test_a_double_click_opens_the_window(machine):
    with Display() as display, machine.start(env={"DISPLAY": display.name}) as process:
        window = display.window_of(process)
        children = psutil.Process(process.pid).children(recursive=True)
        display.xdotool("windowfocus", "--sync", window, "key", "ctrl+q")
        assert process.wait() == 0
        assert "Traceback" not in process.stderr.read()
        wait_for(lambda: all(map(is_gone, children)))


def test_a_config_that_a_desktop_drops_on_it_runs_in_the_window(machine, model, tmp_path):
    config = tmp_path / "dropped.kcpps"
    config.write_text(json.dumps({"model_param": str(model), "port": 0}))
    with Display() as display:
        desktop = {"DISPLAY": display.name, "DESKTOP_STARTUP_ID": "files-1"}
        with machine.start(config, env=desktop) as process:
            try:
                assert process.stdout.readline().startswith("Ready at")
                assert display.windows()
            finally:
                process.kill()


def test_the_release_smoke_test_passes(executable, starter, tmp_path):
    (tmp_path / "models").mkdir()
    (tmp_path / "models" / os.path.basename(starter)).symlink_to(starter)  # noqa: PTH119
    assert "four" in smoke.check(executable, tmp_path, window=True)
    shutil.rmtree(tmp_path)


def test_repeated_kills_leave_no_process_and_take_no_disk(machine, model):
    def bytes_used():
        files = (x for folder in (machine.home, machine.temporary) for x in folder.rglob("*"))
        # The log has a limit of its own, and a server's record varies in length.
        return sum(x.lstat().st_size for x in files if x.parent.name not in ("logs", "running"))

    used = []
    for _ in range(3):
        with machine.serve(model, "--contextsize", 256) as server:
            children = server.children()
        wait_for(lambda children=children: all(map(is_gone, children)))
        used.append(bytes_used())
    # The first may still find an earlier test's server dying.
    assert len(set(used[1:])) == 1
    assert len([*machine.home.rglob("running/*.json")]) == 1
    assert sum(x.stat().st_size for x in machine.temporary.rglob("*") if x.is_file()) < 100
    machine.run("--version")
    assert not list(machine.temporary.iterdir())


def test_ctrl_c_in_a_terminal_is_quiet(machine, model):
    controller, terminal = pty.openpty()
    command = [machine.file, model, "--cli"]
    with subprocess.Popen(
        command,
        env=machine.environment,
        stdin=terminal,
        stdout=terminal,
        stderr=terminal,
        start_new_session=True,
    ) as process:
        os.close(terminal)
        shown = b""
        while b">" not in shown:
            shown += os.read(controller, 4096)
        # Python misses a signal that comes between the prompt and its wait for a key.
        (application,) = psutil.Process(process.pid).children()
        wait_for(lambda: application.status() == psutil.STATUS_SLEEPING)
        os.killpg(process.pid, signal.SIGINT)
        try:
            assert process.wait(PATIENCE_S) in (0, 130)
        finally:
            process.kill()
    with contextlib.suppress(OSError), os.fdopen(controller, "rb", 0) as screen:
        while more := screen.read(4096):
            shown += more
    assert b"Traceback" not in shown and b"PYI-" not in shown


@pytest.mark.parametrize("library_path", [{}, {"LD_LIBRARY_PATH": "/my/libraries"}])
def test_programs_that_it_starts_get_the_users_environment(machine, model, tmp_path, library_path):
    browser = tmp_path / "browser"
    browser.write_text(
        f"#!/bin/sh\n/usr/bin/env > {tmp_path}/a && /bin/mv {tmp_path}/a {tmp_path}/browsed\n"
    )
    browser.chmod(0o755)
    on_ready = f"/usr/bin/env > {tmp_path}/b && /bin/mv {tmp_path}/b {tmp_path}/ready"
    own = library_path | {"BROWSER": str(browser)}
    with machine.serve(model, "--launch", "--onready", on_ready, env=own):
        for seen in (tmp_path / "browsed", tmp_path / "ready"):
            wait_for(seen.exists)
            variables = dict(line.split("=", 1) for line in seen.read_text().splitlines())
            added_by_the_shell = {k: variables[k] for k in ("PWD", "SHLVL", "_") if k in variables}
            assert variables == machine.environment | own | added_by_the_shell


@pytest.mark.parametrize(("processor", "variant"), [("Nehalem", "sse42"), ("Haswell", "haswell")])
def test_an_older_processor_gets_its_own_variant(machine, model, processor, variant):
    if not (qemu := shutil.which("qemu-x86_64")):
        pytest.skip("needs qemu-user")
    wrapper = {"PANNIER_ENGINE_WRAPPER": f"{qemu} -cpu {processor}"}
    with machine.serve(model, "--contextsize", 256, "--debugmode", env=wrapper) as server:
        assert server.generate(grammar=forcing("hello"))["text"] == "hello"
        # Had it started itself again, it would have left qemu.
        assert server.engine().exe() == os.path.realpath(qemu)
        assert variant_of(server) == variant


@pytest.mark.parametrize(
    ("flag", "variants"),
    [("--failsafe", {"x64"}), ("--noavx2", {"sse42", "sandybridge", "ivybridge", "piledriver"})],
)
def test_a_flag_forces_a_plainer_variant(machine, model, flag, variants):
    with machine.serve(model, "--contextsize", 256, "--debugmode", flag) as server:
        assert server.generate(grammar=forcing("hello"))["text"] == "hello"
        assert variant_of(server) in variants
    report = json.loads(machine.run("devices", flag, "--json").stdout)
    assert (report["cpu_variant"] in variants, report["tuned_kernels"]) == (True, None)


def test_its_engine_has_the_tuned_kernels(machine):
    expected = True if "avx2" in cpu_identity().split() else None
    assert json.loads(machine.run("devices", "--json").stdout)["tuned_kernels"] is expected


def test_the_other_commands_have_what_they_need(machine, model):
    plan = machine.run("plan", "--example", "72b", "--gpus", "24G,10G", "--json")
    assert json.loads(plan.stdout)["fits"]
    assert "F32" in machine.run("inspect", model).stdout
    offline = machine.run("pull", "starter", env={"HF_HUB_OFFLINE": "1"})
    assert_explained(offline, 2, "Could not download")
    with Worker() as worker, machine.serve(model, "--rpctargets", worker.endpoint) as server:
        assert "5 of 5 layers on GPU" in server.log and server.generate()


def test_it_downloads_converts_and_quantises(machine, tmp_path):
    with Hub() as hub:
        hub.add("a/tiny", {path.name: path for path in write_checkpoint(tmp_path).iterdir()})
        converted = machine.run("convert", "a/tiny", env={"HF_ENDPOINT": hub.url}).stdout.strip()
    (tmp_path / "text").write_text("hello " * 99)
    texts = ("--calibration", tmp_path / "text", "--text", tmp_path / "text")
    assert "KL divergence" in machine.run("quantize", converted, "ü.gguf", "Q4_0", *texts).stdout
    assert "yes, in RAM" in machine.run("models", ".").stdout


def test_it_asks_no_more_of_the_system_than_the_docs_say(machine):
    files = linkage.elf_files(machine.unpacked)
    names = [path.name for path in files]
    # PyAV's modules share names across its packages, and its libXau is empty, unlike Pillow's.
    once = [x.name for x in files if not re.search(r"/av/|/av\.libs/libXau", x.as_posix())]
    assert len(set(once)) == len(once), "a library is there twice"
    assert sum(name.startswith("libggml-cpu-") for name in names) >= 12
    for path in files:
        if not re.search("PySide6|libxcb|cuda|vulkan", str(path.relative_to(machine.unpacked))):
            lacking = set(linkage.needs_of(path).libraries) - set(names)
            assert all(map(SYSTEM_LIBRARIES.match, lacking)), (path, lacking)
    glibc = ".".join(map(str, linkage.MINIMUM_VERSIONS["GLIBC"]))
    assert f"glibc {glibc}" in (CHECKOUT / "docs/reference/executable.md").read_text()
    if os.confstr("CS_GNU_LIBC_VERSION") > "glibc 2.36":
        pytest.skip("a build on a system this new needs more, and is no release")
    latest = linkage.latest_versions([*files, machine.file])
    assert latest.keys() == linkage.MINIMUM_VERSIONS.keys()
    for family, (version, path) in latest.items():
        assert version <= linkage.MINIMUM_VERSIONS[family], path


def test_no_cpu_variant_shares_a_static_with_another(machine):
    """All are opened to be scored, and a unique symbol would lead into the first one's code."""
    variants = [x for x in linkage.elf_files(machine.unpacked) if "libggml-cpu-" in x.name]
    symbols = subprocess.check_output(["nm", "--dynamic", "--demangle", *variants], text=True)
    assert "ggml_backend_score" in symbols
    assert re.findall(r"(?m)^\w+ u (?!std::).*", symbols) == []


def test_it_holds_the_licences_of_its_parts(machine):
    text = (machine.unpacked / "_internal" / "THIRD-PARTY-LICENSES.txt").read_text()
    for part in (
        "llama.cpp",
        "LESSER GENERAL PUBLIC",
        "numpy",
        "fastapi",
        "llguidance",
        "Lohmann",
        "PYTHON SOFTWARE",
        "whisper.cpp",
        "FFmpeg",
        "\nmisaki ",
        "THIRD PARTY SOFTWARE NOTICES",
    ):
        assert part in text


def test_it_holds_no_video_codec_and_no_espeak(machine):
    """They are under the GPL. Libraries of a few kilobytes stand in for x264 and x265."""
    sizes = {x.name: x.stat().st_size for x in machine.unpacked.rglob("*")}
    codecs = [size for name, size in sizes.items() if re.match(r"libx26[45]", name)]
    assert len(codecs) == 2 and max(codecs) < 200_000
    assert [name for name in sizes if re.search("espeak|phonemizer", name)] == []
