import numpy as np
import pytest

from runtime.errors import BadRequest
from runtime.native.candidates import BrokenLogits, Candidates
from runtime.native.model import Model
from runtime.native.sampler import Sampler
from runtime.sampling import SamplerStep, Sampling
from tests.support.engine import small_spec
from tests.support.tiny_models import EOS, IM_END, token_of

A, B, C, D = map(token_of, "abcd")


@pytest.fixture(scope="module")
def vocabulary(model):
    return Model(small_spec(model), lambda _: None).vocabulary


@pytest.fixture
def picks(vocabulary):
    """First picks over many seeds, where a to d have the probabilities 0.5, 0.3, 0.15, 0.05."""

    def pick(prompt=(), extra=None, **fields):
        logits = np.full(vocabulary.size, -30, np.float32)
        logits[[A, B, C, D]] = np.log([0.5, 0.3, 0.15, 0.05]) + 5
        for token, logit in (extra or {}).items():
            logits[token] = logit
        samplers = (
            Sampler(vocabulary, Sampling(seed=seed, **fields), prompt) for seed in range(400)
        )
        return [sampler.pick(logits.copy(), Candidates(vocabulary.size)) for sampler in samplers]

    return pick


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({}, {A}),
        ({"temperature": 1e-40}, {A}),
        ({"temperature": 1}, {A, B, C, D}),
        ({"temperature": 1, "top_k": 2}, {A, B}),
        ({"temperature": 1, "top_p": 0.9}, {A, B, C}),
        ({"temperature": 1, "min_p": 0.5}, {A, B}),
        ({"temperature": 1, "typical_p": 0.1}, {B}),
        ({"temperature": 1, "top_k": 1, "order": (SamplerStep.TEMPERATURE,)}, {A, B, C, D}),
        ({"logit_bias": {D: 3, 10**9: 5}}, {D}),
        ({"repeat_penalty": 1.5, "prompt": [A]}, {B}),
        ({"repeat_penalty": 1.5, "prompt": [A, D], "penalty_window_tokens": 1}, {A}),
        ({"presence_penalty": 0.3, "prompt": [A, A]}, {A}),
        ({"frequency_penalty": 0.3, "prompt": [A, A]}, {B}),
        ({"presence_penalty": -5, "prompt": [D], "penalty_window_tokens": 1}, {D}),
        ({"temperature": 1, "top_k": 1, "repeat_penalty": 3, "prompt": [A, B]}, {C}),
        ({"extra": {EOS: 9, IM_END: 9}, "ban_end_tokens": True}, {A}),
        ({"temperature": 1, "top_k": 1, "grammar": "root ::= [cd]"}, {C}),
        ({"grammar": 'root ::= ""', "ban_end_tokens": True}, {None}),
    ],
)
def test_each_sampler_keeps_what_it_should(picks, fields, expected):
    assert set(picks(**fields)) == expected


def test_tokens_come_as_often_as_the_model_says(picks):
    assert picks(temperature=1).count(A) / 400 == pytest.approx(0.5, abs=0.08)


@pytest.fixture(params=["our library", "numpy"])
def likeliest(request, monkeypatch):
    """An engine that pip has built lacks the library."""
    if request.param == "numpy":
        monkeypatch.setattr("runtime.native.candidates._native_listing", lambda: None)

    def offered(logits, count):
        candidates = Candidates(len(logits))
        candidates.offer_likeliest(logits, count)
        tokens, kept = candidates.listed()
        assert np.array_equal(kept, logits[tokens]) and np.all(np.diff(tokens) > 0)
        return set(tokens)

    return offered


@pytest.mark.parametrize("count", [1, 40, 420, 3000])
@pytest.mark.parametrize("size", [300, 49152, 50257])
def test_the_quick_cut_loses_none_of_the_likeliest(likeliest, count, size):
    logits = np.random.default_rng(count).standard_normal(size, np.float32)
    logits[-1] = 9
    offered = likeliest(logits, count)
    assert set(np.argsort(logits)[-count:]) <= offered
    assert len(offered) < 2 * count + 500


def test_the_quick_cut_is_not_misled_by_its_sample(likeliest):
    logits = np.random.default_rng(0).standard_normal(50257, np.float32)
    logits[::61] += 20
    assert likeliest(logits, 3000) == set(np.argsort(logits)[-3000:])


@pytest.mark.parametrize("allowed", [[], [7], [0, 63, 64, 50256]])
def test_the_quick_cut_offers_no_banned_token(likeliest, allowed):
    logits = np.full(50257, -np.inf, np.float32)
    logits[allowed] = -1e30
    assert likeliest(logits, 40) == set(allowed)


@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize("place", [0, 1000, 50256, slice(None)])
def test_the_quick_cut_notices_a_broken_logit_anywhere(likeliest, value, place):
    logits = np.random.default_rng(0).standard_normal(50257, np.float32)
    logits[place] = value
    with pytest.raises(BrokenLogits):
        likeliest(logits, 40)


def test_seeds_repeat(picks):
    assert picks(temperature=1) == picks(temperature=1)


def test_logits_that_are_no_numbers_are_noticed(picks):
    with pytest.raises(BrokenLogits):
        picks(extra={C: np.nan})


@pytest.mark.parametrize(
    "grammar", ["nonsense", 'other ::= "a"', 'root ::= root "a"', 'root ::= "a"\0(']
)
def test_a_bad_grammar_is_refused(picks, grammar):
    with pytest.raises(BadRequest, match="grammar"):
        picks(grammar=grammar)
