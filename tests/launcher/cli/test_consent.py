import json

import pytest

from launcher.settings.config_file import read_config_file
from launcher.settings.consent import consented
from launcher.settings.options import ALL_OPTIONS, server
from launcher.settings.resolve import resolve
from launcher.settings.swapping import swapped_settings
from tests.support.pannier import Server, run, wait_for

ASKED = {
    "onready": "calc",
    "remotetunnel": True,
    "mcpfile": "a.json",
    "searchurl": "http://a.test",
    "hordekey": "secret-key",
    "hordeurl": "http://a.test",
}


@pytest.fixture
def config(tmp_path, monkeypatch):
    monkeypatch.setenv("PANNIER_HOME", str(tmp_path))

    def write(**values):
        (path := tmp_path / "a.kcpps").write_text(json.dumps(values))
        return read_config_file(path)

    return write


def in_force(file, **flags):
    return consented(resolve(file, {}, flags)).chosen.keys() & ASKED.keys()


def test_consent_is_given_once_for_one_content(config):
    assert ASKED.keys() == {option.key for option in ALL_OPTIONS if option.needs_consent}
    notices = resolve(file := config(**ASKED), {}, {}).notices
    assert sum("--trustconfig" in x for x in notices) == len(ASKED) and "secret" not in str(notices)
    assert in_force(file) == set()
    assert in_force(file, hordekey="mine", hordeurl="http://b.test") == {"hordekey", "hordeurl"}
    assert in_force(file, trustconfig=True) == in_force(file) == ASKED.keys()
    assert resolve(file, {}, {}).notices == ()
    assert in_force(config(**ASKED, port=1)) == set()


def test_a_key_that_may_be_for_the_configs_horde_does_not_go_to_the_public_one(config):
    assert in_force(config(hordeurl="http://a.test"), hordekey="mine") == set()
    assert in_force(config(hordekey="theirs"), hordekey="mine") == {"hordekey"}


def test_it_does_not_reach_another_folders_mcp_file(config, tmp_path):
    file = config(mcpfile="tools.json")
    agreed = consented(resolve(file, {}, {"trustconfig": True}))
    assert agreed.chosen["mcpfile"].value == str(tmp_path / "tools.json")
    (tmp_path / "other").mkdir()
    assert in_force(read_config_file(file.path.rename(tmp_path / "other" / "a.kcpps"))) == set()


def test_the_old_hordeconfig_needs_it_too(config):
    assert in_force(config(hordeconfig=["name", "80", "512", "key", "worker"])) == set()


def test_a_swap_changes_neither_these_nor_the_rate_limit(config):
    running = resolve(None, {}, {"ratelimit": 5})
    swapped = swapped_settings(running, None, config(**ASKED, ratelimit=1))
    assert (swapped[server.RATE_LIMIT], swapped.chosen.keys() & ASKED.keys()) == (5, set())


@pytest.mark.slow
def test_an_export_is_trusted_only_if_its_source_was(config, model, tmp_path):
    run(config(model=str(model), onready="mkdir theirs").path, "--exportconfig", "b", cwd=tmp_path)
    assert in_force(read_config_file(tmp_path / "b.kcpps")) == set()
    run(model, "--onready", "mkdir mine", "--exportconfig", "c", cwd=tmp_path)
    with Server(tmp_path / "c.kcpps", cwd=tmp_path):
        wait_for((tmp_path / "mine").exists)
