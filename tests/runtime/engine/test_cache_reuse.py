import random
from dataclasses import replace

import pytest

from runtime.protocol import FinishReason
from tests.support.engine import (
    Engine,
    assert_as_if_alone,
    assert_each_as_if_alone,
    letters,
    small_spec,
)
from tests.support.pannier import Server
from tests.support.tiny_models import write_model

HEAD, EARLY, LATE, NEW = "memory:" * 4, letters(150, 1), letters(400, 2), letters(20, 3)
LORE, OTHER_LORE = letters(50, 4).upper(), letters(90, 5).upper()


@pytest.fixture(scope="module")
def spec(tmp_path_factory):
    """With one layer, keys and values depend on no other token, so a right move is exact."""
    model = write_model(tmp_path_factory.mktemp("reuse") / "one.gguf", blocks=1)
    return small_spec(model, context_tokens=1024, least_moved_tokens=64, batch_tokens=32)


@pytest.mark.parametrize(
    ("before", "after", "moved"),
    [
        (EARLY + LATE, LORE + EARLY + LATE, EARLY + LATE),
        (LORE + EARLY + LATE, OTHER_LORE + EARLY + LATE, EARLY + LATE),
        (OTHER_LORE + EARLY + LORE + LATE, LORE + EARLY + OTHER_LORE + LATE, EARLY + LATE),
        # The story scrolls as well.
        (LORE + EARLY + LATE, OTHER_LORE + LATE, LATE),
        # Vector storage lifts a message to the top, where its cells would have seen too much.
        (LATE[:250] + EARLY + LATE[250:], EARLY + LATE + NEW * 6, LATE + NEW * 5),
    ],
    ids=["inserted", "replaced", "twice", "scrolled", "lifted"],
)
def test_later_text_is_moved_and_the_last_turns_are_read_again(spec, before, after, moved):
    engine = Engine(spec)
    engine.complete(HEAD + before)
    job = engine.complete(HEAD + after + NEW)
    expected = min(len(HEAD + moved + NEW) - 128, len(HEAD + LATE + EARLY))
    assert expected - 20 <= job.finished.cached_tokens <= len(job.tokens) - 128
    assert_as_if_alone(job, Engine(spec))


@pytest.mark.parametrize(
    ("changes", "fields", "ending"),
    [
        ({"least_moved_tokens": 0}, {}, ""),
        ({"least_moved_tokens": 500}, {}, ""),
        ({"shift_context": False}, {}, ""),
        ({}, {"caller": "another"}, ""),
        ({}, {"cache_salt": "another"}, ""),
        # The same document with another question is another conversation.
        ({}, {}, letters(40, 6)),
    ],
)
def test_otherwise_all_is_read_again(spec, changes, fields, ending):
    engine = Engine(replace(spec, **changes))
    engine.complete(HEAD + LORE + LATE + ending)
    job = engine.complete(HEAD + OTHER_LORE + LATE + NEW, **fields)
    assert job.finished.cached_tokens < len(HEAD) + 8


@pytest.mark.parametrize("restarts", [False, True])
def test_a_saved_conversation_is_restored_and_then_moved(spec, tmp_path, monkeypatch, restarts):
    monkeypatch.setattr("runtime.engine.cache.disk_store.LEAST_TOKENS", 128)
    limits = {"saved_ram_bytes": 1 << 22, "saved_disk_bytes": 1 << 22}
    engine = Engine(replace(spec, saved_folder=tmp_path, **limits))
    engine.complete(HEAD + LORE + LATE)
    engine.complete(HEAD + OTHER_LORE + LATE + NEW)
    if restarts:
        engine.scheduler.cache_writer.finish()
        engine = Engine(engine.spec)
    else:
        engine.complete(letters(1010, 7))
    job = engine.complete(HEAD + LORE + LATE + NEW + NEW)
    assert job.finished.cached_tokens > len(HEAD + LATE) - 128
    assert_as_if_alone(job, Engine(spec))


def test_moved_cells_serve_no_other_caller(spec):
    engine = Engine(spec)
    engine.complete(HEAD + LORE + LATE)
    engine.complete(prompt := HEAD + OTHER_LORE + LATE + NEW)
    cached = engine.complete(prompt, caller="another").finished.cached_tokens
    assert len(HEAD + OTHER_LORE) <= cached < len(HEAD + OTHER_LORE) + 8


def test_a_cancel_frees_the_cells_that_were_waiting(spec):
    engine = Engine(spec)
    engine.complete(HEAD + LORE + LATE)
    job = engine.add(HEAD + OTHER_LORE + LATE + NEW)
    engine.scheduler.step()
    engine.scheduler.cancel(job.request_id)
    assert job.finished.reason is FinishReason.CANCELLED
    assert_as_if_alone(engine.complete(letters(1010, 7)), Engine(spec))


@pytest.mark.parametrize("seed", range(4))
def test_any_mix_of_lorebooks_computes_what_each_would_alone(spec, seed):
    spec = replace(spec, saved_ram_bytes=1 << 20, draft_tokens=8)
    engine, dice = Engine(spec), random.Random(seed)
    stories = [letters(330, 100 + seed + at // 2) for at in range(3)]
    for turn in range(40):
        at = dice.randrange(3)
        stories[at] = (stories[at] + letters(dice.randint(1, 50), turn))[-dice.randint(330, 400) :]
        lore = letters(dice.randint(0, 120), 200 + turn).upper()
        engine.add(HEAD + lore + stories[at], dice.choice((1, 40)), caller=str(at // 2))
        engine.run_for(dice.choice((0, 3, 80, 80)))
    assert_each_as_if_alone(engine)
    assert sum(job.finished.cached_tokens > 150 for job in engine.jobs) > 5


def test_the_flag_reaches_the_engine(model):
    with Server(model, "--cachereuse", "--contextsize", 1024) as server:

        def cached(prompt):
            reply = server.http.post("/v1/completions", json={"prompt": prompt, "max_tokens": 1})
            return reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"]

        cached(HEAD + LORE + LATE)
        assert cached(HEAD + OTHER_LORE + LATE + NEW) > len(LATE) - 128
