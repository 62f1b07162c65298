import json
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from launcher.converting.config import FAMILIES
from launcher.models.reading import read_layout
from tests.support.checkpoints import write_checkpoint
from tests.support.commands import refusal, work
from tests.support.engine import Engine, distance, small_spec
from tests.support.pannier import assert_explained, run

QUERIES = "model.layers.0.self_attn.q_proj.weight"


def converted(folder, *flags):
    return Path(work("convert", folder, folder / f"out{len(flags)}.gguf", *flags)["path"])


def change_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize("family", FAMILIES)
def test_each_family_runs_and_its_shards_give_the_same_file(tmp_path, family):
    whole = converted(write_checkpoint(tmp_path / "a" / "m", family))
    sharded = converted(write_checkpoint(tmp_path / "b" / "m", family, shards=3))
    assert whole.read_bytes() == sharded.read_bytes()
    engine = Engine(small_spec(whole))
    assert engine.model.vocabulary.tokenize("<s>hell") == [260, 258]
    assert (engine.model.vocabulary.eos, engine.model.chat_template) == (261, "{{ 1 }}")
    smaller = Engine(small_spec(converted(whole.parent, "--type", "Q8_0")))
    assert 0 < distance(*(x.logits_after([1, 2, 3]) for x in (smaller, engine))) < 0.15


def test_by_default_it_keeps_the_type_and_goes_to_the_library(stores):
    folder = write_checkpoint(stores / "Tiny-1")
    result = run("convert", folder / "config.json")
    assert result.stdout.strip() == str(stores / "pannier_home" / "models" / "Tiny-1-F16.gguf")
    assert_explained(run("convert", folder), 2, "already exists")


def test_mismatches_are_one_line_for_each_family_and_nothing_is_written(tmp_path):
    def edit(tensors):
        del tensors["model.norm.weight"]
        tensors["model.layers.1.extra.weight"] = np.zeros((2, 3), "f")
        tensors["lm_head.weight"] = tensors["lm_head.weight"].astype(np.int8)

    folder = write_checkpoint(tmp_path / "m", edit=edit, num_hidden_layers=24)
    change_json(folder / "config.json", num_key_value_heads=2)
    result = run("convert", folder, tmp_path / "out.gguf")
    assert [line.strip() for line in result.stderr.splitlines()[1:-1]] == [
        "model.layers.N.self_attn.k_proj.weight, 24 tensors: 32×64 in the file, 64×64 expected",
        "model.layers.N.self_attn.v_proj.weight, 24 tensors: 32×64 in the file, 64×64 expected",
        "model.norm.weight, 1 tensor: missing, 64 expected",
        "lm_head.weight, 1 tensor: I8 in the file, F32, F16 or BF16 expected",
        "model.layers.N.extra.weight, 1 tensor: 2×3 in the file, none expected",
    ]
    assert (result.returncode, list(tmp_path.glob("out*"))) == (2, [])


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"model_type": "gemma3", "architectures": ["Gemma3X"]}, "is Gemma3X.\nUse convert_hf_to"),
        ({"architectures": ["LlamaForSequenceClassification"]}, "SequenceClassification"),
        ({"quantization_config": {"bits": 4}}, "quantised already"),
        ({"hidden_size": "64"}, "hidden_size is '64'"),
        ({"num_hidden_layers": 10**9}, "from 1 to 512"),
        ({"num_key_value_heads": 3}, "divisor"),
        ({"rope_scaling": {"type": "dynamic"}}, "type dynamic"),
        ({"rope_scaling": {"rope_type": "llama3"}}, "is missing"),
        ({"rope_scaling": {"type": "yarn", "factor": 4, "beta_fast": 8}}, "YaRN's beta_fast"),
        ({"hidden_act": "gelu"}, "not gelu"),
    ],
)
def test_a_config_that_cannot_be_converted_is_named(tmp_path, changes, words):
    change_json(write_checkpoint(tmp_path) / "config.json", **changes)
    assert words in refusal("convert", tmp_path, tmp_path / "out.gguf")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("model-00002-of-00002.safetensors", None, "1 of the checkpoint's 2 files are missing"),
        ("model-00002-of-00002.safetensors", slice(-9), "is incomplete"),
        ("model-00002-of-00002.safetensors", b"version https://git-lfs...", "git lfs pull"),
        ("model-00002-of-00002.safetensors", b"\xff" * 99, "no readable"),
        ("model.safetensors.index.json", b'{"weight_map": {"a": "../b"}}', "files beside it"),
        ("tokenizer.json", None, "no tokenizer.json"),
        ("tokenizer.json", b'{"model": {"type": "Unigram"}}', "Unigram"),
        ("tokenizer.json", b'{"model": []}', "cannot be understood"),
        ("tokenizer.json", b'{"model": {"vocab": {"a": 999}}}', "1000 tokens"),
        ("config.json", b'{"a": 1,}', "not valid JSON"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, content, words):
    path = write_checkpoint(tmp_path, shards=2) / name
    data = path.read_bytes()[content] if isinstance(content, slice) else content
    path.write_bytes(data) if data else path.unlink()
    assert words in refusal("convert", tmp_path, tmp_path / "out.gguf")


@pytest.mark.parametrize("differs", [False, True])
def test_a_tied_config_keeps_an_output_that_is_its_own(tmp_path, differs):
    def edit(tensors):
        tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"] + differs

    write_checkpoint(tmp_path, edit=edit, tie_word_embeddings=True)
    assert (
        "output.weight" in {x.name for x in read_layout(converted(tmp_path)).tensors}
    ) == differs


def test_every_end_token_ends_a_reply(tmp_path):
    (write_checkpoint(tmp_path) / "generation_config.json").write_text('{"eos_token_id": [261, 7]}')
    assert Engine(small_spec(converted(tmp_path))).model.vocabulary.end_tokens == {7, 261}


def test_a_space_before_only_the_first_word_is_not_put_after_each_tag(tmp_path):
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)} | {"▁": 256, "a": 257}
    change_json(
        write_checkpoint(tmp_path) / "tokenizer.json",
        model={"vocab": vocabulary, "merges": [], "byte_fallback": True},
        pre_tokenizer={"type": "Metaspace", "prepend_scheme": "first"},
    )
    assert_explained(run("convert", tmp_path, tmp_path / "m.gguf"), 0, "first word will differ")
    tokenize = Engine(small_spec(tmp_path / "m.gguf")).model.vocabulary.tokenize
    assert tokenize("<s>a a") == [260, 257, 256, 257]


def test_pickles_are_not_opened(tmp_path):
    (write_checkpoint(tmp_path) / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    assert "pickles" in refusal("convert", tmp_path, tmp_path / "out.gguf")


@pytest.mark.parametrize(("value", "words"), [(np.nan, "not numbers"), (1e6, "--type bf16")])
def test_values_that_cannot_be_written_leave_no_file(tmp_path, value, words):
    write_checkpoint(tmp_path, edit=lambda x: x.update({QUERIES: np.full((64, 64), value, "f")}))
    assert words in refusal("convert", tmp_path, tmp_path / "out.gguf", "--type", "f16")
    assert not list(tmp_path.glob("out*"))


def test_a_config_saved_on_windows_gives_the_same_file(tmp_path):
    clean = converted(write_checkpoint(tmp_path)).read_bytes()
    for path in tmp_path.glob("*.json"):
        path.write_text(path.read_text(), encoding="utf-8-sig")
    assert converted(tmp_path, "--type", "f16").read_bytes() == clean


def test_memory_stays_below_a_large_tensor(tmp_path, monkeypatch):
    monkeypatch.setattr("launcher.converting.tensors._BLOCK_VALUES", 1 << 14)
    write_checkpoint(tmp_path, intermediate_size=1 << 15, num_hidden_layers=1)
    monkeypatch.setattr("launcher.converting.files.MAX_JSON_BYTES", 1 << 16)
    tracemalloc.start()
    path = converted(tmp_path, "--type", "f32")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < max(tensor.size_bytes for tensor in read_layout(path).tensors) / 2


def test_a_repository_is_fetched_once_and_only_if_it_can_be_converted(hub, stores):
    folder = write_checkpoint(stores / "m", shards=2)
    files = {path.name: path for path in folder.iterdir()}
    hub.add("a/tiny", files | {"pytorch_model.bin": bytes(10**6)})
    hub.add("a/other", files | {"config.json": b'{"model_type": "gpt2"}'})
    assert_explained(run("convert", "a/other"), 2, "gpt2")
    assert hub.sent_bytes < 100
    for kind in ("f16", "q8_0"):
        assert run("convert", "a/tiny", "--type", kind).stdout.endswith(
            f"tiny-{kind.upper()}.gguf\n"
        )
    assert hub.sent_bytes < 100 + sum(path.stat().st_size for path in files.values())
    assert_explained(run("pull", "a/tiny"), 2, "pannier convert a/tiny")
