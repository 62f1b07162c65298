import json

import pytest

from tests.release import commands
from tests.release.environment import heeded_variables
from tests.release.recordings import recordings
from tests.release.shapes import lost
from tests.support.pannier import json_of
from tests.support.system import windows_lacks


@pytest.mark.parametrize(
    ("line", "then"),
    [
        pytest.param(line, then, id=f"{each.folder.name}: {line}")
        for each in recordings()
        for line, then in each["commands"].items()
    ],
)
def test_a_command_keeps_its_exit_code_and_json_keys(line, then, folder, hub, workers):
    today = commands.outcome(line, folder, hub, workers[0])
    assert today["exit"] == then["exit"]
    assert lost(then["shape"], today["shape"]) == []


@windows_lacks("a Ctrl-C that interrupts a read from a pipe")
def test_ctrl_c_in_a_chat_keeps_its_exit_code(released, folder):
    assert commands.exit_at_ctrl_c(folder) == released["signals"]["chat"]


def test_every_environment_variable_is_heeded(released, folder, hub):
    heeded = heeded_variables(folder, hub)
    assert [name for name in released["names"]["variables"] if not heeded[name]] == []


def test_every_config_key_is_understood(released, tmp_path):
    keys = dict.fromkeys([*released["names"]["config_keys"], "never_declared"])
    (config := tmp_path / "all.kcpps").write_text(json.dumps(keys))
    assert json_of("config", config)["unknown_keys"] == ["never_declared"]
