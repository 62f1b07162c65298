import json
import logging
import os
import sys

import pytest

from launcher.diagnosis.failures import explain
from launcher.planning.options import EngineOptions
from runtime.host.link import EngineDied
from runtime.logs.redaction import RedactingFormatter
from tests.support.pannier import Server, forcing, run, wait_for
from tests.support.system import windows_lacks

# The real program, but for a route that fails on its request.
WITH_A_FAULT = """
import sys
from launcher.cli.main import main
from runtime.api.common import identity

@identity.router.get("/fault")
def fault(words: str):
    return int(words)

sys.exit(main())
"""


@pytest.fixture
def log(tmp_path, monkeypatch):
    monkeypatch.setenv("PANNIER_HOME", str(tmp_path))
    return tmp_path / "logs" / "pannier.log"


def test_a_servers_life_is_logged_without_its_clients_words(model, log, tmp_path):
    config = tmp_path / "a.kcpps"
    config.write_text(json.dumps({"model": str(model), "onready": "notify private-token"}))
    flags = ("--password", "private-password", "--debugmode")
    with Server(config, *flags, command=(sys.executable, "-c", WITH_A_FAULT)) as server:
        server.http.headers["Authorization"] = "Bearer private-password"
        server.generate(prompt="private prompt", grammar=forcing("private reply"), max_length=40)
        broken = {"prompt": "x", "grammar": 'root ::= "private grammar'}
        assert server.http.post("/api/v1/generate", json=broken).is_error
        # The server closes that connection, which the next request must not race.
        fault = server.http.get("/fault?words=private query", headers={"Connection": "close"})
        assert fault.status_code == 500
        server.engine().kill()
        server.wait_for_log("Restarting the engine")
        server.generate()
        wait_for(lambda: log.read_text().count(f"Loaded {model.name}, with") == 2)
        printed = server.log
        assert server.stop() == 0
    for words in ("private prompt", "private reply", "private-token", "private query"):
        assert words in printed
    text = log.read_text()
    for words in (
        "onready command was not run",
        f"Loading {model.name}",
        "uvicorn.error: Exception in ASGI application",
        "in fault",
        ".gguf. The engine stopped",
    ):
        assert words in text
    assert "private" not in text.replace(str(tmp_path), "").replace(str(model), "")


@pytest.mark.parametrize(
    "words",
    [
        ("a.gguf", "5001", "--prompt", "my", "s3cret"),
        ("--gendefaults", '{"memory": "s3cret'),
        ("s3cret.gguf", "--password", "s3cret"),
    ],
)
def test_an_error_is_logged_without_the_words_that_it_quotes(log, words):
    assert "s3cret" in run(*words).stderr
    assert " ERROR " in log.read_text() and "s3cret" not in log.read_text()


@pytest.mark.parametrize(
    ("line", "kept"),
    [
        ("ValueError: a diary", "ValueError"),
        ("  what():  Unexpected piece: b diary", "The engine stopped"),
        ("/src/llama-grammar.cpp:12: c diary", "llama-grammar.cpp:12"),
    ],
)
def test_the_last_words_of_an_engine_that_had_clients_are_withheld(log, line, kept):
    error = explain(EngineDied(1, [line]), False, EngineOptions(), None)
    text = RedactingFormatter().format(
        logging.makeLogRecord({"name": "launcher", "msg": error.cause})
    )
    assert "diary" in error.cause and "diary" not in text and kept in text


@pytest.mark.parametrize(
    "obstruct",
    [
        pytest.param(lambda log: log.mkdir(), id="unwritable"),
        pytest.param(
            lambda log: log.symlink_to("/dev/full"), id="full", marks=windows_lacks("/dev/full")
        ),
        # Opening it waits for a reader, who never comes.
        pytest.param(lambda log: os.mkfifo(log), id="blocked", marks=windows_lacks("named pipes")),
    ],
)
def test_a_log_that_cannot_be_written_stops_nothing(model, log, obstruct):
    log.parent.mkdir()
    obstruct(log)
    with Server(model) as server:
        assert server.generate()["completion_tokens"]
        assert server.stop() == 0
        assert "Traceback" not in server.log
