"""The logs' lines are those that the engine and its libraries wrote under a limit on memory."""

import signal
import subprocess
import sys

import psutil
import pytest

from launcher.diagnosis.failures import explain
from launcher.launching import recovery
from launcher.launching.requests import lone_text_request
from launcher.models.reading import read_layout
from launcher.planning.options import EngineOptions
from launcher.planning.residents import make_plan
from runtime.host.link import EngineDied
from tests.support.pannier import COMMAND, Server, assert_explained, run
from tests.support.planning import gpu, inputs_of
from tests.support.settings import settings_of
from tests.support.system import windows_lacks

_TRACEBACK = ["Traceback (most recent call last):", '  File "x.py", line 1, in <module>']
_FAILED_MALLOC = [
    "ggml_aligned_malloc: insufficient memory (attempted to allocate  41.96 MB)",
    "/build/ggml/src/ggml.c:1660: GGML_ASSERT(ctx->mem_buffer != NULL) failed",
]
_LACKING_RAM = [
    _FAILED_MALLOC,
    ["llama_model_load: error loading model: error loading model vocabulary: std::bad_alloc"],
    ["llama_model_load: error loading model: bad allocation"],
    ["llama_model_load: error loading model: mmap failed: Cannot allocate memory"],
    ["llama_model_load: error loading model: unable to allocate CPU_REPACK buffer"],
    ["llama_model_load: error loading model: unable to allocate CUDA_Host buffer"],
    ["output_reserve: failed to allocate output buffer of size 24.00 MiB"],
    ["OpenBLAS error: Memory allocation still failed after 10 retries, giving up."],
    [*_TRACEBACK, "numpy._core._exceptions._ArrayMemoryError: Unable to allocate 1 GiB"],
    [*_TRACEBACK, "RuntimeError: can't start new thread"],
    ["/build/ggml/src/ggml-alloc.c:837: GGML_ASSERT(galloc->hash_values != NULL) failed"],
    ["/build/ggml/src/ggml-cpu/ggml-cpu.c:3414: GGML_ASSERT(rc == 0) failed"],
    ["  what():  Resource temporarily unavailable"],
]


@pytest.fixture(scope="module")
def explained(model):
    request = lone_text_request(settings_of(""), read_layout(model), print)
    return lambda log, status=1: str(
        explain(EngineDied(status, log), True, EngineOptions(), request)
    )


@pytest.fixture(scope="module")
def shortage_of(model_72b):
    inputs = inputs_of(model_72b, gpus=[gpu("CUDA0"), gpu("CUDA1")])
    plan = make_plan(inputs)
    return lambda log: recovery.failed_allocation(EngineDied(1, log), plan, inputs)


@pytest.mark.parametrize("log", _LACKING_RAM)
def test_a_shortage_of_ram_is_blamed_on_neither_the_file_nor_a_gpu(explained, shortage_of, log):
    assert "ran out of memory in RAM" in explained(log)
    assert "--gpulayers" not in explained(log)
    assert [*shortage_of(log).missing_bytes] == ["CPU"]


def test_a_shortage_that_names_no_memory_lowers_all_and_is_not_stored(shortage_of):
    shortage = shortage_of(["graph_reserve: failed to allocate compute buffers"])
    assert ([*shortage.missing_bytes], shortage.is_located) == (["CUDA0", "CUDA1", "CPU"], False)


def test_a_failure_that_the_engine_survives_is_no_shortage(shortage_of):
    assert not shortage_of(
        [
            "ggml_backend_sched_alloc_splits: failed to allocate graph, reserving (changed = 1)",
            "llama_model_loader: - kv   3: general.description str = Never out of memory",
        ]
    )


@pytest.mark.parametrize(
    ("log", "status", "words"),
    [
        ([*_TRACEBACK, "KeyError: 'x'"], 1, "a fault in Pannier"),
        ([*_TRACEBACK, "StopIteration"], 1, "a fault in Pannier"),
        ([], -signal.SIGSEGV, "does not say why"),
        ([], -signal.SIGTERM, "another program has ended it"),
        ([], 0xC0000006, "drive"),
        (["llama_model_load: error loading model: read error: Input/output error"], 1, "drive"),
        (["gguf_init_from_file: failed to open GGUF file 'm' (Permission denied)"], 1, "denied"),
    ],
)
def test_the_file_is_blamed_only_on_evidence(explained, log, status, words):
    assert words in explained(log, status)
    assert "damaged" not in explained(log, status)
    assert "damaged" in explained(["llama_model_load: error loading model: key not found: x"])


@pytest.mark.slow
@windows_lacks("rlimit")
def test_a_real_failed_malloc_is_named(starter, tmp_path):
    limited = {
        "PANNIER_ENGINE_WRAPPER": f"prlimit --data={130 << 20}",
        "PANNIER_HOME": str(tmp_path),
    }
    result = run(starter, "-p", "Hi", env=limited)
    assert result.returncode == 3 and "ran out of memory in RAM" in result.stderr


@pytest.mark.slow
@windows_lacks("rlimit")
@pytest.mark.parametrize("flag", ["--model", "--embeddingsmodel"])
def test_an_engine_with_no_room_for_its_threads_has_not_loaded(starter, companions, tmp_path, flag):
    # Each thread's stack is as large as that limit. So there is room for any plan, and for three.
    limited = {
        "PANNIER_ENGINE_WRAPPER": f"prlimit --stack={1 << 30} --data={4000 << 20}",
        "PANNIER_HOME": str(tmp_path),
    }
    file = starter if flag == "--model" else companions["embedder"]
    result = run(flag, file, "--threads", 1, "--blasthreads", 1, "--port", 0, env=limited)
    assert_explained(result, 3, "could not load", "ran out of memory in RAM")
    assert ("try --contextsize 2048" in result.stderr) == (flag == "--model")
    assert "Loaded" not in (tmp_path / "logs/pannier.log").read_text()
    assert not (tmp_path / "ceilings").exists()


@pytest.mark.slow
@windows_lacks("rlimit")
def test_running_out_of_memory_in_a_reply_fails_only_that_request_however_often(starter, tmp_path):
    # Or the heap would have room left for all that a reply needs.
    env = {"PANNIER_HOME": str(tmp_path), "GLIBC_TUNABLES": "glibc.malloc.mmap_threshold=65536"}
    with Server(starter, "-c", 2048, "-ngl", 0, env=env) as server:
        for _ in range(4):
            engine = server.engine()
            engine.rlimit(psutil.RLIMIT_DATA, (1 << 20, 1 << 20))
            response = server.http.post(
                "/api/v1/generate", json={"prompt": "ab " * 300, "max_length": 8}
            )
            assert response.status_code == 503 and "ran out of memory" in response.text
            assert server.http.post("/api/extra/tokencount", json={"prompt": "a"}).is_success
        assert server.generate()["prompt_tokens"]
        assert server.http.get("/props").json()["n_ctx"] == 2048
    assert not (tmp_path / "ceilings").exists()


@windows_lacks("rlimit")
def test_a_chat_is_answered_under_a_hard_limit_below_the_sandboxs_own(model):
    limited = ("prlimit", "--data=1000000000", *COMMAND)
    with Server(model, "-c", 256, "--threads", 1, command=limited) as server:
        assert server.chat("Hi").status_code == 200


def test_the_launchers_own_lack_of_ram_is_no_crash():
    code = (
        "import sys; from launcher.cli import main, status;"
        "status.run = lambda _: bytearray(1 << 60); sys.exit(main.main(['status']))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8")
    assert_explained(result, 3, "Pannier itself ran out of memory in RAM")


@windows_lacks("rlimit")
def test_a_thread_that_the_launcher_cannot_start_is_no_crash():
    code = (
        "import sys, threading; from launcher.cli import main, status;"
        "status.run = lambda _: (threading.stack_size(1 << 60), threading.Thread().start());"
        "sys.exit(main.main(['status']))"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, encoding="utf-8")
    assert_explained(result, 3, "could not start a thread")
