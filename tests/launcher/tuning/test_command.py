import json
import re

import psutil
import pytest

from tests.support.machine_load import set_others_load
from tests.support.pannier import assert_explained, run


@pytest.mark.slow
def test_the_plan_gives_the_measured_speed_until_it_is_forgotten(model, tmp_path, idle_machine):
    home = {"PANNIER_HOME": str(tmp_path)}

    def estimate():
        return json.loads(run("plan", model, "--json", env=home).stdout)["estimated_tokens_per_s"]

    before, result = estimate(), run("tune", model, "--seconds", 3, env=home)
    assert result.returncode == 0, result.stderr
    measured = re.search(r"Fastest: .* writes ([\d.]+) tokens", result.stdout)
    assert estimate() == pytest.approx(float(measured[1]), abs=0.1)
    assert run("tune", model, "--forget", env=home).stdout == "The tuning is forgotten.\n"
    assert estimate() == before


def test_a_busy_machine_is_named_and_nothing_is_stored(model, tmp_path, monkeypatch):
    set_others_load(psutil.cpu_count(), tmp_path / "load", monkeypatch)
    result = run("tune", model, "--threads", 1, env={"PANNIER_HOME": str(tmp_path)})
    assert_explained(result, 2, "Other programs are using")
    assert not (tmp_path / "tuning").exists()


def test_a_budget_must_be_a_number(model):
    assert_explained(run("tune", model, "--seconds", "5m"), 2, "whole number")
