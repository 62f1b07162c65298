from array import array
from dataclasses import replace

import pytest

from runtime.engine.speculation.batch_costs import BatchCosts, draft_lengths
from runtime.engine.speculation.drafter import Drafter
from runtime.engine.speculation.ngrams import NgramDrafter
from runtime.sampling import Sampling
from tests.support.engine import Engine, assert_as_if_alone, letters, small_spec
from tests.support.tiny_models import token_of

# So few letters that drafts are often right, and often wrong.
TWO_LETTERS = Sampling(
    temperature=1, ban_end_tokens=True, logit_bias={token_of("a"): 30, token_of("b"): 30}
)


def with_and_without(spec, *arguments, **fields):
    drafted = Engine(replace(spec, draft_tokens=8)).complete(*arguments, **fields)
    return drafted, Engine(replace(spec, draft_tokens=0)).repeat(drafted)


@pytest.mark.parametrize("kind", ["dense", "experts", "sliding", "hybrid"])
@pytest.mark.parametrize("seed", range(3))
def test_a_seed_gives_the_same_reply_with_drafts(free_drafts, tiny, kind, seed):
    spec = small_spec(tiny[kind], rollback_tokens=4)
    drafted, plain = with_and_without(spec, "Hi", 80, replace(TWO_LETTERS, seed=seed))
    assert 0 < drafted.finished.accepted_drafts < drafted.finished.drafted_tokens
    assert (drafted.text, drafted.finished.reply_tokens) == (plain.text, 80)
    assert_as_if_alone(drafted, Engine(spec))


@pytest.mark.parametrize(
    ("sampling", "fields"),
    [
        ({}, {"stops": ("abbab",)}),
        ({"banned_phrases": ("abab",)}, {}),
        ({"grammar": 'root ::= ("ab" | "aab")+'}, {}),
    ],
)
@pytest.mark.parametrize("kind", ["dense", "hybrid"])
def test_stops_bans_and_grammars_hold_among_drafts(free_drafts, tiny, kind, sampling, fields):
    spec = small_spec(tiny[kind], rollback_tokens=4)
    sampling = replace(TWO_LETTERS, seed=1, **sampling)
    drafted, plain = with_and_without(spec, "aabbaabab" * 3, 80, sampling, **fields)
    assert drafted.finished.drafted_tokens
    assert (drafted.text, drafted.finished.reason) == (plain.text, plain.finished.reason)


def test_a_recurrent_model_that_cannot_roll_back_is_given_no_drafts(free_drafts, tiny):
    engine = Engine(small_spec(tiny["hybrid"], draft_tokens=8))
    assert engine.complete("ab" * 20, 20, TWO_LETTERS).finished.drafted_tokens == 0


@pytest.mark.parametrize(("kind", "least_share"), [("dense", 0.9), ("sliding", 0), ("hybrid", 0)])
def test_a_draft_model_changes_no_reply(free_drafts, tiny, kind, least_share):
    draft = small_spec(tiny[kind], context_tokens=256, sequences=1)
    spec = small_spec(tiny["dense"], draft_model=draft, draft_model_tokens=4)
    greedy = Sampling(ban_end_tokens=True)
    drafted, plain = with_and_without(spec, letters(40, 0), 40, greedy)
    assert drafted.tokens == plain.tokens
    assert drafted.finished.accepted_drafts / drafted.finished.drafted_tokens >= least_share


def test_a_draft_model_follows_a_text_longer_than_its_context(free_drafts, model):
    draft = small_spec(model, context_tokens=256, sequences=1)
    spec = small_spec(model, draft_model=draft, draft_model_tokens=4, draft_tokens=8)
    job = Engine(spec).complete(letters(300, 0), 180, replace(TWO_LETTERS, temperature=0))
    assert job.finished.accepted_drafts > 40
    assert_as_if_alone(job, Engine(spec))


def test_a_drafter_that_does_not_pay_spends_little_on_trying_again():
    class Slow(Drafter):
        def draft(self, tokens, length):
            self._record(1, is_one_token=True)
            self._record(20, is_one_token=False)

    drafter, costs, tries = Slow(8), BatchCosts(), 0
    costs.record(1, 1)
    for _ in range(10_000):
        if length := drafter.worthwhile_length(8, costs, to_beat=1):
            drafter.draft([], length)
            tries += 1
    assert 2 < tries <= 6


def test_drafts_go_on_as_the_text_did_before():
    drafter = NgramDrafter(array("i", [*range(40), 99, *range(10, 20)]))
    assert [token for token, _ in drafter.draft(4)] == [20, 21, 22, 23]
    assert NgramDrafter(array("i", range(40))).draft(4) == []


@pytest.mark.parametrize(
    ("each_further_token", "probability", "lengths"),
    [(0.05, 0.95, {"reply": 8}), (0.3, 0.6, {"reply": 1}), (0.3, 0.2, {}), (1, 0.95, {})],
)
def test_draft_length_follows_acceptance_and_cost(each_further_token, probability, lengths):
    costs = BatchCosts()
    for size in [*range(1, 10)] * 8:
        costs.record(size, 1 + each_further_token * (size - 1))
    assert draft_lengths({"reply": [probability] * 8}, 1, 8, costs)[0] == lengths
