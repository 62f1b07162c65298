"""A reply never depends on text that its own caller did not send."""

import random
from dataclasses import replace

import pytest

from runtime.engine.cache import copying, disk_store
from runtime.protocol import Snapshot
from tests.support.engine import Engine, distance, letters, small_spec
from tests.support.tiny_models import KINDS

HEAD, KEPT, NEW = "memory:" * 4, letters(200, 2), letters(20, 3)
RAM = 64 << 20
# Between what rounding gives, and what a dropped secret leaves.
NO_TRACE = 0.01


def secret(seed):
    return "".join(random.Random(seed).choices("STUVWXYZ", k=90))


def trace_in(job, reference):
    """How far its first logits are from those of its prompt, read from nothing."""
    prompt = job.tokens[: job.finished.prompt_tokens]
    return distance(job.logits[0], reference.logits_after(prompt))


def was_reused(job):
    return job.finished.cached_tokens > len(HEAD) + 100


@pytest.fixture
def spec(model, tmp_path, monkeypatch):
    monkeypatch.setattr(disk_store, "LEAST_TOKENS", 128)
    monkeypatch.setattr(copying, "_SPAN_BYTES", 30_000)
    limits = {"saved_ram_bytes": RAM, "saved_disk_bytes": RAM}
    return small_spec(model, saved_folder=tmp_path / "saved", **limits)


@pytest.fixture(scope="module")
def reference(model):
    return Engine(small_spec(model))


def restarted(engine):
    engine.scheduler.cache_writer.finish()
    return Engine(engine.spec)


def pushed_out(engine):
    engine.complete(letters(500, 9), caller="someone")
    return engine


def from_a_snapshot(engine):
    engine.scheduler.snapshot(0, Snapshot("save", 0, RAM))
    pushed_out(engine).scheduler.snapshot(0, Snapshot("load", 0))
    return engine


PLACES = [lambda engine: engine, pushed_out, from_a_snapshot, restarted]


@pytest.mark.parametrize(("caller", "is_shifted"), [("anna", True), ("boris", False)])
def test_only_the_same_caller_gets_a_shift(spec, reference, caller, is_shifted):
    engine = Engine(spec)
    engine.complete(HEAD + secret(0) + KEPT, caller="anna")
    job = engine.complete(HEAD + KEPT + NEW, caller=caller)
    assert (was_reused(job), trace_in(job, reference) > NO_TRACE) == (is_shifted, is_shifted)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("caller", "ending", "is_shifted"),
    [("anna", NEW, True), ("boris", NEW, False), ("anna", letters(20, 4), False)],
)
def test_a_saved_conversation_is_shifted_by_the_same_rules(
    spec, reference, place, caller, ending, is_shifted
):
    engine = Engine(spec)
    engine.complete(HEAD + secret(0) + secret(1) + KEPT, caller="anna")
    engine.complete(HEAD + secret(1) + KEPT + NEW, caller="anna")
    job = place(engine).complete(HEAD + KEPT + ending + "more", caller=caller)
    assert (was_reused(job), trace_in(job, reference) > NO_TRACE) == (is_shifted, is_shifted)


@pytest.mark.parametrize(("last", "is_reused"), [(KEPT[-1], True), ("Z", False)])
def test_the_turn_before_a_shift_can_be_sent_again(spec, last, is_reused):
    engine = Engine(spec)
    engine.complete(HEAD + secret(0) + KEPT, 1)
    engine.complete(HEAD + KEPT + NEW)
    assert was_reused(engine.complete(HEAD + KEPT[:-1] + last)) == is_reused


QUESTION, NOTE = "What does my doctor mean?", "[Note: keep it eerie.]"


@pytest.mark.parametrize(
    ("ending", "next_ending", "is_shifted"),
    [
        (QUESTION, QUESTION + NEW, True),
        (QUESTION, "Sum it up for the meeting.", False),
        (NOTE + QUESTION, QUESTION + NOTE + NEW, True),
        (NOTE + QUESTION, NOTE + "Sum it up for the meeting.", False),
        # A token is a letter here, so these are short questions before a template's closing.
        ("Whom?[Answer:]", "Is it far?[Answer:]", False),
        ("Whom?[Answer:]", "Is it far?[Answer:]{reply}", True),
        # A note that has changed, but the reply is there.
        (NOTE + QUESTION, QUESTION + "{reply}" + NEW, True),
    ],
)
def test_a_shift_needs_the_last_turn_sent_again(spec, ending, next_ending, is_shifted):
    engine, words = Engine(spec), "And-then-the-lights-went-out."
    sampling = replace(engine.complete("Hi").request.sampling, grammar=f'root ::= "{words}"')
    engine.complete(HEAD + secret(0) + KEPT + ending, len(words), sampling)
    job = engine.complete(HEAD + KEPT + next_ending.format(reply=words))
    assert was_reused(job) == is_shifted


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("caller", "ending", "is_served"),
    [("anna", QUESTION + "or else", True), ("boris", QUESTION + NEW, False), ("anna", NOTE, False)],
)
def test_cells_once_shifted_serve_only_their_conversation(
    spec, reference, place, caller, ending, is_served
):
    engine = Engine(spec)
    engine.complete(HEAD + secret(0) + KEPT + QUESTION, caller="anna")
    assert was_reused(engine.complete(HEAD + KEPT + QUESTION + NEW, caller="anna"))
    job = place(engine).complete(HEAD + KEPT + ending, caller=caller)
    assert (was_reused(job), trace_in(job, reference) > NO_TRACE) == (is_served, is_served)


def test_a_saved_copy_takes_no_span_from_a_shifted_one(spec, reference):
    engine = Engine(spec)
    engine.complete(HEAD + secret(0) + KEPT, caller="anna")
    engine.complete(HEAD + KEPT + NEW, caller="anna")
    pushed_out(engine).complete(HEAD + KEPT + NEW, caller="boris")
    job = pushed_out(engine).complete(HEAD + KEPT + NEW, caller="boris")
    assert (was_reused(job), trace_in(job, reference) < NO_TRACE) == (True, True)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", ["dense", "hybrid"])
def test_nothing_is_reused_across_salts(spec, tiny, kind, place):
    engine = Engine(replace(spec, model_path=tiny[kind]))
    engine.complete(HEAD + KEPT, caller="anna", cache_salt="pepper")
    engine = place(engine)
    jobs = [engine.complete(HEAD + KEPT, cache_salt=x) for x in ("sea", "", "pepper")]
    assert [job.finished.cached_tokens > 1 for job in jobs] == [False, False, True]


@pytest.mark.parametrize("kind", KINDS)
def test_a_running_request_is_neither_shared_nor_awaited_across_salts(spec, tiny, kind):
    engine = Engine(replace(spec, model_path=tiny[kind], saved_folder=None))
    jobs = [engine.add(NEW, memory=letters(150, 0), cache_salt=x) for x in "ab"]
    engine.scheduler.step()
    assert all(job._started_at for job in jobs)
    engine.run()
    assert [job.finished.cached_tokens for job in jobs] == [0, 0]


def test_no_file_names_a_caller_or_a_salt(spec):
    engine, fields = Engine(spec), {"caller": "192.168.1.7 anna", "cache_salt": "pepper"}
    engine.complete(HEAD + secret(0) + KEPT, **fields)
    engine.complete(HEAD + KEPT + NEW, **fields)
    assert was_reused(restarted(engine).complete(HEAD + KEPT + NEW, **fields))
    stored = b"".join(x.name.encode() + x.read_bytes() for x in spec.saved_folder.iterdir())
    assert not any(word in stored for word in (b"192.168", b"anna", b"pepper"))


@pytest.mark.parametrize("seed", range(4))
def test_in_any_mix_a_reply_keeps_no_trace_of_anothers_text(spec, reference, seed):
    """Two callers open one story with secrets, and scroll on. The rest only ever send the story."""
    engine, dice = Engine(replace(spec, context_tokens=640, draft_tokens=8)), random.Random(seed)
    jobs, story = [], letters(400, seed)
    for _ in range(14):
        cut, end = dice.choice((0, 0, 40)), dice.choice((200, 230, 260))
        writer, reader = dice.choice(("anna", "boris")), dice.choice(("clara", "david"))
        turns = [
            (writer, secret(writer) + story[cut:end]),
            (writer, story[cut : end + 20]),
            # A reader keeps to one beginning, so has no dropped text of its own.
            (reader, story[0 if reader == "clara" else 40 : dice.choice((200, 250, 300))]),
        ]
        for caller, text in turns:
            jobs.append(engine.add(HEAD + text, dice.choice((1, 1, 12)), caller=caller))
            for _ in range(dice.choice((1, 30, 30, 30))):
                if engine.scheduler.idle:
                    engine.scheduler.cache_writer.work(is_awaited=lambda: dice.random() < 0.2)
                    break
                engine.scheduler.step()
            if dice.random() < 0.1:
                engine.run()
                engine = dice.choice(PLACES)(engine)
    engine.run()
    traced = {job.request.caller for job in jobs if trace_in(job, reference) > NO_TRACE}
    assert traced and traced <= {"anna", "boris"}
    assert sum(map(was_reused, jobs[2::3])) > 5
