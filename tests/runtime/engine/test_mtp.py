from dataclasses import replace

import pytest

from launcher.planning.speculation import with_mtp
from runtime.engine.speculation.ngrams import NgramDrafter
from runtime.sampling import Sampling
from tests.support.engine import Engine, assert_as_if_alone, letters, small_spec
from tests.support.mtp_models import ARCHITECTURES, CYCLE, write_mtp_model
from tests.support.pannier import Server
from tests.support.tiny_models import token_of

GREEDY = Sampling(temperature=0, ban_end_tokens=True)


@pytest.fixture(autouse=True)
def only_the_layer_drafts(free_drafts, monkeypatch):
    monkeypatch.setattr(NgramDrafter, "draft", lambda *_: [])
    monkeypatch.setattr(
        "runtime.engine.speculation.drafter.Drafter.worthwhile_length", lambda _, n, *__: min(n, 3)
    )


@pytest.fixture(params=ARCHITECTURES)
def specs(request, tmp_path):
    def make(counting, **changes):
        path = write_mtp_model(tmp_path / "model.gguf", request.param, counting)
        plain = small_spec(path, saved_ram_bytes=1 << 24, **changes)
        return with_mtp(replace(plain, draft_tokens=8, draft_model_tokens=3)), plain

    return make


def test_the_layer_is_given_the_right_states_beyond_its_window(specs):
    engine = Engine(specs(counting=True, context_tokens=2048)[0])
    for prompt, length in ((letters(700, 0) + "!", 1200), ("!", 9), (letters(700, 0) + "a!", 30)):
        job = engine.complete(prompt, length, GREEDY)
        assert list(job.tokens[-length:]) == [CYCLE[(1 + n) % len(CYCLE)] for n in range(length)]
        assert job.finished.accepted_drafts == job.finished.drafted_tokens >= length * 2 // 3


def test_wrong_drafts_leave_no_trace(specs):
    spec, plain = specs(counting=False)
    engine, reference = Engine(spec), Engine(plain)
    sampling = replace(GREEDY, logit_bias={token_of("a"): 30, token_of("b"): 30})
    prompt = letters(100, 0)
    for _ in range(3):
        job = engine.complete(prompt, 20, sampling)
        assert job.finished.drafted_tokens > job.finished.accepted_drafts
        assert job.text == reference.repeat(job).text
        assert_as_if_alone(job, Engine(plain))
        prompt += f"{job.text}c"
    assert job.finished.cached_tokens > 130


def test_it_rests_among_several_replies_and_after_a_ban_goes_on(specs):
    engine = Engine(specs(counting=True)[0])
    short = engine.add("a", 10, GREEDY)
    long = engine.add("!", 40, replace(GREEDY, banned_phrases=("567",)))
    engine.run()
    assert (short.text, short.finished.drafted_tokens) == ("bcdefghijk", 0)
    assert "567" not in long.text and long.finished.accepted_drafts > 10


def test_a_server_uses_it_with_no_flag(tmp_path):
    with Server(write_mtp_model(tmp_path / "model.gguf", "qwen35", counting=True)) as server:
        reply = server.generate(prompt="a", max_length=20, temperature=0, rep_pen=1)
        assert reply["text"] == "bcdefghijklmnopqrstu"
        assert "by speculation" in server.wait_for_log(".*ended by")[0]
        assert "report this" not in server.log
