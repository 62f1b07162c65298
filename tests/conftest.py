import os
import signal
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import gguf
import pytest
from hypothesis import settings

from build_spec.steps import cache_folder
from launcher.models.header_only import example_table, write_header_only_model
from runtime.engine.speculation.batch_costs import BatchCosts
from tests import speech_models
from tests.support import pannier, tiny_companions, tiny_models
from tests.support.hub import Hub
from tests.support.machine_load import set_others_load
from tests.support.shared_files import written_once
from tests.support.workers import Worker

pytest_plugins = ["tests.support.parallel"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A run in a shell's background, or under nohup, would leave every child deaf to these.
signal.signal(signal.SIGINT, signal.default_int_handler)
if sys.platform != "win32":
    signal.signal(signal.SIGHUP, signal.SIG_DFL)


@pytest.fixture(scope="session", autouse=True)
def isolated_from_the_user(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PANNIER_HOME", str(tmp_path_factory.mktemp("home")))
        for name in ("HF_HOME", "HF_HUB_CACHE", "OLLAMA_MODELS"):
            patch.setenv(name, str(tmp_path_factory.mktemp(name)))
        for name in (
            "HF_TOKEN",
            "KCPP_PASSWORD",
            "KCPP_ADMINPASSWORD",
            "DISPLAY",
            "WAYLAND_DISPLAY",
            "BROWSER",
            "QT_QPA_PLATFORM",
        ):
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """By kind."""
    folder = tmp_path_factory.mktemp("models")
    return {
        kind: tiny_models.write_model(folder / f"{kind}.gguf", kind) for kind in tiny_models.KINDS
    }


@pytest.fixture(scope="session")
def model(tiny):
    return tiny["dense"]


@pytest.fixture(scope="session")
def companions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("companions")
    return {
        **{
            kind: tiny_companions.write_projector(folder / f"{kind}.gguf", kind)
            for kind in tiny_companions.PROJECTORS
        },
        "planar_model": tiny_models.write_model(folder / "planar-model.gguf", "planar"),
        "reranker": tiny_companions.write_embedder(
            folder / "reranker.gguf", pooling=gguf.PoolingType.RANK
        ),
        "embedder": tiny_companions.write_embedder(folder / "embedder.gguf"),
    }


@pytest.fixture(scope="session")
def full_server(model, companions):
    """It sees images, and gives embeddings."""
    flags = ("--mmproj", companions["fixed"], "--embeddingsmodel", companions["embedder"])
    with pannier.Server(model, "--contextsize", 1024, "--threads", 1, *flags) as running:
        yield running


@pytest.fixture(scope="session")
def starter():
    """Downloaded once for each machine."""
    result = subprocess.run(
        [*pannier.COMMAND, "pull", "starter"],
        env=os.environ | {"PANNIER_HOME": str(cache_folder() / "test-home")},
        stdout=subprocess.PIPE,
        encoding="utf-8",
        check=True,
    )
    return result.stdout.splitlines()[-1]


@pytest.fixture(scope="session")
def server(model):
    with pannier.Server(model, "--contextsize", 512, "--threads", 1, "--logprompts") as running:
        yield running


@pytest.fixture(scope="session")
def starter_server(starter):
    with pannier.Server(starter, "--contextsize", 4096) as running:
        yield running


@pytest.fixture(scope="session")
def whisper():
    return speech_models.whisper_tiny()


@pytest.fixture(scope="session")
def voice():
    return speech_models.piper_voice()


@pytest.fixture(scope="session")
def speech_repositories():
    return speech_models.recommended_repositories()


@pytest.fixture
def speech_hub(hub, speech_repositories):
    for name, files in speech_repositories.items():
        hub.add(name, files)


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).parents[2] / "shared"
    if not folder.is_dir():
        pytest.skip("the folder of outside test files is absent")
    return folder


def pytest_runtest_setup(item):
    """Before its fixtures, which write large models."""
    if item.get_closest_marker("gpu") and not _engine_has_gpu():
        pytest.skip("the engine sees no GPU")


@cache
def _engine_has_gpu():
    probe = "from runtime.native.devices import list_gpus; raise SystemExit(not list_gpus())"
    return not subprocess.run([sys.executable, "-c", probe], capture_output=True).returncode


@pytest.fixture(scope="session")
def workers():
    with Worker() as first, Worker() as second, Worker() as third:
        yield first, second, third


@pytest.fixture(scope="session")
def wide(tmp_path_factory):
    """By kind, and large enough that a misplaced tensor or cache is more than 1 MiB."""
    sizes = {"width": 1024, "matrix_type": gguf.GGMLQuantizationType.Q4_0, "vocabulary_size": 4096}

    def write(name, kind, **options):
        make = partial(tiny_models.write_model, kind=kind, **sizes, **options)
        return written_once(tmp_path_factory, f"wide/{name}.gguf", make)

    return {kind: write(kind, kind) for kind in tiny_models.KINDS} | {
        "tied": write("tied", "dense", tied=True)
    }


@pytest.fixture(scope="session")
def model_72b(tmp_path_factory):
    return write_header_only_model(
        tmp_path_factory.mktemp("header-only") / "72b.gguf", *example_table("72b")
    )


@pytest.fixture
def free_drafts(monkeypatch):
    """Timing would decide otherwise how much is drafted."""
    monkeypatch.setattr(BatchCosts, "ratio", lambda self, size: 1.0)
    monkeypatch.setattr(BatchCosts, "record", lambda self, *_: setattr(self, "lone_s", 1e3))


@pytest.fixture
def idle_machine(tmp_path, monkeypatch):
    set_others_load(0, tmp_path / "load", monkeypatch)


@pytest.fixture
def stores(tmp_path, monkeypatch):
    """An empty machine, for a test that lists or downloads."""
    for name in ("PANNIER_HOME", "HF_HOME", "HF_HUB_CACHE", "OLLAMA_MODELS", "HOME"):
        monkeypatch.setenv(name, str(tmp_path / name.lower()))
    monkeypatch.setenv("USERPROFILE", os.environ["HOME"])
    return tmp_path


@pytest.fixture
def hub(stores, monkeypatch):
    with Hub() as running:
        monkeypatch.setenv("HF_ENDPOINT", running.url)
        # One that is set for a slow mirror may be more than Windows' sockets take.
        monkeypatch.delenv("HF_HUB_ETAG_TIMEOUT", raising=False)
        yield running
