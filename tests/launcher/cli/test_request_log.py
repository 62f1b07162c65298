"""Where the request log goes, and what it will not write to."""

import json
import os
import subprocess
from dataclasses import fields
from pathlib import Path

import httpx
import pytest

from launcher.cli.console import log_file
from launcher.cli.console.log_file import LogFile, log_file_path
from launcher.settings.resolve import load_settings
from runtime.errors import UsageError
from runtime.logs.entries import Entry, Usage
from runtime.logs.formats import as_json, as_text
from runtime.protocol import Finished, FinishReason
from runtime.serving.usage import usage_of
from tests.support.pannier import COMMAND, PATIENCE_S, Server, forcing, free_port
from tests.support.system import OWN_TERMINAL, ask_to_stop, is_private, windows_lacks

LINE = as_text(Entry("start", "Listening."))


@pytest.mark.parametrize(
    ("name", "existing"),
    [(".profile", None), ("notes.log", "notes.log"), ("a.log", "a.1.log"), ("gone/a.log", None)],
)
def test_a_config_cannot_aim_the_log_at_a_users_file(tmp_path, name, existing):
    (config := tmp_path / "a.kcpps").write_text(json.dumps({"logfile": str(tmp_path / name)}))
    if existing:
        (tmp_path / existing).write_text("My own words")
    before, notices = {x: x.read_text() for x in tmp_path.iterdir()}, []
    assert log_file_path(load_settings({"config": str(config)}, {}), notices.extend) is None
    assert "No log file is written" in notices[0]
    assert {x: x.read_text() for x in tmp_path.iterdir()} == before


@pytest.mark.parametrize("form", [as_text, as_json])
def test_a_flag_goes_on_with_an_earlier_log_and_with_no_other_file(tmp_path, form):
    settings = load_settings({"logfile": str(path := tmp_path / "requests")}, {})
    path.write_text(form(Entry("load", "Now serving a.gguf.")))
    assert log_file_path(settings, print).samefile(path)
    path.write_text("My own words")
    with pytest.raises(UsageError, match="not a request log"):
        log_file_path(settings, print)


def test_the_file_is_bounded_and_may_be_moved_away(tmp_path, monkeypatch):
    monkeypatch.setattr(log_file, "ROTATION_BYTES", 10 * len(LINE))
    file = LogFile(path := tmp_path / "a.log", pytest.fail)
    for _ in range(35):
        file.write(LINE)
    assert {x.name: x.read_text().count("\n") for x in tmp_path.iterdir()} == {
        "a.log": 5,
        "a.1.log": 10,
    }
    path.rename(tmp_path / "moved")
    file.write(LINE)
    assert path.read_text() == LINE and is_private(path)


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="There is no /dev/full")
def test_a_full_disk_is_told_of_once():
    complaints = []
    file = LogFile(Path("/dev/full"), complaints.append)
    assert not any(file.write(LINE) for _ in range(3))
    assert len(complaints) == 1 and "No space left" in complaints[0]


@pytest.mark.slow
@windows_lacks("named pipes among its files")
def test_a_file_that_hangs_stalls_no_request_and_not_the_stop(model, tmp_path):
    os.mkfifo(path := tmp_path / "hung.log")
    with Server(model, "--logfile", path) as server:
        assert server.generate() and server.generate()
        assert server.stop() == 0


def test_without_a_file_stdout_has_json_and_nothing_else(model):
    flags = ("--logformat", "json", "--logprompts", "--port", str(port := free_port()))
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "encoding": "utf-8"}
    with subprocess.Popen([*COMMAND, model, *flags], **pipes, **OWN_TERMINAL) as process:
        try:
            first = process.stdout.readline()
            body = {"prompt": "x" * 400 + "\nend", "grammar": forcing("a\nb"), "max_length": 9}
            url = f"http://127.0.0.1:{port}/api/v1/generate"
            httpx.post(url, json=body, timeout=PATIENCE_S, trust_env=False)
            ask_to_stop(process)
            entries = [json.loads(line) for line in (first, *process.stdout)]
            assert "Ready at" in process.stderr.read()
        finally:
            process.kill()
    assert [x["event"] for x in entries] == ["load", "start", "request", "stop"]
    assert (entries[2]["prompt"], entries[2]["replies"]) == (f"...{'x' * 296}\nend", ["a\nb"])


def test_the_line_says_why_little_was_reused():
    finished = Finished(1, FinishReason.LENGTH, 900, reuse_note="The prompt changed at token 4.")
    entry = Entry("request", usage=usage_of([finished]))
    assert as_text(entry).endswith("ended by length. The prompt changed at token 4.\n")
    assert json.loads(as_json(entry))["reuse_note"] == finished.reuse_note


def test_every_key_of_the_json_is_in_the_manual():
    manual = (Path(__file__).parents[3] / "docs/reference/monitoring.md").read_text("utf-8")
    keys = {x.name for x in (*fields(Entry), *fields(Usage))} - {"usage", "is_routine"}
    assert [key for key in keys if f"`{key}`" not in manual] == []
