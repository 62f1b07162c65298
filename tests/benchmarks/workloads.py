"""Each workload returns how many tokens it made the server handle. The caller times it.

One that has a `prepare` is given it first, untimed.
"""

import json
import random
from concurrent.futures import ThreadPoolExecutor

# The same samplers for all, since servers' defaults differ. Each ignores the other's EOS ban.
_SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05, "seed": 1}
_NO_EARLY_END = {"ignore_eos": True, "ban_eos_token": True}
_WORDS = "river stone light horse market winter letter garden window silver morning bridge"
_PEOPLE = "Anna Boris Clara David Emma Felix Greta Hugo"
_DEEDS = "found lost painted sold carried hid mended bought"
RESTART = "Prompt after a restart"
_PASSAGE = (
    "In the spring of {2}, {0} took over the ferry that crossed the river below the mill. The "
    "boat was old and leaked at every seam, so the first month went on tar, rope and new planks. "
    "Farmers came at dawn with sheep, children followed an hour later, and the doctor might ring "
    "the bell at any time of night. When the autumn floods carried off the landing, {1} brought "
    "timber from the hills and asked nothing for it. Together they built a stronger one, with "
    "stone steps and a lamp that could be seen from the far bank. People still use those steps, "
    "although a bridge has long since made the crossing needless, and few remember who laid them."
)
_MEMORY = "[A long tale of a small town, told plainly and in the past tense.]\n"


def _complete(server, seed, words, reply_tokens, **fields):
    # Another beginning each time, so that no cache helps.
    prompt = " ".join(random.Random(seed).choices(_WORDS.split(), k=words))
    return _continue(server, prompt, reply_tokens, **fields)


def _sentence(seed):
    """Of about 20 tokens."""
    dice = random.Random(seed)
    who, does = dice.choice(_PEOPLE.split()), dice.choice(_DEEDS.split())
    first, second, third, fourth = dice.sample(_WORDS.split(), 4)
    return f"Near the {first}, {who} {does} a {second} of {third} and waited for the {fourth}.\n"


def _written(data):
    return json.loads(data)["usage"]["completion_tokens"]


def _continue(server, prompt, reply_tokens, **fields):
    body = {"prompt": prompt, "max_tokens": reply_tokens} | _SAMPLING | _NO_EARLY_END | fields
    return server.post("/v1/completions", body)


def decode(server, seed):
    return _written(_complete(server, seed, 8, 64))


def streamed_decode(server, seed):
    body = _complete(server, seed, 8, 64, stream=True, stream_options={"include_usage": True})
    chunks = [json.loads(line[5:]) for line in body.splitlines() if line.startswith(b"data: {")]
    return next(x["usage"] for x in reversed(chunks) if x.get("usage"))["completion_tokens"]


def prompt_reading(server, seed):
    return json.loads(_complete(server, seed, 500, 1))["usage"]["prompt_tokens"]


def four_clients(server, seed):
    with ThreadPoolExecutor(4) as pool:
        return sum(pool.map(lambda client: decode(server, f"{seed}/{client}"), range(4)))


def story_turn(server, seed):
    """Each round's story has lost its two oldest lines, and has two new ones."""
    first = 2 * int(seed.rpartition("/")[2])
    lines = map(_sentence, range(first, first + 80))
    return _written(_continue(server, _MEMORY + "".join(lines), 32))


def rewriting(server, seed, reply_tokens=128):
    dice = random.Random(seed)
    passage = _PASSAGE.format(*dice.sample(_PEOPLE.split(), 2), dice.randint(1850, 1950))
    prompt = f"Draft:\n{passage}\n\nFair copy:\n{passage.partition('.')[0]}."
    return _written(_continue(server, prompt, reply_tokens, temperature=0))


def loose_rewriting(server, seed, reply_tokens=128):
    """Its lines are so alike that the starter mixes them up, and many guesses are wrong."""
    lines = [_sentence(f"{seed}/{number}") for number in range(10)]
    prompt = f"Draft:\n{''.join(lines)}\nFair copy:\n{lines[0]}{lines[1]}"
    return _written(_continue(server, prompt, reply_tokens, temperature=0))


rewriting.prepare = lambda server, seed: rewriting(server, seed, 1)
loose_rewriting.prepare = lambda server, seed: loose_rewriting(server, seed, 1)


def first_token_after_restart(server, seed, more="Then"):
    story = "".join(_sentence(f"{seed}/{number}") for number in range(165))
    return json.loads(_continue(server, story + more, 1))["usage"]["prompt_tokens"]


def _talk_and_restart(server, seed):
    first_token_after_restart(server, seed, "")
    server.stop(gently=True)
    server.start()


first_token_after_restart.prepare = _talk_and_restart

WORKLOADS = {
    "Decode": decode,
    "Decode, streamed": streamed_decode,
    "Prompt reading": prompt_reading,
    "Four clients": four_clients,
    "Story turns": story_turn,
    "Rewriting": rewriting,
    "Rewriting, loosely": loose_rewriting,
    RESTART: first_token_after_restart,
}
