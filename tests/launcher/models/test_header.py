import json
import random
from ctypes import c_char_p, c_int, c_int64, c_size_t

import gguf

from launcher.models.checks import check_text_model
from launcher.models.header import LongArray, read_header
from launcher.models.header_only import example_table
from launcher.models.reading import read_layout
from launcher.models.tensor_types import TENSOR_TYPES, TensorType
from runtime.errors import EngineError
from runtime.native.library import bind
from tests.support.pannier import run

ENGINE_TYPE_COUNT = 44


def test_the_type_table_is_the_engines():
    name, values, size = (
        bind(f"ggml_{function}", result, c_int)
        for function, result in (
            ("type_name", c_char_p),
            ("blck_size", c_int64),
            ("type_size", c_size_t),
        )
    )
    kinds = (kind for kind in range(ENGINE_TYPE_COUNT) if values(kind))
    assert {x: TensorType(name(x).decode(), values(x), size(x)) for x in kinds} == TENSOR_TYPES


def test_the_header_agrees_with_the_gguf_package(wide):
    ours, theirs = read_header(wide["hybrid"]), gguf.GGUFReader(wide["hybrid"])
    assert [(x.name, x.shape, ours.data_offset + x.offset) for x in ours.tensors] == [
        (x.name, tuple(x.shape), x.data_offset) for x in theirs.tensors
    ]
    assert ours.metadata["tokenizer.ggml.tokens"] == LongArray(4096)
    key = "lfm2.attention.head_count_kv"
    assert list(ours.metadata[key]) == theirs.fields[key].contents()


def test_a_damaged_header_is_read_or_explained(model, tmp_path):
    data, dice, path = model.read_bytes(), random.Random(0), tmp_path / "m.gguf"
    path.write_bytes(data)
    header_bytes, explained = read_header(model).data_offset, 0
    for _ in range(500):
        damaged = bytearray(data[:header_bytes])
        for _ in range(3):
            damaged[dice.choice((dice.randrange(600), -dice.randrange(1, 2500)))] = dice.choice(
                (0, 1, 9, 255)
            )
        with path.open("r+b") as file:
            file.write(damaged)
        try:
            check_text_model(read_layout(path))
        except EngineError:
            explained += 1
    assert explained > 100


def test_inspect_reproduces_the_72b_figures(model_72b):
    result = run("inspect", model_72b)
    assert "40.76 GiB, 72.29 B parameters, 4.84 bits a weight" in result.stdout
    assert (result.returncode, "has no vocabulary" in result.stdout) == (0, True)


def test_analyze_lists_metadata_and_tensors(model):
    output = run("--analyze", model).stdout
    assert "llama.block_count = 4" in output
    assert "blk.3.attn_k.weight  f32  [128, 64]" in output


def test_the_bundled_example_is_the_real_table(shared):
    real = json.loads((shared / "models" / "qwen-72b-q4_k_m.json").read_text())
    metadata, tensors = example_table("72b")
    assert (metadata, sorted(map(list, tensors))) == (real["metadata"], sorted(real["tensors"]))


def test_the_tiny_hybrid_has_the_tensors_of_a_real_lfm2(shared, tiny):
    recipe = (shared / "models" / "lfm2-bf16.tensor-types.txt").read_text()
    assert sorted(run("inspect", tiny["hybrid"], "--tensor-types").stdout.split()) == sorted(
        recipe.split()
    )
