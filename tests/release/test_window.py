import json

from tests.support.tiny_models import write_model


def test_the_window_opens_as_it_was_left(released, start, home, tmp_path):
    write_model(tmp_path / "model.gguf")
    config = released.restore("opened.kcpps", tmp_path / "opened.kcpps")
    path = released.restore("window.json", home / "window.json", tmp_path)
    before = json.loads(path.read_bytes())
    user = start()
    assert user.settings.config_path == config
    chosen = {key: each.value for key, each in user.settings.chosen.items()}
    assert chosen == before["settings"]["values"]
    assert not user.window.document.unreviewed
    assert [user.window.width(), user.window.height()] == before["size"]
    user.set("contextsize", "1024")
    user.quit()
    after = json.loads(path.read_bytes())
    assert after["settings"]["values"]["contextsize"] == 1024
    for key in ("theme", "approvals", "config_digest", "changed"):
        assert after[key] == before[key]
    assert len(after["recent"]) == len(before["recent"])
