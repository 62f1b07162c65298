from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from runtime.heartbeats import Heartbeat
from runtime.host import sandbox
from runtime.host.stalls import Activity, Observation, StallDetector
from runtime.protocol import ConvertSchema
from tests.support.pannier import Server, events, is_gone, running, wait_for
from tests.support.residents import embed, processes
from tests.support.workers import Worker

IDLE, ONE, MANY = Activity
STILL = Heartbeat(7)


def seconds_until_stall(observe):
    detector = StallDetector(30)
    return next((x for x in range(3, 7200, 3) if detector.tick(3, observe(x))), None)


@pytest.mark.parametrize(
    ("case", "observe", "seconds"),
    [
        ("stopped, with no work", lambda _: Observation(None, IDLE, None), 30),
        ("waiting for a driver", lambda _: Observation(STILL, IDLE, 1, True), 123),
        ("spinning on a driver", lambda _: Observation(STILL, ONE, 1, True), 303),
        ("a slow GPU's big batch", lambda _: Observation(Heartbeat(7, 150), IDLE, 1, True), 723),
        ("idle", lambda _: Observation(STILL, IDLE, None), None),
        ("one endless batch on one core", lambda _: Observation(STILL, ONE, 1), None),
        ("layers in RAM beside a GPU", lambda _: Observation(STILL, MANY, 1, True), None),
        ("being paged in", lambda _: Observation(None, MANY, 1, True), None),
        ("a batch in each 100 s", lambda t: Observation(Heartbeat(t // 100), IDLE, 1, True), None),
        ("only counting tokens", lambda t: Observation(STILL, IDLE, t, True), None),
    ],
)
def test_what_is_slow_is_waited_for_and_what_has_stopped_is_not(case, observe, seconds):
    assert seconds_until_stall(observe) == seconds


@pytest.mark.slow
def test_a_frozen_engine_is_reported_explained_and_replaced(starter, companions):
    flags = ("--stalltimeout", 3, "--embeddingsmodel", companions["embedder"])
    with Server(starter, *flags) as server, ThreadPoolExecutor() as pool:
        frozen = {server.engine(), *processes(server, "embedding")}
        with server.stream(max_length=3000, ban_eos_token=True) as response:
            stream = events(response)
            next(stream)
            for process in frozen:
                process.suspend()
            unseen = pool.submit(server.generate), pool.submit(embed, server)
            wait_for(lambda: server.http.get("/health").status_code == 503)
            assert "it was frozen for 3 seconds" in list(stream)[-1]["detail"]["msg"]
        assert unseen[0].result()["prompt_tokens"] and unseen[1].result().is_success
        assert all(map(is_gone, frozen))
        assert server.http.get("/health").json() == {"status": "ok"}


@pytest.mark.slow
def test_a_server_that_was_paused_with_its_engine_restarts_nothing(model):
    """As a laptop's sleep does."""
    with Server(model, "--stalltimeout", 2) as server:
        both = psutil.Process(server.process.pid), server.engine()
        for process in both:
            process.suspend()
        with pytest.raises(psutil.TimeoutExpired):
            both[1].wait(3)
        for process in both:
            process.resume()
        server.generate()
        assert server.engine() == both[1]


@pytest.mark.slow
def test_an_engine_that_answers_but_waits_for_ever_fails_its_request(model):
    with (
        Worker() as worker,
        Server(model, "--rpctargets", worker.endpoint, "--stalltimeout", 1) as server,
    ):
        worker.engine.suspend()
        try:
            assert "it made no progress" in server.chat("Hi").json()["error"]["message"]
            server.wait_for_log(f"Check the worker at {worker.endpoint}")
        finally:
            worker.engine.resume()


def test_a_frozen_sandbox_is_replaced_unnoticed(monkeypatch):
    box, job = sandbox.Sandbox("runtime.sandbox"), ConvertSchema('{"type": "null"}')
    others = running("runtime.sandbox", psutil.Process().children(recursive=True))
    grammar, start = box.run(job), box.start
    frozen = {*running("runtime.sandbox", psutil.Process().children(recursive=True))} - {*others}
    for process in frozen:
        process.suspend()
    with monkeypatch.context() as patch:
        patch.setattr(sandbox, "_PATIENCE_S", 0.2)
        patch.setattr(box, "start", lambda: (patch.undo(), start()))
        assert box.run(job) == grammar
    assert frozen and all(map(is_gone, frozen))
    box.close()
