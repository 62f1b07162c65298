import json
import re
import shutil

import psutil
import pytest

from tests.support.pannier import PATIENCE_S, forcing, is_gone, wait_for
from tests.support.recordings import assert_hears_what_it_says
from tests.support.replies import assert_calls_in_qwens_form
from tests.support.system import send_signal


def test_it_serves_the_starter_until_ctrl_c(account, starter):
    model = shutil.copy(starter, account.folder / "modèle 模型.gguf")
    config = account.folder / "配置.kcpps"
    config.write_text(json.dumps({"model_param": model.name}))
    with account.serve(config, "--skiplauncher") as server:
        assert model.name in server.log
        assert "four" in server.generate(prompt="One, two, three,", temperature=0)["text"]
        assert server.chat("Hi").json()["choices"][0]["message"]["content"]
        assert server.http.get("/web/vendor/editor.js").is_success
        children = server.children()
        assert server.stop() == 0
        assert not re.search("Traceback|PYI-|WARNING", server.log)
    wait_for(lambda: all(map(is_gone, children)))


@pytest.mark.parametrize("victim", ["bootloader", "stub", "application"])
def test_a_kill_leaves_no_orphan(account, model, victim):
    with account.serve(model) as server:
        assert server.chat("Hi").is_success
        application = server.engine().parent()
        stub = application.parent()
        bootloader = stub.parent()
        assert bootloader.pid == server.process.pid
        everyone = [bootloader, *server.children()]
        {"bootloader": bootloader, "stub": stub, "application": application}[victim].kill()
        server.process.wait(PATIENCE_S)
        wait_for(lambda: all(map(is_gone, everyone)))


@pytest.mark.parametrize(
    ("flag", "variants"),
    [("--failsafe", {"x64"}), ("--noavx2", {"sse42", "sandybridge", "ivybridge", "piledriver"})],
)
def test_a_flag_forces_a_plainer_variant(account, model, flag, variants):
    with account.serve(model, "--debugmode", flag) as server:
        assert server.generate(grammar=forcing("hello"))["text"] == "hello"
        assert (
            re.search(r"loaded CPU backend from .*ggml-cpu-(\w+)\.dll", server.log)[1] in variants
        )


def test_it_hears_what_it_says(account, whisper, voice):
    assert_hears_what_it_says(account, whisper, voice)


def test_it_reads_a_familys_own_tool_calls_and_holds_them_to_their_schema(account, model):
    assert_calls_in_qwens_form(account, model)


def test_a_worker_takes_the_layers_until_ctrl_c(account, model):
    with account.start("worker", 0, "--threads", 1) as worker:
        try:
            ready = re.match(r"Ready at (\S+)", worker.stdout.readline())
            assert ready, worker.stderr.read()
            with account.serve(model, "--rpctargets", ready[1]) as server:
                assert "5 of 5 layers on GPU" in server.log
                assert server.generate(grammar=forcing("hello"))["text"] == "hello"
            children = psutil.Process(worker.pid).children(recursive=True)
            send_signal(worker, "SIGINT")
            assert worker.wait(PATIENCE_S) == 0
        finally:
            worker.kill()
        wait_for(lambda: all(map(is_gone, children)))
        assert "Traceback" not in worker.stderr.read()
