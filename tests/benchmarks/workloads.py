"""Each workload returns how many tokens it made the server handle. The caller times it."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

# The same samplers for all, since servers' defaults differ. Each ignores the other's EOS ban.
_SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "seed": 1}
_NO_EARLY_END = {"ignore_eos": True, "ban_eos_token": True}
_WORDS = "river stone light horse market winter letter garden window silver morning bridge"


def _complete(server, seed, words, reply_tokens, **fields):
    # Another beginning each time, so that no cache helps.
    dice = random.Random(seed)
    prompt = " ".join(dice.choices(_WORDS.split(), k=words))
    body = {"prompt": prompt, "max_tokens": reply_tokens} | _SAMPLING | _NO_EARLY_END | fields
    return server.post("/v1/completions", body)


def decode(server, seed):
    return json.loads(_complete(server, seed, 8, 64))["usage"]["completion_tokens"]


def streamed_decode(server, seed):
    body = _complete(server, seed, 8, 64, stream=True, stream_options={"include_usage": True})
    chunks = [json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data: {")]
    return next(x["usage"] for x in reversed(chunks) if x.get("usage"))["completion_tokens"]


def prompt_reading(server, seed):
    return json.loads(_complete(server, seed, 500, 1))["usage"]["prompt_tokens"]


def four_clients(server, seed):
    with ThreadPoolExecutor(4) as pool:
        return sum(pool.map(lambda client: decode(server, f"{seed}/{client}"), range(4)))


WORKLOADS = {
    "Decode": decode,
    "Decode, streamed": streamed_decode,
    "Prompt reading": prompt_reading,
    "Four clients": four_clients,
}
