"""What needs a GPU is seen in the LoadSpec; the rest is seen in the real engine."""

import re
from pathlib import Path

import pytest

from runtime.protocol import TensorOverride
from tests.support.engine import Engine, distance
from tests.support.pannier import Server
from tests.support.planning import gpu, plan_of
from tests.support.system import windows_lacks, wine_lacks
from tests.support.tiny_models import write_lora

RIG = [gpu("CUDA0"), gpu("CUDA1"), gpu("Vulkan0"), gpu("Vulkan1"), gpu("Vulkan2", integrated=True)]
TOKENS = [1, *range(70, 130)]


def engine_for(model, line, **more):
    return Engine(plan_of(model, f"-c 512 -t 1 {line}", **more).spec)


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--usecpu -ngl 9", {"devices": (), "gpu_layers": 0}),
        ("--device none", {"devices": ()}),
        ("-ngl 0", {"devices": ()}),
        ("--usecuda 1", {"devices": ("CUDA1",)}),
        ("-mg 1", {"devices": ("CUDA1",)}),
        ("--usecuda 0 -ngl 0", {"devices": ("CUDA0",), "gpu_layers": 0}),
        (
            "--usecuda 1 -ts 3 2 -ngl 5",
            {"devices": ("CUDA0", "CUDA1"), "tensor_split": (3, 2), "main_gpu": 1},
        ),
        ("-ts 1 1 -mg 1", {"devices": ("CUDA0", "CUDA1"), "main_gpu": 1}),
        ("--usevulkan -ts 1 1", {"devices": ("Vulkan0", "Vulkan1")}),
        ("--usevulkan 2", {"devices": ("Vulkan2",)}),
        ("--device vulkan1,CUDA0 -ts 1 1", {"devices": ("Vulkan1", "CUDA0")}),
        ("-ngl 3", {"gpu_layers": 3}),
        ("--usecuda lowvram", {"cache_on_gpu": False}),
        (
            "-ot ffn=cuda0,attn=CUDA7,.=CPU",
            {"tensor_overrides": (TensorOverride("ffn", "CUDA0"), TensorOverride(".", "CPU"))},
        ),
        ("--autofit -ot .=CPU --moecpu", {"tensor_overrides": ()}),
        ("-nofa --quantkv q8_0", {"key_cache_type": "q8_0", "value_cache_type": "f16"}),
        ("", {"threads": 4, "batch_threads": 4, "sequences": 4, "flash_attention": True}),
        ("-t 20", {"threads": 20, "batch_threads": 20}),
        ("-b -1", {"batch_tokens": 16, "micro_batch_tokens": 16}),
    ],
)
def test_the_load_spec(tiny, line, expected):
    assert expected.items() <= vars(plan_of(tiny["experts"], line, gpus=RIG).spec).items()


@pytest.mark.parametrize(
    ("line", "reason"), [("-sm tensor", "aborts on some models"), ("--usecuda rowsplit", "by row")]
)
def test_other_splits_run_by_layer_and_say_why(tiny, line, reason):
    asked, plain = (plan_of(tiny["sliding"], f"-ts 1 1 {x}", gpus=RIG) for x in (line, ""))
    assert asked.spec == plain.spec
    assert [reason in notice for notice in asked.notices] == [True]


def test_moecpu_matches_the_experts_of_the_first_layers(tiny):
    (rule,) = plan_of(tiny["experts"], "--moecpu 2", gpus=RIG).spec.tensor_overrides
    names = (
        "blk.1.ffn_up_exps.weight",
        "blk.2.ffn_up_exps.weight",
        "blk.10.ffn_up_exps.weight",
        "blk.0.ffn_gate_inp.weight",
    )
    assert [bool(re.search(rule.pattern, name)) for name in names] == [True, False, False, False]
    assert rule.device == "CPU"


@pytest.mark.parametrize(
    ("line", "gpus", "devices", "notice"),
    [
        ("--usecuda 3", [gpu("Vulkan0")], ("Vulkan0",), "so Vulkan is used"),
        ("--usevulkan 0", [gpu("MTL0")], ("MTL0",), "so MTL is used"),
        ("--usecuda", [], (), "so the CPU is used"),
        ("--usecuda 3", [gpu("ROCm0")], ("ROCm0",), "no CUDA GPU number 3"),
        ("-mg 5", [gpu("CUDA0")], ("CUDA0",), "maingpu is 5"),
        ("--moecpu", [gpu("CUDA0")], ("CUDA0",), "no experts"),
        ("-ts 0 1", [gpu("CUDA0")], ("CUDA0",), "2 shares for 1 GPU"),
    ],
)
def test_a_missing_backend_falls_to_another_gpu_before_the_cpu(model, line, gpus, devices, notice):
    plan = plan_of(model, line, gpus=gpus)
    assert plan.spec.devices == devices
    assert notice in " ".join(plan.notices)


def test_koboldcpps_dumped_defaults_leave_our_choices_alone(model):
    plan = plan_of(model, file={"parallelrequests": 1, "threads": -1, "contextsize": 2048})
    assert (plan.spec.sequences, plan.spec.threads, plan.spec.context_tokens) == (4, 4, 2048)


def test_a_config_from_a_bigger_machine_gets_fewer_threads(model):
    plan = plan_of(model, file={"threads": 48})
    assert (plan.spec.threads, "--threads 48" in plan.notices[0]) == (4, True)


@pytest.mark.parametrize(
    ("line", "scale", "base"),
    [
        ("-c 4096", 0, 0),
        ("-c 8192", 0, 26_784),
        ("-c 8192 --ropeconfig 0.5", 0.5, 10_000),
        ("-c 4096 --ropeconfig 0 50000", 0, 0),
        ("-c 8192 --overridekv llama.rope.freq_base=float:1e6", 0, 0),
        ("-c 8192 --overridenativecontext 8192 --ropeconfig 0.5", 0, 0),
    ],
)
def test_rope(model, line, scale, base):
    spec = plan_of(model, line).spec
    assert (spec.rope_scale, spec.rope_base) == (scale, pytest.approx(base, rel=1e-3))


@pytest.mark.parametrize(
    ("kind", "line"),
    [
        ("dense", "--ropeconfig 0.25"),
        ("dense", "--ropeconfig 1 100"),
        ("dense", "--overridenativecontext 256"),
        ("dense", "--overridekv llama.attention.layer_norm_rms_epsilon=float:0.1"),
        ("experts", "--moeexperts 1"),
    ],
)
def test_it_changes_what_the_model_computes(tiny, kind, line):
    plain, changed = (engine_for(tiny[kind], flags).logits_after(TOKENS) for flags in ("", line))
    assert distance(changed, plain) > 0.03


def test_a_lora_works_at_its_strength(model, tmp_path):
    lora = write_lora(tmp_path / "lora.gguf")
    plain = engine_for(model, "").logits_after(TOKENS)
    off, on = (engine_for(model, f"--loramult {x}", lora=lora).logits_after(TOKENS) for x in (0, 1))
    assert distance(off, plain) < 0.001 < 0.1 < distance(on, plain)


def test_nobostoken_and_nofastforward(model):
    engine = engine_for(model, "--nobostoken --nofastforward")
    finished = [engine.complete("four").finished for _ in range(2)][-1]
    assert (finished.prompt_tokens, finished.cached_tokens) == (4, 0)


@pytest.mark.parametrize(
    ("kind", "line", "logged"),
    [
        *(
            ("dense", f"--quantkv {x}", rf"K \({x}\).*V \({x}\)")
            for x in ("bf16", "q8_0", "q5_1", "q4_0")
        ),
        ("dense", "-nofa", r"flash_attn +=\ disabled"),
        ("dense", "-b 128 -ub 32", r"(?s)n_batch += 128.*n_ubatch += 32"),
        ("dense", "--parallelrequests 32 -b -1", r"n_seq_max += 32"),
        ("sliding", "-c 2048", r" SWA KV cache, size = 768 cells"),
        ("sliding", "-c 2048 --noswa", r" SWA KV cache, size = 2048 cells"),
        pytest.param(
            *("experts", "--moecpu 1", r"blk.0.ffn_up_exps.weight.*overridden to CPU"),
            marks=wine_lacks("an engine on Python's C runtime, whose log pytest could capture"),
        ),
    ],
)
def test_the_engine_logs_it_and_still_generates(tiny, capfd, kind, line, logged):
    assert engine_for(tiny[kind], line).complete("Hi").finished.reply_tokens == 4
    assert re.search(logged, capfd.readouterr().err)


@pytest.mark.parametrize(("flags", "mapped"), [((), False), (("--usemmap",), True)])
def test_usemmap_maps_the_file(model, flags, mapped):
    with Server(model, *flags) as server:
        assert (str(model) in [area.path for area in server.engine().memory_maps()]) == mapped


@windows_lacks("/proc, which tells how much is locked")
def test_usemlock_pins_the_weights(model):
    with Server(model, "--usemlock") as server:
        status = Path(f"/proc/{server.engine().pid}/status").read_text()
    assert int(re.search(r"VmLck:\s+(\d+)", status)[1]) > 2000


def test_threads_and_blasthreads_set_the_engines_threads(model):
    def threads_after_a_prompt(*flags):
        with Server(model, *flags) as server:
            server.generate(prompt="x" * 100, max_length=1)
            return server.engine().num_threads()

    single = threads_after_a_prompt("-t", 1)
    assert (
        threads_after_a_prompt("-t", 3)
        == threads_after_a_prompt("-t", 1, "--blasthreads", 3)
        == single + 2
    )
