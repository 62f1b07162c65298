import json
import re

import pytest

from launcher.settings.config_file import MAX_FILE_BYTES
from launcher.settings.options import server
from launcher.settings.paths import find_setting
from launcher.settings.saving import to_document
from launcher.settings.values import Settings, Source
from runtime.errors import UsageError
from tests.support.settings import chosen, settings_of
from tests.support.system import QUOTE

CLEAN = {
    "model_param": "C:/modèles/a.gguf",
    "gpulayers": 33,
    "usemlock": True,
    "tensor_split": [3, 1],
}
CLEAN_TEXT = json.dumps(CLEAN, indent=1, ensure_ascii=False)


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN_TEXT.encode("utf-8-sig"),
        CLEAN_TEXT.encode("utf-16"),
        CLEAN_TEXT.encode("utf-16-be"),
        CLEAN_TEXT.replace("\n", "\r\n"),
        CLEAN | {"gpulayers": " 33", "usemlock": 1, "tensor_split": ["3", "1.0"]},
        CLEAN | {"gpulayers": 33.0, "usemlock": "True", "tensor_split": "3, 1"},
        CLEAN
        | {
            "lora": "",
            "threads": None,
            "ssl": ["", ""],
            "ropeconfig": "",
            "mmproj": False,
            "quiet": "0",
        },
    ],
)
def test_files_as_people_save_them_open_alike(saved):
    assert chosen(settings_of(file=saved)) == chosen(settings_of(file=CLEAN))


@pytest.mark.parametrize(
    ("file", "expected"),
    [
        ({"model": ["a.gguf", "b"], "model_param": ""}, {"model_param": "a.gguf"}),
        ({"model": "a.gguf", "model_param": "b.gguf"}, {"model_param": "b.gguf"}),
        ({"port": 7, "port_param": 8}, {"port": 8}),
        ({"port": 7, "port_param": 5001}, {"port": 7}),
        ({"usecublas": ["rowsplit", 1]}, {"usecuda": ("rowsplit", "1"), "splitmode": "row"}),
        ({"usecuda": None, "usecublas": ["0"]}, {}),
        ({"usecuda": ["lowvram"], "lowvram": False}, {"usecuda": ("lowvram",), "lowvram": True}),
        ({"usevulkan": []}, {"usevulkan": ()}),
        ({"blasbatchsize": 64}, {"batchsize": 64}),
        ({"blasbatchsize": 64, "batchsize": 512}, {}),
        ({"flashattention": False}, {"noflashattention": True}),
        ({"flashattention": False, "noflashattention": False}, {}),
        ({"useswa": False}, {"noswa": True}),
        ({"nommap": False}, {"usemmap": True}),
        ({"nommap": False, "usemmap": False}, {}),
        ({"noblas": True, "usecpu": False}, {"usecpu": True}),
        ({"promptlimit": 100}, {}),
        (
            {"quantkv": "3", "debugmode": True, "sdquant": True},
            {"quantkv": "bf16", "debugmode": 1, "sdquant": 2},
        ),
        ({"jinjathink": False, "password": 1234}, {"jinjathink": "false", "password": "1234"}),
        ({"hordeconfig": ["", "80"]}, {}),
        ({"hordeconfig": ["n", "0", "0", "key"]}, {"hordemodelname": "n"}),
        (
            {"sdconfig": ["s", "normal", "2", "quant"]},
            {"sdmodel": "s", "sdclamped": 512, "sdthreads": 2, "sdquant": 2},
        ),
        (
            {"sdnotile": True, "sdvaecpu": True, "sdclipl": "c"},
            {"sdtiledvae": 0, "sdvaedevice": -2, "sdclip1": "c"},
        ),
        (
            {"chatcompletionsadapter": "{'user_start': '\\n', 'x': None}"},
            {"chatcompletionsadapter": {"user_start": "\n", "x": None}},
        ),
        ({"exportconfig": "x", "version": True, "config": ["other.kcpps"], "unpack": "/"}, {}),
        ({"contextsize": 8192, "gpulayers": -1, "parallelrequests": 1}, {"contextsize": 8192}),
    ],
)
def test_what_a_file_means(file, expected):
    assert chosen(settings_of(file=file)) == expected


@pytest.mark.parametrize(
    ("file", "message"),
    [
        ('{\n"model": "C:\\models\\a.gguf"}', "line 2.*single backslash"),
        ('{"model": "C:\\temp\\new.gguf"}', '"model".*single backslashes'),
        ('{"a": 1,\n}', "comma after the last"),
        ('{"a": 1\n"b": 2}', "line 2.*comma is probably missing"),
        ("{'a': 1}", "straight double quotes"),
        ('{"a": True}', "lower case"),
        ('{// note\n"a": 1}', "no comments"),
        ('{"a": 1', "cut short"),
        ("```json\n{}\n```", "Remove the ```"),
        ({"tensor_split": "0,6 0,4"}, "decimals with a point"),
        ("<!DOCTYPE html>", "web page"),
        ("", "empty"),
        ("[]", "one JSON object"),
        ('{"model": "é"}'.encode("cp1252"), "encoding UTF-8"),
        (b"GGUF\3", "is a model"),
        ('{"a":' + "[" * 65 + "]" * 65 + "}", "64 levels"),
        pytest.param("[" * 10**6, "64 levels", id="deep"),
        pytest.param(b" " * (MAX_FILE_BYTES + 1), "16 MiB", id="large"),
        ({"contextsize": "lots"}, '"contextsize".*"lots".*whole number'),
        ({"blasbatchsize": [1]}, '"blasbatchsize"'),
        ({"threads": True}, '"threads"'),
        ({"password": ["s3cret", "x"]}, '"password".* cannot be that'),
        (
            {"chatcompletionsadapter": "{'a': __import__('os').getpid()}"},
            '"chatcompletionsadapter"',
        ),
        ({"pannier": {"format": 99}}, "Update Pannier"),
    ],
)
def test_a_broken_file_is_explained(file, message):
    with pytest.raises(UsageError, match=message):
        settings_of(file=file)


@pytest.mark.parametrize(
    ("line", "file", "expected"),
    [
        ("-c=8192", {"contextsize": 2048}, {"contextsize": 8192}),
        ("--gpul -1", {"gpulayers": 5}, {"gpulayers": -1}),
        ("--port 5001", {"port_param": 9}, {"port": 5001}),
        ("b.gguf", {"model_param": "a.gguf"}, {"model_param": "b.gguf"}),
        ("--usecpu", {"usecuda": ["0"]}, {"usecpu": True}),
        ("--usevulkan", {"noblas": True}, {"usevulkan": ()}),
        ("--flashattention", {"noflashattention": True}, {"noflashattention": False}),
        ("--no-lowvram", {"usecublas": ["lowvram"]}, {"usecuda": (), "lowvram": False}),
        ("--mmproj ''", {"mmproj": "p.gguf"}, {}),
    ],
)
def test_any_explicit_flag_beats_the_file(line, file, expected):
    assert chosen(settings_of(line, file)) == expected


@pytest.mark.parametrize(
    ("line", "stored", "source"),
    [
        ("", None, Source.ENVIRONMENT),
        ("", "", Source.ENVIRONMENT),
        ("", "file", Source.FILE),
        ("--password flag", "file", Source.FLAG),
    ],
)
def test_the_environment_fills_only_a_files_null(line, stored, source):
    settings = settings_of(line, {"password": stored}, {"KCPP_PASSWORD": "environment"})
    assert (settings[server.PASSWORD], settings.source(server.PASSWORD)) == (source.value, source)


@pytest.mark.parametrize(
    ("file", "notice"),
    [
        ({"host": ""}, "this machine alone.*--host 0.0.0.0"),
        ({"host": "0.0.0.0"}, "WARNING.*NO password"),
        ({"onready": "rm x"}, f"not run.*--onready {QUOTE}rm x{QUOTE}"),
        ({"flashattention": False}, "--flashattention"),
        ({"gpulayers": 0}, "--gpulayers -1"),
        ({"multiuser": False}, "--multiuser"),
        ({"allowhost": "*"}, "allowhost"),
        ({"sdmodel": "s", "musicllm": "t"}, "music.*image generation"),
        ({"remotetunnel": 1}, "through a tunnel.*--trustconfig"),
        ({"flash_attn": False}, 'Did you mean "flashattention"'),
        ({"no_mmap": True}, 'Did you mean "nommap"'),
        ({"ContextSize": 4096}, 'Did you mean "contextsize"'),
        ('{"threads": 1, "threads": 2}', '"threads" more than once'),
    ],
)
def test_one_notice(file, notice):
    (only,) = settings_of(file=file).notices
    assert re.search(notice, only)


@pytest.mark.parametrize(
    "file",
    [
        {key: value for key, value in to_document(Settings()).items() if key != "pannier"},
        {"sdthreads": 7, "sdtiledvae": 768, "embeddingsmaxctx": 0, "chatcompletionsadapter": None},
        {"host": "0.0.0.0", "password": "x"},
        {"from_a_later_version": 1, "contextshift": False},
    ],
)
def test_no_notice(file):
    assert settings_of(file=file).notices == ()


def test_a_relative_path_is_tried_here_and_then_beside_the_config(tmp_path, monkeypatch):
    here, beside = tmp_path / "here" / "m" / "a.gguf", tmp_path / "beside" / "m" / "a.gguf"
    for path in (here, beside):
        path.parent.mkdir(parents=True)
        path.touch()
    monkeypatch.chdir(tmp_path / "here")
    settings = Settings(config_path=tmp_path / "beside" / "x.kcpps")
    for path in (here, beside):
        assert find_setting(settings.search_path, "m\\a.gguf", "model") == path
        path.unlink()
    with pytest.raises(UsageError, match=f"{re.escape(str(here))}.*{re.escape(str(beside))}"):
        find_setting(settings.search_path, "m/a.gguf", "model")
