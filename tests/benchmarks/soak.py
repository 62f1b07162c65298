"""Many clients, hang-ups and engine kills on loopback: `python -m tests.benchmarks.soak`."""

import json
import os
import random
import tempfile
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from tests.support import tiny_models
from tests.support.pannier import Server, forcing, wait_for

_CLIENTS, _REQUESTS, _ROUNDS = 32, 1000, 10
_KILLED_IN_ROUNDS = (2, 4, 6)
_TOOL = {
    "name": "note",
    "input_schema": {"type": "object", "properties": {"n": {"enum": [1]}}, "required": ["n"]},
}


def _request(number, dice):
    """A path, a body, and what a good reply holds."""
    own, text = f"reply{number}.", f"{number} " * dice.randint(1, 60)
    chat = {"messages": [{"role": "user", "content": text}], "max_tokens": 60}
    forced = {"grammar": forcing(own)}
    endless = {"prompt": text, "max_length": 80, "ban_eos_token": True}
    return dice.choice(
        [
            ("/api/v1/generate", {"prompt": text} | forced, own),
            ("/api/extra/generate/stream", endless | {"banned_strings": ["<pad1"]}, '"length"'),
            (
                "/api/v1/generate",
                endless | {"negative_prompt": "no", "guidance_scale": 2},
                "length",
            ),
            ("/api/extra/tokencount", {"prompt": own}, own),
            (
                "/v1/completions",
                endless | {"stream": True, "logprobs": 3, "dry_multiplier": 1},
                "[DONE]",
            ),
            ("/v1/chat/completions", chat | forced | {"n": 2}, own),
            ("/v1/responses", {"input": text, "stream": True} | forced, own),
            (
                "/v1/messages",
                chat | {"tools": [_TOOL], "tool_choice": {"type": "any"}},
                "stop_reason",
            ),
            ("/api/chat", chat | forced | {"stream": False}, own),
        ]
    )


def _ask(server, number):
    dice = random.Random(number)
    path, body, expected = _request(number, dice)
    with server.http.stream("POST", path, content=json.dumps(body)) as response:
        if dice.random() < 0.1:
            return "hung up"
        text = response.read().decode()
    if "The engine stopped" in text and response.status_code in (200, 503):
        return "told that the engine died"
    assert response.status_code == 200 and expected in text, (path, text)
    return "answered"


def main():
    outcomes, size = Counter(), _REQUESTS // _ROUNDS
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(_CLIENTS) as pool:
        os.environ["PANNIER_HOME"] = folder
        model = tiny_models.write_model(Path(folder) / "tiny.gguf")
        with Server(model, "--contextsize", 1024, "--enableguidance", "--threads", 1) as server:
            print("| Round | Server, MB | Engine, MB |\n|---|---|---|")
            for number in range(_ROUNDS):
                asked = [
                    pool.submit(_ask, server, x) for x in range(number * size, (number + 1) * size)
                ]
                if number in _KILLED_IN_ROUNDS:
                    asked[size // 2].result()
                    server.engine().kill()
                outcomes.update(each.result() for each in asked)
                wait_for(lambda: server.http.get("/api/extra/perf").json()["idle"])
                processes = (psutil.Process(server.process.pid), server.engine())
                print(
                    f"| {number + 1} |", *(f"{x.memory_info().rss / 1e6:.1f} |" for x in processes)
                )
            assert "Traceback" not in server.log
            assert server.log.count("Restarting the engine") == len(_KILLED_IN_ROUNDS)
    print(dict(outcomes))


if __name__ == "__main__":
    main()
