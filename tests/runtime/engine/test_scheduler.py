import random

import pytest

from runtime.engine.pacing import Pacing, share_out
from runtime.protocol import FinishReason
from runtime.sampling import Sampling
from tests.support.engine import (
    TOLERANCE,
    Engine,
    assert_as_if_alone,
    distance,
    letters,
    small_spec,
)
from tests.support.tiny_models import KINDS


@pytest.fixture
def engine(model):
    return Engine(small_spec(model))


@pytest.mark.parametrize("kind", KINDS)
def test_the_tolerance_notices_one_wrong_token(tiny, kind):
    reference = Engine(small_spec(tiny[kind]))
    right, wrong = (reference.logits_after([1, 70, token, 72, 73]) for token in (71, 99))
    assert distance(wrong, right) > 2 * TOLERANCE


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_requests_computes_what_each_would_alone(tiny, kind, seed):
    spec = small_spec(tiny[kind], batch_tokens=64, micro_batch_tokens=64)
    engine, dice = Engine(spec), random.Random(seed)
    wanted = {}
    for number in range(16):
        prompt = letters(dice.randint(0, 250), dice.randint(0, 1)) + letters(
            dice.randint(0, 40), number
        )
        length = dice.choice((1, 10, 200))
        wanted[engine.add(prompt, length)] = length
        for _ in range(dice.randint(0, 60)):
            if not engine.scheduler.idle:
                engine.scheduler.step()
        if dice.random() < 0.2:
            victim = dice.choice(engine.jobs)
            engine.scheduler.cancel(victim.request_id)
            wanted.pop(victim, None)
    engine.run()
    reference = Engine(spec)
    for job, length in wanted.items():
        assert job.finished.reply_tokens == length
        assert_as_if_alone(job, reference)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("ram_bytes", [0, 64 << 20])
def test_replies_that_outgrow_the_cache_are_parked_in_the_ram_that_is_planned(
    tiny, kind, ram_bytes
):
    engine = Engine(small_spec(tiny[kind], saved_ram_bytes=ram_bytes))
    read, tokens_read = engine.context.read, []

    def counting_read(chunks):
        results = read(chunks)
        tokens_read.extend(len(chunk.tokens) for chunk in chunks if results)
        return results

    engine.context.read = counting_read
    jobs = [engine.add(first + letters(19, 0), 300) for first in "wxyz"]
    for _ in range(5):
        engine.scheduler.step()
    assert all(job.logits for job in jobs)
    engine.run()
    assert [job.finished.reply_tokens for job in jobs] == [300] * 4
    were_read_again = sum(tokens_read) > sum(len(job.tokens) - 1 for job in jobs)
    assert were_read_again == (ram_bytes == 0)
    assert_as_if_alone(jobs[-1], Engine(engine.spec))


def test_a_fifth_request_waits_for_a_sequence(engine):
    jobs = [engine.add(prompt, 20) for prompt in "abcde"]
    for _ in range(3):
        engine.scheduler.step()
    assert [len(job.logits) for job in jobs] == [3, 3, 3, 3, 0]


def test_streams_go_on_while_a_long_prompt_is_read(model):
    engine = Engine(small_spec(model, batch_tokens=32, micro_batch_tokens=32))
    stream = engine.add("a", 60)
    engine.scheduler.step()
    long = engine.add(letters(320, 0))
    while not long.logits:
        engine.scheduler.step()
    assert len(stream.logits) > 10


def test_a_prefix_shared_by_simultaneous_requests_is_read_and_stored_once(engine):
    jobs = [engine.add(letters(400, 0) + last, 8) for last in "wxyz"]
    engine.scheduler.step()
    engine.scheduler.step()
    assert all(job.logits for job in jobs)
    engine.run()
    assert [job.finished.cached_tokens for job in jobs] == [0, 401, 401, 401]


def test_conversations_that_take_turns_keep_their_caches(engine):
    for seed in range(3):
        engine.complete(letters(100, seed), 1)
    again = [engine.complete(letters(100, seed) + "z", 1) for seed in range(3)]
    assert [job.finished.cached_tokens for job in again] == [101] * 3


@pytest.mark.parametrize(("kind", "cached"), [("dense", 100), ("sliding", 100), ("hybrid", 0)])
def test_regenerating_reuses_what_the_model_can_roll_back(tiny, kind, cached):
    engine = Engine(small_spec(tiny[kind]))
    engine.complete(letters(100, 0))
    assert engine.complete(letters(100, 0)).finished.cached_tokens == cached


def test_a_recurrent_model_reuses_a_conversation_that_goes_on(tiny):
    engine = Engine(small_spec(tiny["hybrid"]))
    engine.complete(letters(100, 0), 1)
    assert engine.complete(letters(100, 0) + "more").finished.cached_tokens == 101


def test_a_window_that_has_moved_on_is_read_again(tiny):
    spec = small_spec(tiny["sliding"], context_tokens=1024, batch_tokens=32, micro_batch_tokens=32)
    engine = Engine(spec)
    engine.complete(letters(400, 0), 350)
    job = engine.complete(letters(400, 0))
    assert job.finished.cached_tokens == 0
    assert_as_if_alone(job, Engine(spec))


def test_cancelling_ends_running_and_waiting_requests(engine):
    jobs = [engine.add(prompt, 100) for prompt in "abcde"]
    engine.scheduler.step()
    for job in jobs:
        engine.scheduler.cancel(job.request_id)
    assert engine.scheduler.idle
    assert {job.finished.reason for job in jobs} == {FinishReason.CANCELLED}


def test_prompt_chunks_are_small_only_while_others_generate():
    pacing = Pacing(512)
    pacing.record(tokens=400, elapsed_s=1.0)
    assert (pacing.prompt_budget(generating=0), pacing.prompt_budget(generating=1)) == (512, 60)


def test_short_prompts_are_not_stuck_behind_long_ones():
    assert share_out(100, [5000, 10, 5000]) == [45, 10, 45]


def test_the_first_token_is_sent_at_once_with_no_stream(model):
    engine = Engine(small_spec(model))
    engine.complete("Hi")
    job = engine.add("Ho", 20, Sampling(grammar="root ::= [a-z] root"))
    engine.scheduler.step()
    assert len(job.text) == 1
