import json
import signal

import pytest

from launcher.diagnosis.failures import explain
from launcher.models.header_only import example_table, write_header_only_model
from launcher.models.reading import read_layout
from launcher.planning.options import EngineOptions
from runtime import ENGINE
from runtime.errors import EngineError
from runtime.host.link import EngineDied
from tests.support.loading import load
from tests.support.pannier import assert_explained, run
from tests.support.tiny_models import write_lora, write_model

# Each test starts whole processes.
pytestmark = pytest.mark.slow


def reshape_all(shapes):
    shapes.update({name: (128, 128) for name in shapes if "attn_k" in name})


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (
            {"metadata": {"general.architecture": "llama9"}},
            ["unknown model architecture: 'llama9'", ENGINE],
        ),
        (
            {
                "metadata": {
                    "tokenizer.ggml.model": "gpt2",
                    "tokenizer.ggml.merges": ["a b"],
                    "tokenizer.ggml.pre": "new",
                }
            },
            ["pre-tokenizer type: 'new'", ENGINE],
        ),
        ({"metadata": {"llama.block_count": 4_000_000}}, ["llama.block_count is 4000000"]),
        ({"metadata": {"llama.expert_used_count": 9}}, ["llama.expert_used_count is 9"]),
        ({"metadata": {"general.architecture": "clip"}}, ["vision projector"]),
        (
            {"edit_shapes": lambda shapes: shapes.pop("blk.2.ffn_norm.weight")},
            ["blk.2.ffn_norm.weight is missing"],
        ),
        (
            {"edit_shapes": reshape_all, "vocabulary": False},
            ["blk.N.attn_k.weight ×4 has the wrong shape: [128, 128]", "[128, 64]"],
        ),
        (
            {"edit_shapes": lambda shapes: shapes.update({"extra.weight": (4,)})},
            ["1 tensor this engine does not use: extra.weight"],
        ),
    ],
)
def test_every_command_explains_a_fault_the_same_way(tmp_path, options, words):
    path = write_model(tmp_path / "m.gguf", **options)
    results = [run(*command, path) for command in (["inspect"], ["plan"], ["--port", 0])]
    assert_explained(results[0], 3, *words)
    assert {(x.returncode, x.stderr) for x in results} == {(3, results[0].stderr)}


def test_the_72b_case_names_the_tensors_by_family(tmp_path):
    """Today's engine knows the biases that the old one did not, so they get another name."""
    metadata, tensors = example_table("72b")
    renamed = [(name.replace(".bias", ".shift"), *rest) for name, *rest in tensors]
    result = run(write_header_only_model(tmp_path / "m.gguf", metadata, renamed), "--port", 0)
    assert_explained(result, 3, "320 tensors this engine does not use: ", "blk.N.attn_q.shift ×80")


def test_an_incomplete_file_says_how_much_is_missing(model, tmp_path):
    (tmp_path / "m.gguf").write_bytes(model.read_bytes()[: -(2**20)])
    result = run("inspect", tmp_path / "m.gguf", "--json")
    assert result.returncode == 3
    assert "is incomplete: 1 MiB of its" in json.loads(result.stdout)["problem"]["cause"]


def test_an_unknown_tensor_type(model, tmp_path):
    data = bytearray(model.read_bytes())
    # The name, the count of dimensions and two of them come before the type.
    data[data.index(b"token_embd.weight") + 17 + 4 + 16] = 133
    (tmp_path / "m.gguf").write_bytes(data)
    assert_explained(run("plan", tmp_path / "m.gguf"), 3, "type 133", "token_embd.weight", ENGINE)


def test_a_lora_and_a_model_in_each_others_place(model, tmp_path):
    assert_explained(run(write_lora(tmp_path / "l.gguf"), "-p", "Hi"), 3, "LoRA adapter", "--lora")
    assert_explained(run(model, "--lora", model, "-p", "Hi"), 3, "not a LoRA adapter")


def test_any_part_of_a_split_model_runs_and_a_bad_set_is_explained(tmp_path):
    write_model(tmp_path / "m.gguf", split_max_tensors=15)
    parts = sorted(tmp_path.iterdir())
    assert_explained(run(parts[1], "-p", "Hi"), 0, f"Loading {parts[0].name}")
    joined = tmp_path / "joined.gguf"
    joined.write_bytes(b"".join(part.read_bytes() for part in parts))
    assert_explained(run("plan", joined), 3, "joined into one file")
    assert_explained(run("plan", parts[2].rename(tmp_path / "renamed.gguf")), 3, "one of 3 parts")
    assert_explained(run("plan", parts[0]), 3, "missing", parts[2].name)


def test_a_real_abort_is_explained(tmp_path):
    path = write_model(tmp_path / "m.gguf", metadata={"llama.attention.head_count_kv": 0})
    result = run(path, "-p", "Hi", "--overridekv", "llama.expert_group_count=int:7")
    assert_explained(result, 3, "aborted at llama-model.cpp", "--overridekv", "engine.log")


@pytest.mark.parametrize(
    ("status", "log", "words"),
    [
        (-signal.SIGILL, [], "illegal instruction"),
        (0xC000001D, [], "illegal instruction"),
        (-9, [], "when memory runs out"),
        (-signal.SIGSEGV, [], "Segmentation fault"),
        (
            -signal.SIGABRT,
            ["CUDA error: out of memory", "/src/ggml-cuda.cu:97: CUDA error"],
            "ran out of memory",
        ),
    ],
)
def test_a_sudden_death_is_explained(status, log, words):
    assert words in explain(EngineDied(status, log), False, EngineOptions(), None).cause


def test_signs_of_a_bad_download_get_a_notice(model, tmp_path):
    data, path = model.read_bytes(), tmp_path / "m.gguf"
    half = data[: len(data) // 2]
    for damaged, words in (
        (half + data, "too long"),
        (half.ljust(len(data), b"\0"), "ends in zeros"),
    ):
        path.write_bytes(damaged)
        assert words in run("inspect", path).stdout
        assert words in run(path, "-p", "Hi").stderr
    assert read_layout(model).suspicions == ()


def test_a_pattern_that_runs_for_ever_is_stopped(model, monkeypatch):
    monkeypatch.setattr("launcher.probing.dry_runs.DRY_RUN_DEADLINE_S", 1)
    with pytest.raises(EngineError, match="nests repetitions"):
        load(model, "-ot '((.*)*)*!=CPU'")


def test_a_pattern_that_only_python_reads_is_explained(model):
    assert_explained(run("plan", model, "-ot", "(?i)FFN=CPU"), 3, "Correct the pattern")
