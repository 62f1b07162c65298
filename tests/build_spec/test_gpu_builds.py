import re
import sys

import pytest

from build_spec import gpu_checks
from build_spec.prerequisites import SetupError
from build_spec.simulated_cuda import ARCHITECTURES
from build_spec.steps import CHECKOUT


def test_a_release_has_ptx_and_the_simulated_backend_has_its_architectures():
    workflow = (CHECKOUT / ".github" / "workflows" / "release.yml").read_text()
    released = re.search(r"CUDA_ARCHITECTURES: (\S+)", workflow)[1].split(";")
    # PTX of an architecture with a letter runs on that one alone.
    assert any(re.fullmatch(r"\d+-virtual", each) for each in released)
    assert {int(re.match(r"\d+", each)[0]) * 10 for each in released} == set(ARCHITECTURES)


@pytest.mark.skipif(sys.platform == "win32", reason="the script is for Linux")
def test_offline_checks_go_on_where_time_ran_out_and_past_a_failure(tmp_path, monkeypatch):
    ran, gate = tmp_path / "ran", tmp_path / "gate"
    steps = [
        gpu_checks._Step("build", ("sh", "-c", f"echo build >> {ran}"), is_needed=True),
        gpu_checks._Step("slow", ("sh", "-c", f"test -e {gate} || exec sleep 600")),
        gpu_checks._Step("fails", ("sh", "-c", "echo wrong logits; exit 1")),
        gpu_checks._Step("last", ("sh", "-c", f"echo last >> {ran}")),
    ]
    monkeypatch.setenv("PANNIER_BUILD_CACHE", str(tmp_path))
    (gpu_checks._work_folder("cpu") / "engine").mkdir(parents=True)
    monkeypatch.setattr(gpu_checks, "_steps", lambda *_: steps[:1])
    assert gpu_checks.run("cpu", 600, None) == 0
    monkeypatch.setattr(gpu_checks, "_steps", lambda *_: steps)
    assert gpu_checks.run("cpu", 0.1, None) == gpu_checks.UNFINISHED
    gate.touch()
    assert gpu_checks.run("cpu", 600, tmp_path / "logs") == 1
    assert ran.read_text().split() == ["build", "last"]
    assert (tmp_path / "logs" / "fails.log").read_text() == "wrong logits\n"


def test_offline_checks_say_how_to_get_their_kit(tmp_path, monkeypatch):
    monkeypatch.setenv("PANNIER_BUILD_CACHE", str(tmp_path))
    monkeypatch.setattr(gpu_checks, "_SOURCE", tmp_path / "absent")
    with pytest.raises(SetupError, match="gpu_checks pack"):
        gpu_checks.run("cuda", 600, None)
