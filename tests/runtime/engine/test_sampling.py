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


@pytest.mark.parametrize("count", [1, 40, 420, 3000])
@pytest.mark.parametrize("size", [300, 49152, 50257])
def test_the_quick_cut_loses_none_of_the_likeliest(count, size):
    logits = np.random.default_rng(count).standard_normal(size, np.float32)
    logits[-1] = 9
    candidates = Candidates(size)
    candidates.offer_likeliest(logits, count)
    offered = candidates._tokens[: candidates._native.size]
    assert set(np.argsort(logits)[-count:]) <= set(offered)
    assert len(offered) < 2 * count + 5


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
