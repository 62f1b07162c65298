"""Each sampler against a plain statement of its maths, on seeded random logits."""

import math
import random
import statistics

import numpy as np
import pytest

from runtime.native.candidates import Candidates
from runtime.native.model import Model
from runtime.native.sampler import Sampler
from runtime.sampling import AdaptiveP, Dry, Mirostat, SamplerStep, Sampling
from tests.support.engine import small_spec
from tests.support.tiny_models import token_of

TOKENS = [token_of(letter) for letter in "abcdefghijkl"]
CASES = pytest.mark.parametrize("case", range(12))


@pytest.fixture(scope="module")
def vocabulary(model):
    return Model(small_spec(model), lambda _: None).vocabulary


def some_logits(case):
    dice = random.Random(case)
    return {token: dice.gauss(0.5, 1.5) for token in TOKENS}


def as_array(vocabulary, logits):
    values = np.full(vocabulary.size, -np.inf, np.float32)
    values[list(logits)] = list(logits.values())
    return values


def probabilities(logits):
    """The likeliest first."""
    total = sum(map(math.exp, logits.values()))
    return {x: math.exp(logits[x]) / total for x in sorted(logits, key=logits.get, reverse=True)}


def only(logits, tokens):
    return {token: logits[token] for token in tokens}


@pytest.fixture
def check(vocabulary):
    """Compares the probabilities with which the draw is made."""

    def check(logits, expected, prompt=(), **fields):
        candidates = Candidates(vocabulary.size)
        sampler = Sampler(vocabulary, Sampling(**{"temperature": 1, "seed": 1} | fields), prompt)
        assert sampler.pick(as_array(vocabulary, logits), candidates) in expected
        left = dict(zip(*(x.tolist() for x in candidates.listed()), strict=True))
        assert probabilities(left) == pytest.approx(probabilities(expected), abs=1e-5)

    return check


@CASES
def test_top_a(check, case):
    logits = some_logits(case)
    p = probabilities(logits)
    check(logits, only(logits, [x for x in p if p[x] >= 0.6 * max(p.values()) ** 2]), top_a=0.6)


@CASES
def test_tail_free(check, case):
    logits = some_logits(case)
    tokens, p = zip(*probabilities(logits).items(), strict=True)
    bends = [abs(p[x] - 2 * p[x + 1] + p[x + 2]) for x in range(len(p) - 2)]
    cut = next(x for x in range(len(bends)) if sum(bends[: x + 1]) / sum(bends) > 0.9)
    check(logits, only(logits, tokens[: max(cut, 1)]), tail_free=0.9)


@CASES
def test_typical(check, case):
    logits = some_logits(case)
    p = probabilities(logits)
    entropy = -sum(x * math.log(x) for x in p.values())
    ranked = sorted(p, key=lambda x: abs(-math.log(p[x]) - entropy))
    count = next(n for n in range(1, 13) if sum(p[x] for x in ranked[:n]) > 0.6)
    check(logits, only(logits, ranked[:count]), typical_p=0.6)


@CASES
def test_n_sigma(check, case):
    logits = some_logits(case)
    least = max(logits.values()) - 1.5 * statistics.pstdev(logits.values())
    check(logits, only(logits, [x for x in logits if logits[x] >= least]), sigmas=1.5)


@CASES
def test_dynamic_temperature(check, case):
    logits = some_logits(case)
    doubt = -sum(x * math.log(x) for x in probabilities(logits).values()) / math.log(len(logits))
    temperature = 0 + (1.5 - 0) * doubt**2
    expected = {token: logit / temperature for token, logit in logits.items()}
    check(logits, expected, temperature=0.7, temperature_range=0.8, temperature_exponent=2)


@CASES
@pytest.mark.parametrize("curve", [1, 2.5])
def test_smoothing_comes_after_temperature(check, case, curve):
    logits = some_logits(case)
    best = max(logits.values()) / 2
    gaps = {token: logit / 2 - best for token, logit in logits.items()}
    expected = {
        x: best - 0.3 * d**2 * (3 - curve) / 2 + 0.3 * d**3 * (curve - 1) / 2
        for x, d in gaps.items()
    }
    check(logits, expected, temperature=2, smoothing_factor=0.3, smoothing_curve=curve)


@CASES
def test_xtc(check, case):
    logits = some_logits(case)
    above = [token for token, p in probabilities(logits).items() if p >= 0.1]
    check(logits, only(logits, set(logits) - set(above[:-1])), xtc_probability=1, xtc_threshold=0.1)


@CASES
def test_the_penalty_slopes_off_in_the_older_half(check, case):
    logits, prompt = some_logits(case), random.Random(case).choices(TOKENS, k=14)
    expected = dict(logits)
    for token in set(prompt[-10:]):
        penalty = 1.5 if token in prompt[-5:] else 1 + 0.5 * 0.4
        logit = logits[token]
        expected[token] = (logit / penalty if logit > 0 else logit * penalty) - 0.2
    fields = {"repeat_penalty": 1.5, "penalty_slope": 0.4, "presence_penalty": 0.2}
    check(logits, expected, prompt, penalty_window_tokens=10, **fields)


@CASES
def test_dry(check, case):
    dice, breaker = random.Random(case), token_of("\n")
    logits, prompt = some_logits(case), dice.choices([*TOKENS[:2] * 6, breaker], k=80)
    window, expected = prompt[-60:], dict(logits)
    for token in TOKENS[:2]:
        repeats = [
            length
            for end in range(len(window))
            for length in range(2, end + 1)
            if window[end] == token
            and window[end - length : end] == window[-length:]
            and breaker not in window[-length:]
        ]
        expected[token] -= 0.8 * 1.2 ** (max(repeats) - 2) if repeats else 0
    check(logits, expected, prompt, dry=Dry(0.8, 1.2, 2, 60, ("\n",)))


@CASES
def test_the_order_matters_and_an_omitted_step_does_not_run(check, case):
    logits = some_logits(case)
    flat = {token: logit / 4 for token, logit in logits.items()}
    fields = {"temperature": 4, "min_p": 0.5, "top_k": 1}
    for order, judged in (((5, 2), flat), ((2, 5), logits)):
        p = probabilities(judged)
        kept = [x for x in p if p[x] >= 0.5 * max(p.values())]
        check(logits, only(flat, kept), order=tuple(map(SamplerStep, order)), **fields)


def draws(vocabulary, count, **fields):
    """Each step's logits, what was left of them, and the token."""
    sampler = Sampler(vocabulary, Sampling(temperature=1, seed=3, **fields), ())
    candidates = Candidates(vocabulary.size)
    for step in range(count):
        token = sampler.pick(as_array(vocabulary, logits := some_logits(step)), candidates)
        left = dict(zip(*(x.tolist() for x in candidates.listed()), strict=True))
        sampler.accept(token)
        yield logits, left, token


def test_mirostat_2_cuts_at_a_surprise_that_it_learns(vocabulary):
    limit = 2 * 1.5
    for logits, left, token in draws(vocabulary, 40, mirostat=Mirostat(2, 1.5, 0.2), top_k=1):
        p = probabilities(logits)
        assert set(left) == ({x for x in p if -math.log2(p[x]) <= limit} or {next(iter(p))})
        limit -= 0.2 * (-math.log2(probabilities(left)[token]) - 1.5)


def test_mirostat_1_cuts_by_zipfs_law(vocabulary):
    limit = 2 * 1.5
    for logits, left, token in draws(vocabulary, 40, mirostat=Mirostat(1, 1.5, 0.2)):
        p = list(probabilities(logits).values())
        steps = [(math.log((x + 2) / (x + 1)), math.log(p[x] / p[x + 1])) for x in range(11)]
        slope = sum(t * b for t, b in steps) / sum(t * t for t, _ in steps)
        count = ((slope - 1) * 2**limit / (1 - vocabulary.size ** (1 - slope))) ** (1 / slope)
        assert len(left) == min(max(int(count), 1), 12)
        limit -= 0.2 * (-math.log2(probabilities(left)[token]) - 1.5)


def test_adaptive_p_favours_tokens_near_a_moving_target(vocabulary):
    average = 0.3
    for logits, left, token in draws(vocabulary, 40, adaptive=AdaptiveP(0.3, 0.8)):
        p, target = probabilities(logits), min(max(2 * 0.3 - average, 0), 1)
        gaps = {x: abs(p[x] - target) / 0.3 for x in p}
        assert left == pytest.approx(
            {x: 5 - 10 * d * d / (1 + d) for x, d in gaps.items()}, abs=1e-3
        )
        average = 0.8 * average + 0.2 * p[token]


def test_no_mix_of_extreme_settings_ends_a_reply_or_picks_a_banned_token(vocabulary):
    dice = random.Random(0)
    extremes = {
        "temperature": [0, 1e-4, 1e6],
        "top_k": [0, 1],
        "top_p": [0, 1],
        "min_p": [0, 1],
        "top_a": [0, 100],
        "tail_free": [1e-9, 1],
        "typical_p": [1e-9, 1],
        "sigmas": [0, 1e-9],
        "temperature_range": [0, 100],
        "temperature_exponent": [0, 100],
        "smoothing_factor": [0, 100],
        "smoothing_curve": [0, 100],
        "repeat_penalty": [0.01, 100],
        "penalty_slope": [1e-9, 1],
        "xtc_probability": [0, 1],
        "xtc_threshold": [0, 0.5],
        "dry": [None, Dry(100, 100, 1, 50)],
        "mirostat": [None, None, Mirostat(1, 0, 100), Mirostat(2, 100, 100)],
        "adaptive": [None, AdaptiveP(1, 0.01)],
        "grammar": ["", "root ::= [a-c]+"],
    }
    candidates = Candidates(vocabulary.size)
    for case in range(1500):
        fields = {name: dice.choice(values) for name, values in extremes.items()}
        order = tuple(dice.choices(list(SamplerStep), k=7))
        sampler = Sampler(vocabulary, Sampling(order=order, seed=case, **fields), TOKENS[:1] * 40)
        for _ in range(2):
            token = sampler.pick(as_array(vocabulary, some_logits(case)), candidates)
            assert token in TOKENS, (fields, order)
            sampler.accept(token)
