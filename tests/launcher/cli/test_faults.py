import os
import shlex
import socket
import subprocess

import pytest

from runtime import __version__
from tests.support.pannier import COMMAND, assert_explained, run
from tests.support.system import windows_lacks
from tests.support.tiny_models import write_model


def test_version_and_help():
    assert run("--version").stdout == f"{__version__}\n"
    text = run("--help").stdout
    assert all(part in text for part in ("Examples:", "Hardware:", "--contextsize N"))
    assert "--sdmodel" not in text


@pytest.mark.parametrize(
    "arguments",
    [pytest.param((), marks=windows_lacks("a session without a display")), ("--skiplauncher",)],
)
def test_nothing_to_run(arguments):
    assert_explained(run(*arguments), 2, "nothing to run", "--starter")


def test_a_missing_model(tmp_path):
    assert_explained(run("gone.gguf", cwd=tmp_path), 2, str(tmp_path / "gone.gguf"), "--model")
    assert_explained(run(tmp_path), 2, "is a folder")
    assert_explained(run("x" * 5000), 2, "not found")


def test_a_port_in_use(model):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert_explained(run(model, port), 2, f"Port {port} is already in use", "--port")


def test_a_host_that_is_not_this_machine(model):
    assert_explained(run(model, "--host", "192.0.2.1"), 2, "not an address of this machine")


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"", "empty"),
        (b"\n<!DOCTYPE html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b'{"error":"Invalid username or password."}', "server's error message"),
        (b"GGUF\3\0\0\0\1" + bytes(200), "turns into zeros"),
        (b"tjgg\3\0\0\0", "GGML format"),
        (b'\x10\0\0\0\0\0\0\0{"__metadata__"', "safetensors"),
        (b"GGUF\3\0\0\0\1", "incomplete"),
        (b"GGUF\1\0\0\0", "version 1"),
        (b"GGUF\3\0\0\0" + b"\xff" * 16, "18,446,744,073,709,551,615 tensors"),
    ],
)
def test_a_file_that_is_no_model(tmp_path, content, words):
    path = tmp_path / "model.gguf"
    path.write_bytes(content)
    assert_explained(run(path, "--port", 0), 3, words)


@pytest.mark.parametrize("mode", [("--port", 0), ("--prompt", "Hi")])
def test_a_download_that_was_cut_short(model, tmp_path, mode):
    path = tmp_path / "cut.gguf"
    path.write_bytes(model.read_bytes()[:-5000])
    assert_explained(run(path, *mode), 3, "incomplete", "again")


def test_a_model_that_the_engine_turns_down_leaves_its_log(tmp_path):
    path = write_model(tmp_path / "new.gguf", metadata={"general.architecture": "llama9"})
    result = run(path, "--port", 0, env={"PANNIER_HOME": str(tmp_path)})
    assert_explained(result, 3, "llama9", str(tmp_path / "logs" / "engine.log"))
    assert "unknown model architecture" in (tmp_path / "logs" / "engine.log").read_text()


def test_a_model_without_a_vocabulary(tmp_path):
    assert_explained(
        run(write_model(tmp_path / "m.gguf", vocabulary=False), "-p", "Hi"), 3, "no vocabulary"
    )


def test_a_mistyped_command():
    assert_explained(run("confg"), 2, "Did you mean pannier config?")


def test_a_reader_that_has_left_is_no_fault():
    reading, writing = os.pipe()
    os.close(reading)
    result = subprocess.run([*COMMAND, "--help"], stdout=writing, stderr=subprocess.PIPE)
    os.close(writing)
    assert (result.returncode, result.stderr) == (141, b"")


@windows_lacks("/dev/full, and a shell that can close a stream")
@pytest.mark.parametrize(
    ("redirection", "exit_code"), [(">/dev/full", 2), ("--cli <&-", 0), ("2>&-", 0)]
)
def test_full_or_closed_streams(model, redirection, exit_code):
    command = f"{shlex.join([*COMMAND, str(model)])} -p Hi {redirection}"
    assert_explained(subprocess.run(command, shell=True, capture_output=True, text=True), exit_code)
