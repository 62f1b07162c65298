import json
from pathlib import Path

import pytest

from tests.release import conversation, digests
from tests.support.pannier import Server, json_of, run


@pytest.mark.parametrize(
    ("name", "flag"), [("saved.kcpps", "--exportconfig"), ("saved.kcppt", "--exporttemplate")]
)
def test_a_config_means_what_it_meant_and_is_saved_again_whole(released, tmp_path, name, flag):
    path, then = released.restore(name, tmp_path / name), released["configs"][name]
    today = json_of("config", name, cwd=tmp_path)
    assert then["settings"].items() <= today["settings"].items()
    assert then["sources"].items() <= today["sources"].items()
    assert today["unknown_keys"] == then["unknown_keys"]
    run(name, flag, f"again-{name}", cwd=tmp_path, check=True)
    before, after = (json.loads(x.read_bytes()) for x in (path, tmp_path / f"again-{name}"))
    assert {*before.pop("pannier")["automatic"]} <= {*after["pannier"]["automatic"]}
    assert before.items() <= after.items()


def test_the_library_keeps_its_folders(released, home, tmp_path):
    path = released.restore("library.json", home / "library.json", tmp_path)
    folders = [*map(Path, json.loads(path.read_bytes())["folders"])]
    for each in folders:
        each.mkdir()
    assert [*map(Path, json_of("models")["folders"])] == folders != []


def test_story_slots_load_and_outlast_another_save(released, model, tmp_path):
    path = released.restore("slots.jsondb", tmp_path / "slots.jsondb")
    before = json.loads(path.read_bytes())
    with Server(model, "--contextsize", 256, "--savedatafile", path) as server:
        for slot in ("0", "1"):
            loaded = server.http.post("/api/extra/data/load", json={"slot": slot}).json()
            assert loaded["data"] == before[slot]
        assert server.http.post("/api/extra/data/save", json={"slot": 5, "data": "x"}).is_success
    assert before.items() < json.loads(path.read_bytes()).items()


def test_a_tuning_is_found_and_applied(released, folder):
    model = folder / "model.gguf"
    stored = json.loads((released.folder / "files" / "tuning.json").read_bytes())
    flags = [word for key, value in stored["values"].items() for word in (f"--{key}", value)]
    before = json_of("plan", model, *flags)["estimated_tokens_per_s"]
    name = digests.tuning_name(model, json_of("devices"))
    released.restore("tuning.json", folder / "pannier_home" / "tuning" / name)
    plan = json_of("plan", model)
    assert plan["estimated_tokens_per_s"] == pytest.approx(
        before * stored["speed_factor"], rel=0.02
    )
    (notice,) = (x for x in plan["notices"] if "Tuned for this machine" in x)
    assert all(str(value) in notice for value in stored["values"].values())


def test_memory_ceilings_are_found_and_kept_to(released, home, starter, workers):
    flags = ("--rpctargets", workers[0].endpoint)
    name = digests.ceilings_name(Path(starter), json_of("devices", *flags))
    path = released.restore("ceilings.json", home / "ceilings" / name)
    plan = json_of("plan", starter, *flags)
    assert any("ran out of memory here before" in notice for notice in plan["notices"])
    used = sum(plan["devices"][0][f"{x}_bytes"] for x in ("weights", "cache", "compute", "other"))
    assert 0 < used <= json.loads(path.read_bytes())["ceiling_bytes"]["RPC0"]


def test_a_saved_conversation_serves_for_as_long_as_the_engine_stays(released, home, tmp_path):
    model, then = conversation.write_small_model(tmp_path), released["conversation"]
    name = f"{digests.conversation_prefix(model, then['engine'])}-0.conversation"
    released.restore("saved.conversation", home / "conversations" / name)
    is_same_engine = json_of("devices")["engine"] == then["engine"]
    assert conversation.cached_tokens(model) == (then["cached"] if is_same_engine else 0)
