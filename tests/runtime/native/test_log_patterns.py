"""The real engine's log is read in full, and an engine that words it otherwise is refused."""

from dataclasses import replace

import pytest

from launcher.quantising.types import FILE_TYPES
from runtime import ENGINE
from runtime.errors import EngineError
from runtime.host.link import EngineLink
from runtime.native import buffer_log
from runtime.native.context import Context
from runtime.native.dry_run import dry_run
from runtime.native.model import Model
from runtime.native.quantiser import quantise
from runtime.protocol import CPU, DryRun, ProjectorSpec, Quantise, TensorOverride
from tests.support.engine import small_spec
from tests.support.mtp_models import write_mtp_model
from tests.support.pannier import PATIENCE_S
from tests.support.tiny_models import KINDS, write_model

GPUS = ("CUDA0", "CUDA1")


@pytest.fixture
def reword(monkeypatch):
    """Changes the engine's words on their way into our logger."""

    def change(old, new):
        def function_type(*types):
            make = real_function_type(*types)
            return lambda target: make(reworded(target) if callable(target) else target)

        def reworded(logger):
            return lambda level, text, data: logger(
                level, text.replace(old.encode(), new.encode()), data
            )

        real_function_type = buffer_log.CFUNCTYPE
        monkeypatch.setattr(buffer_log, "CFUNCTYPE", function_type)

    return change


def refused(missing):
    return pytest.raises(EngineError, match=f"{missing}.*not the engine .* written for, {ENGINE}")


def sized(spec):
    return dry_run(DryRun(spec, (spec.context_tokens,)))


def sized_on_gpus(spec):
    """In a child, since a device cannot be taken away again."""
    with EngineLink() as engine:
        order = DryRun(replace(spec, devices=GPUS), (spec.context_tokens,), absent_gpus=GPUS)
        return engine.dry_run(order, PATIENCE_S).contexts[0]


def loaded(spec):
    with buffer_log.captured_log() as lines:
        model = Model(spec)
        Context(model, spec).free()
    model.free()
    return buffer_log.allocations(lines, ())[CPU]


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_model_gives_its_sizes(tiny, kind):
    (report,) = sized(small_spec(tiny[kind])).contexts
    use = loaded(small_spec(tiny[kind]))
    assert len(report.caches) == (2 if kind in ("sliding", "hybrid") else 1)
    assert all(cache.layers for cache in report.caches)
    assert min(use.weights_bytes, use.cache_bytes, report.compute_bytes[CPU]) > 0


@pytest.mark.parametrize("load", [sized, loaded])
@pytest.mark.parametrize(
    ("kind", "old", "new", "missing"),
    [
        ("dense", "model buffer size", "weights buffer size", "model buffer"),
        ("dense", "output buffer size", "output size", "output buffer"),
        ("dense", "compute buffer size", "graph buffer size", "compute buffer"),
        ("dense", "MiB", "MB", "model buffer"),
        ("dense", "KV buffer size", "KV size", "buffers of each cache"),
        ("dense", ": dev = ", ": device = ", "layers and buffers"),
        ("dense", "V (f16)", "values (f16)", "size of each cache"),
        ("dense", "llama_kv_cache:", "the cache,", "size of the cache"),
        ("hybrid", "llama_kv_cache", "llama_kv_cache_unified", "size of each cache"),
        ("hybrid", "llama_memory_recurrent: size", "llama_memory_recurrent: all", "each cache"),
        ("hybrid", "RS buffer size", "state buffer size", "buffers of each cache"),
    ],
)
def test_a_reworded_size_is_an_error(tiny, reword, load, kind, old, new, missing):
    reword(old, new)
    with refused(missing):
        load(small_spec(tiny[kind]))


def test_a_projector_gives_its_sizes(model, companions):
    report = sized(small_spec(model, projector=ProjectorSpec(companions["fixed"], 112)))
    assert report.projector.compute_bytes > 0


@pytest.mark.parametrize(
    ("old", "missing"),
    [("model size:  ", "size of the projector"), ("warmup with image", "trial image")],
)
def test_a_projectors_reworded_size_is_an_error(model, companions, reword, old, missing):
    reword(old, "other words")
    with refused(missing):
        sized(small_spec(model, projector=ProjectorSpec(companions["fixed"], 112)))


@pytest.mark.parametrize("change", [("/", " of "), ("MiB -> ", "MiB to ")])
def test_a_quantisers_reworded_types_are_an_error(model, reword, change):
    order = Quantise(model, FILE_TYPES["Q8_0"])
    assert quantise(order, lambda _: None).changed["output.weight"] == "q8_0"
    reword(*change)
    with refused("type of each tensor"):
        quantise(order, lambda _: None)


def test_a_mix_that_changes_no_type_is_legal(model):
    assert not quantise(Quantise(model, FILE_TYPES["F32"]), lambda _: None).changed


def test_an_encoder_needs_no_cache(companions):
    spec = small_spec(companions["embedder"], context_tokens=128, pooling="mean")
    (report,) = sized(spec).contexts
    assert (report.caches, report.compute_bytes[CPU] > 0) == ((), True)


def test_a_cache_that_serves_no_layer_is_legal(tmp_path):
    # All the layers of so short a model slide.
    path = write_model(tmp_path / "model.gguf", "sliding", blocks=2)
    (report,) = sized(small_spec(path)).contexts
    assert sorted(cache.layers for cache in report.caches) == [(), (0, 1)]


def test_an_idle_device_needs_no_buffer(model):
    report = sized_on_gpus(small_spec(model, gpu_layers=5, tensor_split=(1, 0)))
    assert {*report.compute_bytes} == {CPU, "CUDA0"}


# The lines below are absent from most loads, so only a load that must cause them can hold them.


def test_unused_tensors_are_read(tmp_path):
    report = sized(small_spec(write_mtp_model(tmp_path / "model.gguf", "qwen35")))
    assert "blk.4.nextn.eh_proj.weight" in report.unused_tensors


def test_pipelining_and_the_loss_of_flash_attention_are_read(model):
    spec = small_spec(model, gpu_layers=5, tensor_split=(1, 1), flash_attention=True)
    astray = (TensorOverride(r"blk\.0\.attn_", "CUDA0"),)
    whole = sized_on_gpus(spec)
    split = sized_on_gpus(replace(spec, gpu_layers=2, tensor_overrides=astray))
    assert (whole.is_pipelined, whole.lacks_flash_attention) == (True, False)
    assert (split.is_pipelined, split.lacks_flash_attention) == (False, True)
