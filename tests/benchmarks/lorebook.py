"""What --cachereuse gains and costs: `python -m tests.benchmarks.lorebook TEXT... [--model M]`.

Near the top of each prompt stands a passage that changes with every turn.
"""

import argparse
import math
import random
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from launcher.cli.console.progress import TerminalProgress
from launcher.launching.fetching import fetch_starter
from runtime.native.batch import Chunk
from runtime.sampling import Sampling
from tests.support.engine import Engine, small_spec

_HEAD, _LORE, _HISTORY, _TURN, _TURNS, _REPLY = 32, 96, 1500, 48, 16, 32
_GREEDY = Sampling(temperature=0, ban_end_tokens=True)
_PEOPLE = "Anna Boris Clara David Emma Felix Greta Hugo Ida Jonas Karin Leo Mona Nils Olga Paul"
_THINGS = "violin lantern saddle compass anchor telescope hammer basket"


def engine_for(model, least_moved_tokens):
    spec = small_spec(model, threads=2, batch_threads=2, context_tokens=4096, sequences=1)
    return Engine(replace(spec, draft_tokens=_TURN, least_moved_tokens=least_moved_tokens))


def surprises(engine, text):
    """Of each turn's new tokens. The passage is from later in the same text."""
    tokens = engine.model.vocabulary.tokenize(text, False)
    for turn in range(_TURNS + 1):
        end = _HEAD + _HISTORY + turn * _TURN
        lore = tokens[-(turn + 1) * _LORE :][:_LORE]
        prompt, new = tokens[:_HEAD] + lore + tokens[_HEAD:end], tokens[end : end + _TURN]
        job = engine.complete("", 1, prompt_parts=tuple(prompt))
        (rows,) = engine.context.read([Chunk(0, len(prompt), new, True, _TURN - 1)])
        rows = np.vstack([job.logits[0], rows[:-1]])
        engine.context.truncate(0, len(prompt))
        yield np.mean(np.logaddexp.reduce(rows, axis=1) - rows[range(_TURN), new])


def recall(engine, text):
    """How often the reply names what only the passage says, and the seconds that the turns took.

    The history is first read behind a passage that says otherwise, as after an edit of an entry.
    """
    history, dice, found, seconds = text[200 : _HISTORY * 5], random.Random(text), 0, 0
    things = {person: dice.sample(_THINGS.split(), 2) for person in _PEOPLE.split()}
    outdated = " ".join(f"{_question(person)} a {old}." for person, (old, _) in things.items())
    engine.complete(f"{text[:200]}\n[{outdated}]\n{history}", 1)
    for turn, (person, (_, thing)) in enumerate(things.items()):
        lore = f"\n[{text[-(turn + 1) * 300 :][:300]} {_question(person)} a {thing}.]\n"
        history += f"\n{_question(person)}"
        started_at = time.perf_counter()
        reply = engine.complete(text[:200] + lore + history, _REPLY, _GREEDY).text
        seconds += time.perf_counter() - started_at
        found += thing in reply[:40]
        # With any other ending, the model would learn from the history to copy that.
        history += f" a {thing}."
    return found, seconds


def _question(person):
    return f"The thing that {person} hides in the cellar is"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("texts", nargs="+", type=Path, help="each of 20,000 characters or more")
    parser.add_argument("--model", type=Path, help="default: the starter")
    options = parser.parse_args()
    texts = [path.read_text(encoding="utf-8")[:30_000] for path in options.texts]
    model = options.model or fetch_starter(TerminalProgress())
    engines = {"With --cachereuse": engine_for(model, 64), "Read again": engine_for(model, 0)}
    turns, results = _TURNS * len(texts), []
    print(f"| | Perplexity | Facts recalled, of {turns} | Turns a second |")
    for name, engine in engines.items():
        results.append(np.concatenate([[*surprises(engine, text)][1:] for text in texts]))
        found, seconds = np.sum([recall(engine, text) for text in texts], axis=0)
        perplexity = math.exp(results[-1].mean())
        print(f"| {name} | {perplexity:.2f} | {found:.0f} | {turns / seconds:.2f} |", flush=True)
    difference = results[0] - results[1]
    error = np.std(difference, ddof=1) / math.sqrt(len(difference))
    print(f"Perplexity: {math.expm1(difference.mean()):+.1%}, standard error {error:.1%}")


if __name__ == "__main__":
    main()
