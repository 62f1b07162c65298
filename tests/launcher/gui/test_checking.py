import psutil
import pytest
from PySide6.QtWidgets import QApplication

from tests.support.pannier import is_gone
from tests.support.window import until

pytestmark = pytest.mark.slow


def test_help_runs_the_checks_and_copies_their_report(start):
    user = start()
    user.menu("Check this machine")
    user.press("Start")
    user.sees("Copy report")
    assert "Passed: logits, CPU" in user.dialog.lines.toPlainText()
    user.press("Copy report")
    assert "ok      logits    CPU" in QApplication.clipboard().text()
    user.press("Close")
    until(lambda: not user.dialog)


def test_cancel_leaves_no_process_and_no_model(start, tmp_path, monkeypatch):
    for name in ("TMPDIR", "TEMP"):
        monkeypatch.setenv(name, str(tmp_path))
    user = start()
    user.settled()
    user.menu("Check this machine")
    user.press("Start")
    user.sees("Checking CPU")
    assert list(tmp_path.rglob("check.gguf"))
    jobs = [x for x in psutil.Process().children() if "launcher.cli.for_window.job" in x.cmdline()]
    family = [x for job in jobs for x in (job, *job.children(recursive=True))]
    user.press("Cancel")
    until(lambda: not user.dialog and all(map(is_gone, family)))
    assert not list(tmp_path.rglob("check.gguf"))


def test_a_running_server_is_not_disturbed(start, model):
    user = start(model)
    user.launch()
    user.menu("Check this machine")
    user.sees("Stop what is running first")
    assert user.window.server.active
