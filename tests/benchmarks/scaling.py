"""Our own code's time and memory for each token, at ten times the context and the clients.

Run `python -m tests.benchmarks.scaling 2>/dev/null`. The model is tiny, so that our share shows.
"""

import os
import tempfile
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

from runtime.sampling import Sampling
from tests.support.engine import Engine, letters, small_spec
from tests.support.pannier import Server
from tests.support.tiny_models import write_model

_CASES = ((1, 3_000), (1, 30_000), (3, 300), (30, 300))
_REPLY_TOKENS = 1000
_CONTEXT = 65536
_SAMPLING = Sampling(temperature=1, ban_end_tokens=True, seed=1)


def in_the_engine(model, clients, prompt_tokens):
    """Microseconds outside llama.cpp's decode, and bytes that Python keeps, for each token."""
    engine = Engine(small_spec(model, context_tokens=_CONTEXT, sequences=clients, draft_tokens=16))
    native_s, read = 0, engine.context.read

    def timed_read(chunks):
        nonlocal native_s
        started_at = time.perf_counter()
        results = read(chunks)
        native_s += time.perf_counter() - started_at
        return results

    engine.context.read = timed_read
    jobs = [
        engine.add(letters(prompt_tokens, client), 4 * _REPLY_TOKENS, _SAMPLING)
        for client in range(clients)
    ]

    def write(count):
        """The harness's own records are dropped. Returns how many tokens were written."""
        before = sum(job.reply_tokens for job in jobs)
        while min(job.reply_tokens for job in jobs) < count:
            engine.scheduler.step()
            for job in jobs:
                job.logits.clear()
                job.events.clear()
        return sum(job.reply_tokens for job in jobs) - before

    write(1)
    native_s, started_at = 0, time.perf_counter()
    tokens = write(_REPLY_TOKENS // 2)
    own_us = (time.perf_counter() - started_at - native_s) / tokens * 1e6
    tracemalloc.start()
    tokens = write(_REPLY_TOKENS)
    kept_bytes = tracemalloc.get_traced_memory()[0] / tokens
    tracemalloc.stop()
    return own_us, kept_bytes


def in_the_server(model, clients, prompt_tokens):
    """Microseconds of CPU for each streamed token, and resident MB afterwards."""
    flags = ("--contextsize", _CONTEXT, "--parallelrequests", clients, "--threads", 1, "--quiet")
    with Server(model, *flags) as server:
        process = psutil.Process(server.process.pid)

        def stream(client):
            fields = {"max_length": _REPLY_TOKENS, "ban_eos_token": True, "temperature": 1}
            with server.stream(prompt=letters(prompt_tokens, client), **fields) as response:
                response.raise_for_status().read()

        stream(0)
        before_s = sum(process.cpu_times()[:2])
        with ThreadPoolExecutor(clients) as pool:
            list(pool.map(stream, range(clients)))
        used_s = sum(process.cpu_times()[:2]) - before_s
        return used_s / (clients * _REPLY_TOKENS) * 1e6, process.memory_info().rss / 1e6


def main():
    with tempfile.TemporaryDirectory() as folder:
        os.environ["PANNIER_HOME"] = folder
        model = write_model(Path(folder) / "tiny.gguf", blocks=1)
        print("| Clients | Context | Engine, µs | Engine, bytes kept | Server, µs | Server, MB |")
        for case in _CASES:
            figures = (*case, *in_the_engine(model, *case), *in_the_server(model, *case))
            print("|", " | ".join(f"{figure:,.0f}" for figure in figures), "|", flush=True)


if __name__ == "__main__":
    main()
