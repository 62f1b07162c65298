import json
import tempfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from launcher.settings import saving
from launcher.settings.options import ALL_OPTIONS
from runtime.errors import UsageError
from tests.support.settings import chosen, settings_of
from tests.support.system import IS_WINDOWS, is_private

CANDIDATES = (
    *(
        None,
        "",
        [],
        False,
        True,
        0,
        1,
        -1,
        2,
        "512",
        4096,
        8192,
        5001,
        0.5,
        "C:\\é 😀\\a.gguf",
        "q8_0",
    ),
    *(
        "row",
        "true",
        [0],
        [1.0, 0],
        ["lowvram", "0"],
        ["a", "1", "2", "k", "w"],
        ["a.pem", "b.pem"],
    ),
    *({"a": [0, False]}, "{'a': 1}", "x=CPU", "a=int:1", "0.0.0.0", "host", "full"),
)
# As the first release writes it. It must open whole in every later one.
FORMAT_1 = {
    "model": [],
    "model_param": "a.gguf",
    "contextsize": 8192,
    "gpulayers": -1,
    "parallelrequests": 1,
    "threads": 3,
    "theirs": 0,
    "pannier": {"format": 1, "automatic": ["contextsize", "gpulayers", "threads"]},
}


def readable_pairs():
    kinds = {option.key: option.kind for option in ALL_OPTIONS}
    kinds |= {old.key: old.kind or x.kind for x in ALL_OPTIONS for old in x.old_keys}
    for key, kind in kinds.items():
        for value in CANDIDATES:
            try:
                if not kind.is_unset(value):
                    kind.parse(value)
            except ValueError:
                continue
            if key not in ("hordeconfig", "sdconfig") or value == ["a", "1", "2", "k", "w"]:
                yield key, value
    yield from (("unknown", value) for value in CANDIDATES)


def saved(loaded, save=saving.save_config):
    with tempfile.TemporaryDirectory() as folder:
        return save(loaded, f"{folder}/out").read_bytes()


@settings(max_examples=150)
@given(st.lists(st.sampled_from(list(readable_pairs())), min_size=10, max_size=60).map(dict))
def test_load_save_load_changes_nothing(file):
    first = settings_of(file=file)
    second = settings_of(file=saved(first))
    assert chosen(second) == chosen(first)
    assert saved(second) == saved(first)
    assert json.loads(saved(first)).get("unknown", "absent") == file.get("unknown", "absent")


def test_a_value_chosen_although_it_is_the_default_stays_chosen():
    first = settings_of("--parallelrequests 1 --gpulayers 0 --nommap")
    assert chosen(settings_of(file=saved(first))) == chosen(first)


def test_format_1_opens_and_a_hand_edit_counts_as_a_choice():
    loaded = settings_of(file=FORMAT_1)
    assert chosen(loaded) == {"model_param": "a.gguf", "parallelrequests": 1, "threads": 3}
    assert loaded.kept == {"theirs": 0}


def test_the_file_means_the_same_to_koboldcpp():
    file = {
        "host": "",
        "port_param": 9,
        "noblas": True,
        "usecublas": ["0"],
        "onready": "x",
        "istemplate": True,
    }
    document = json.loads(saved(settings_of("--usevulkan --port 5001", file)))
    expected = {
        "host": "127.0.0.1",
        "port": 5001,
        "port_param": 5001,
        "usecuda": None,
        "usecpu": False,
    }
    assert (
        expected | {"parallelrequests": 1, "onready": "x", "istemplate": False}
    ).items() <= document.items()
    assert not {"noblas", "usecublas", "config", "exportconfig", "version"} & document.keys()


def test_a_template_holds_no_secret_and_nothing_of_this_machine():
    file = {
        "model": "C:\\Users\\private\\a.gguf",
        "mmproj": "https://me:private@example.com/p.gguf?token=private",
        "lora": ["/home/private/l.gguf"],
        "hordeconfig": ["name", "1", "2", "private", "private"],
        "contextsize": 4096,
        "api": {"key": "private", "path": "/home/private/x"},
        "gpu_name": "private",
        **dict.fromkeys(
            ("password", "adminpassword", "onready", "host", "device", "agent_api_key"), "private"
        ),
        "gpulayers": 7,
        "threads": 7,
        "usecuda": ["0"],
        "tensor_split": [1],
        "usemlock": True,
        "theirs": 1,
    }
    data = saved(settings_of(file=file), saving.save_template)
    document = json.loads(data)
    assert b"private" not in data
    assert (document["istemplate"], document["theirs"]) == (True, 1)
    assert chosen(settings_of(file=data)) == {
        "model_param": "a.gguf",
        "mmproj": "https://example.com/p.gguf",
        "lora": ("l.gguf",),
        "contextsize": 4096,
        "hordemodelname": "name",
        "hordegenlen": 1,
        "hordemaxctx": 2,
    }


def test_secrets_are_private_and_the_environments_stay_off_the_disk(tmp_path):
    assert "password" not in json.loads(saved(settings_of(environment={"KCPP_PASSWORD": "sesame"})))
    path = saving.save_config(settings_of("--password sesame"), str(tmp_path / "a"))
    assert path.name == "a.kcpps" and is_private(path)


def test_a_save_that_fails_leaves_the_old_file(tmp_path, monkeypatch):
    path = tmp_path / "a.KCPPS"
    path.write_text("old")

    def full_disk(_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr("os.fsync", full_disk)
    with pytest.raises(UsageError, match="No space left"):
        saving.save_config(settings_of(), str(path))
    assert {file: file.read_text() for file in tmp_path.iterdir()} == {path: "old"}


def test_a_template_never_replaces_a_config(tmp_path, monkeypatch):
    monkeypatch.setenv("USERPROFILE" if IS_WINDOWS else "HOME", str(tmp_path))
    assert saving.save_config(settings_of(), "~/a") == tmp_path / "a.kcpps"
    with pytest.raises(UsageError, match="would replace the config"):
        saving.save_template(settings_of(), "~/a.kcpps")
    with pytest.raises(UsageError, match="names a folder"):
        saving.save_config(settings_of(), "~/")
