"""Configs from real users. They are other people's data, so they stay outside the repository."""

import json

import pytest

from launcher.cli.main import main
from tests.support.pannier import Server, assert_explained, forcing, run
from tests.support.settings import chosen, settings_of
from tests.support.system import NO_WINDOW

NOT_FOUND, IS_URL, NO_MODEL = "was not found", "Could not download", "nothing to run"
# By file: why it cannot run as it is, some of its values, and what its log says with the starter.
OUTCOMES = {
    "2023-clblast-amd.kcpps": (NOT_FOUND, {"port": 8080, "gpulayers": 15}, []),
    "2023-cpu-openblas-removed-keys.kcpps": (
        NOT_FOUND,
        {"batchsize": 2048, "usemmap": True},
        ["--multiuser"],
    ),
    "2023-two-gpus-cublas-all.kcpps": (
        NOT_FOUND,
        {"usecuda": ["normal"], "multiuser": 1},
        ["longer than the 8192"],
    ),
    "2024-llava-template-python-repr-adapter.kcppt": (
        IS_URL,
        {"multiuser": 8},
        ["without mmproj", "--flashattention"],
    ),
    "2024-two-gpus-split-with-zero.kcpps": (NOT_FOUND, {"tensor_split": [1, 0], "port": 12000}, []),
    "2025-cuda-one-line-model-url.kcpps": (IS_URL, {"genlimit": 0, "noswa": True}, []),
    "2025-four-gpus-rowsplit-moe-overrides.kcpps": (
        NO_MODEL,
        {"splitmode": "row"},
        ["by layer", "CUDA3"],
    ),
    "2025-third-party-launcher-string-values.kcpps": (
        NOT_FOUND,
        {"port": 5001, "host": "0.0.0.0"},
        ["context 2048"],
    ),
    "2025-vision-template-blob-urls.kcppt": (
        IS_URL,
        {"noflashattention": False},
        ["without mmproj"],
    ),
    "2025-vulkan-igpu-q4-kv.kcpps": (NOT_FOUND, {"quantkv": "q4_0", "usevulkan": [0]}, ["Vulkan"]),
    "2025-vulkan-laptop-small-context.kcpps": (NOT_FOUND, {"quantkv": "q8_0"}, ["context 1024"]),
    "2026-chatbot-template-whisper-tts.kcppt": (
        IS_URL,
        {"parallelrequests": 4},
        ["without whispermodel", "is a KoboldCpp voice", "Web search is off"],
    ),
    "2026-cuda-moe-experts-crlf.kcpps": (
        NOT_FOUND,
        {"moeexperts": 28, "noflashattention": False},
        ["moeexperts"],
    ),
    "2026-image-only-flux.kcpps": ("image generation", {"model_param": ""}, ["image generation"]),
    "2026-vulkan-ocr-mmproj.kcpps": (
        NOT_FOUND,
        {"noflashattention": True, "noshift": True},
        ["without mmproj"],
    ),
}


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Their links lead to real models."""
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")


def test_every_file_has_an_outcome(shared):
    assert {path.name for path in (shared / "kcpps").glob("*.kcpp?")} == set(OUTCOMES)


@pytest.mark.parametrize("name", OUTCOMES)
def test_it_opens_saves_and_names_the_remedy(shared, tmp_path, capsys, name):
    path, (cause, values, _) = shared / "kcpps" / name, OUTCOMES[name]
    assert main(["config", str(path), "--json"]) == 0
    assert values.items() <= json.loads(capsys.readouterr().out)["settings"].items()
    assert_explained(
        run(path, *NO_WINDOW, cwd=tmp_path),
        2,
        cause,
        "model.gguf" if cause == IS_URL else "--model",
    )
    assert main([str(path), "--exportconfig", str(tmp_path / "new")]) == 0
    new = (tmp_path / "new.kcpps").read_bytes()
    assert chosen(settings_of(file=new)) == chosen(settings_of(file=path.read_bytes()))


@pytest.mark.slow
@pytest.mark.parametrize("name", OUTCOMES)
def test_it_runs_with_the_starter_in_place_of_its_model(shared, starter, name):
    with Server(shared / "kcpps" / name, "--model", starter, "--host", "127.0.0.1") as server:
        assert server.generate(grammar=forcing("ok"))["text"] == "ok"
        assert [words for words in OUTCOMES[name][2] if words not in server.log] == []
