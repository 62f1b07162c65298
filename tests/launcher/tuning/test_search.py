"""With real plans, and made-up speeds: real ones differ from run to run."""

import random
from dataclasses import replace

import pytest

from launcher.launching import stored_tunings
from launcher.launching.options import load_options
from launcher.planning.residents import make_plan
from launcher.planning.tuning import Tuning
from launcher.tuning.bench import Speeds
from launcher.tuning.search import search
from launcher.units import MIB
from runtime.errors import EngineError
from tests.support.planning import calibrate, gpu, inputs_of
from tests.support.settings import settings_of


class MadeUpBench:
    tokens = (512, 32)

    def __init__(self, inputs, speed_of, noise=0.01, seed=0):
        self.inputs, self.speed_of, self.measured = inputs, speed_of, []
        self.noise, self.dice = noise, random.Random(seed)

    def plan(self, tuning):
        return make_plan(stored_tunings.with_tuning(self.inputs, tuning, calibrate))

    def measure(self, plan):
        self.measured.append(plan.spec)
        speeds = (self.speed_of(plan.spec) * self.dice.gauss(1, self.noise) for _ in range(3))
        return [Speeds(10 * speed, speed) for speed in speeds]


def tuned(bench, budget_s=1000):
    return search(bench, budget_s, lambda _: None)


@pytest.fixture(scope="module")
def inputs(model):
    return inputs_of(model)


def test_real_wins_are_kept_together_and_correct_the_estimate(inputs):
    half = inputs.machine.cpu.cores // 2
    bench = MadeUpBench(
        inputs, lambda x: 10 + (2 if x.threads == half else 0) + (x.batch_tokens == 256)
    )
    tuning = tuned(bench).tuning
    assert tuning.values == {"threads": half, "batchsize": 256}
    assert bench.plan(tuning).tokens_per_s == pytest.approx(13, rel=0.03)


def test_noise_is_hardly_ever_taken_for_a_win(inputs):
    outcomes = [tuned(MadeUpBench(inputs, lambda _: 10, 0.1, seed)) for seed in range(12)]
    assert sum(bool(outcome.tuning.values) for outcome in outcomes) <= 1


def test_what_the_user_set_and_the_quality_are_never_tried_otherwise(model):
    inputs = inputs_of(model, "--threads 3 --batchsize 64 --quantkv q8_0")
    tuned(bench := MadeUpBench(inputs, lambda _: 10))
    tried = {(x.threads, x.batch_tokens, x.value_cache_type) for x in bench.measured}
    assert (tried, len(bench.measured) > 1) == ({(3, 64, "q8_0")}, True)


def test_another_gpu_may_become_the_main_one(wide):
    inputs = inputs_of(wide["dense"], gpus=[gpu(f"CUDA{n}", 4096 * MIB) for n in (0, 1)])
    bench = MadeUpBench(inputs, lambda x: 20 if x.devices == ("CUDA1",) else 10)
    assert tuned(bench).tuning.values == {"maingpu": 1}


def test_a_change_that_fails_is_left_out_and_a_budget_ends_it(inputs):
    def speed_of(spec):
        if not spec.flash_attention:
            raise EngineError("It died.", "")
        return 10

    assert tuned(MadeUpBench(inputs, speed_of)).tuning.values == {}
    assert tuned(bench := MadeUpBench(inputs, speed_of), 0).untried > 3
    assert len(bench.measured) == 1


@pytest.fixture
def recall(inputs, tmp_path, monkeypatch):
    monkeypatch.setenv("PANNIER_HOME", str(tmp_path))
    stored_tunings.remember(inputs, Tuning({"threads": 3, "noflashattention": True}))

    def recall(line="", **changes):
        asked = replace(inputs.with_options(load_options(settings_of(line))), **changes)
        found, notices = stored_tunings.with_stored_tuning(asked, calibrate)
        spec = make_plan(found).spec
        return spec.threads, spec.flash_attention, notices

    return recall


def test_a_stored_tuning_yields_to_the_user_and_to_quality(recall, inputs):
    assert recall() == (3, False, ["Tuned for this machine: --threads 3, --noflashattention."])
    assert recall("--threads 2")[:2] == (2, False)
    assert recall("--threads 0 --flashattention") == (4, True, [])
    assert recall("--quantkv q8_0")[:2] == (3, True)
    assert recall(machine=replace(inputs.machine, gpus=(gpu("CUDA0", 4096 * MIB),)))[2] == []


def test_format_1_opens(recall, inputs):
    stored_tunings.tuning_path(inputs).write_text(
        '{"format": 1, "model": "m.gguf", "values": {"threads": 5}, "whole_layers": false, '
        '"speed_factor": 1.5}'
    )
    assert recall()[0] == 5


@pytest.mark.parametrize(
    "damage", [lambda x: "", lambda x: "[]", lambda x: x.replace('"threads": 3', '"threads": "x"')]
)
def test_a_damaged_tuning_is_named_and_not_used(recall, inputs, damage):
    path = stored_tunings.tuning_path(inputs)
    path.write_text(damage(path.read_text()))
    assert recall()[1:] == (True, [f"The tuning in {path} cannot be read. Run pannier tune again."])
