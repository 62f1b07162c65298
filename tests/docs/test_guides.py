"""The commands in the guides work, in the order that they are given."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import pytest

from launcher.library.catalogue import catalogue
from launcher.models.starter import starter_path
from runtime.errors import UsageError
from tests.docs.pages import GUIDES, README, name_of, read_page
from tests.docs.reader import Reader
from tests.support.checkpoints import write_checkpoint
from tests.support.hub import Hub
from tests.support.system import windows_lacks

pytestmark = windows_lacks("the POSIX shell that the guides' commands are written for")


@pytest.fixture
def reader(
    hub: Hub, stores: Path, model: Path, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Reader]:
    """In a folder with the files that the guides name, and with their downloads on the hub."""
    monkeypatch.chdir(stores)
    monkeypatch.setenv("XDG_CONFIG_HOME", str(stores / "config"))
    (own := Path.home() / "models").mkdir(parents=True)
    for path in ("model.gguf", "small.gguf", own / "model.gguf"):
        shutil.copyfile(model, path)
    Path("old.kcpps").write_text('{"model_param": "model.gguf", "usecublas": ["normal", "mmq"]}')
    checkpoint = write_checkpoint(stores / "checkpoint")
    hub.add("Qwen/Qwen3-4B-GGUF", {"Qwen3-4B-Q4_K_M.gguf": model})
    for choice in filter(lambda x: x.is_first_choice, catalogue()):
        files = {f"{choice.key}-{choice.quantisation}.gguf": model}
        files = {x.name: x for x in checkpoint.iterdir()} if choice.is_checkpoint else files
        hub.add(choice.reference.partition(":")[0], files)
    with Reader() as typing:
        yield typing


@pytest.mark.slow
@pytest.mark.parametrize("guide", [README, *GUIDES], ids=name_of)
def test_a_guides_commands_run(
    guide: Path, reader: Reader, starter: str, hub: Hub, speech_repositories: dict
) -> None:
    commands = read_page(guide).commands
    assert commands, "a guide has a command to copy"
    if guide == README:
        in_guides = {line for each in GUIDES for line in read_page(each).commands}
        commands = tuple(x for x in commands if x.partition("#")[0].strip() not in in_guides)
    if any("--starter" in line for line in commands):
        starter_path().parent.mkdir(parents=True)
        shutil.copyfile(starter, starter_path())
    if any("--whispermodel" in line for line in commands):
        for name, files in speech_repositories.items():
            hub.add(name, files)
    for line in commands:
        reader.type(line)


@pytest.mark.parametrize(
    "line",
    [
        "pannier plan absent.gguf",
        "pannier model.gguf --remotetunnel --no-such-flag",
        "pannier check --no-such-flag",
        "curl http://127.0.0.1:5001/health",
        "panier model.gguf",
    ],
)
def test_a_wrong_command_is_noticed(line: str, reader: Reader) -> None:
    with pytest.raises((AssertionError, UsageError)):
        reader.type(line)
