import json
import shutil

import pytest

from tests.support.settings import chosen
from tests.support.window import until


@pytest.fixture
def other(tiny):
    return tiny["experts"]


def own(user):
    return {k: v for k, v in chosen(user.settings).items() if k != "model_param"}


def test_each_model_keeps_its_own_and_the_servers_are_shared(start, model, other):
    user = start()
    user.drop(model)
    user.set("contextsize", "512")
    user.set("port", "7000")
    user.drop(other)
    assert own(user) == {"port": 7000}
    user.sees("These settings stay with the previous model: Context size.")
    user.set("batchsize", "64")
    user.drop(model)
    assert own(user) == {"port": 7000, "contextsize": 512}
    user.sees("Remembered for this model: Context size.")
    user.quit()
    user = start(other, "--contextsize", 256)
    assert own(user) == {"batchsize": 64, "contextsize": 256}
    user.press("All automatic")
    user.drop(model)
    user.drop(other)
    assert own(user) == {}


def test_what_was_set_aside_can_be_brought_along_but_not_a_projector(
    start, model, other, companions
):
    user = start(model, "--contextsize", 512, "--mmproj", companions["fixed"])
    user.drop(other)
    user.press("Use them here too")
    assert own(user) == {"contextsize": 512}


def test_settings_made_before_any_model_stay(start, model):
    user = start("--contextsize", 512)
    user.drop(model)
    assert own(user) == {"contextsize": 512}


def test_a_configs_settings_are_for_its_own_model(start, config, model, other, home):
    user = start(config(gpulayers=50))
    user.settled()
    user.drop(other)
    assert own(user) == {"port": 0}
    user.drop(model)
    assert not user.window.document.workspace.has_unsaved_work
    user.quit()
    assert json.loads((home / "window.json").read_text())["by_model"] == {}


def test_a_config_whose_model_is_missing_keeps_its_settings_for_the_next(start, config, other):
    user = start(config(model_param="D:/theirs.gguf", contextsize=512))
    user.sees("Locate")
    user.drop(other)
    assert own(user) == {"port": 0, "contextsize": 512}


def test_switched_off_it_remembers_nothing(start, model, home, tmp_path):
    private = shutil.copy(model, tmp_path / "private.gguf")
    user = start()
    user.drop(private)
    user.set("contextsize", "512")
    user.settled()
    for answer in ("Cancel", "Forget"):
        assert user.button("Remember settings").isChecked()
        user.press("Remember settings")
        user.press(answer)
    until(lambda: not user.button("Remember settings").isChecked())
    user.drop(model)
    user.drop(private)
    user.settled()
    user.quit()
    assert not [x for x in home.rglob("*.json") if "private" in x.read_text()]
    assert chosen(start().settings) == {}
