"""Optional: PANNIER_TEST_TORCH_PYTHON names a Python that has torch and transformers."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

from launcher.converting.tokenizer import _SPLITTERS
from tests.support.checkpoints import HABITS, SIZES
from tests.support.commands import work
from tests.support.engine import Engine, distance, small_spec

PYTHON = os.environ.get("PANNIER_TEST_TORCH_PYTHON")
pytestmark = pytest.mark.skipif(not PYTHON, reason="no Python with transformers is named")

TEXT = "The decoder's JSON object: 12345 wörds,\n\n  isn't   encoded 😀 in/the\nstring. " * 3
LLAMA3, QWEN, TEKKEN = (
    next(rules[0] for rules, name in _SPLITTERS.items() if name == wanted)
    for wanted in ("llama-bpe", "qwen2", "tekken")
)
_STRETCHED = {"factor": 8.0, "original_max_position_embeddings": 64, "rope_theta": 5e5}
_BANDS = {"low_freq_factor": 1.0, "high_freq_factor": 4.0}
CASES = {
    "llama2": ("llama", {"attention_bias": True, "mlp_bias": True}, "sentencepiece"),
    "llama3": ("llama", {"rope_parameters": {"rope_type": "llama3"} | _STRETCHED | _BANDS}, LLAMA3),
    "linear": ("llama", {"rope_parameters": {"rope_type": "linear", "factor": 4.0}}, LLAMA3),
    "mistral": ("mistral", {"head_dim": 64}, TEKKEN),
    "qwen2": ("qwen2", {"tie_word_embeddings": True}, QWEN),
    "yarn": ("qwen2", {"rope_parameters": {"rope_type": "yarn"} | _STRETCHED}, QWEN),
    "qwen3": ("qwen3", HABITS["qwen3"], QWEN),
    "lfm2": ("lfm2", HABITS["lfm2"], LLAMA3),
}


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder = tmp_path_factory.mktemp("checkpoints")
    cases = {
        name: (family, SIZES | {"vocab_size": 896} | changes, splitter, TEXT)
        for name, (family, changes, splitter) in CASES.items()
    }
    script = Path(__file__).with_name("by_transformers.py")
    subprocess.run([PYTHON, script, folder], input=json.dumps(cases), text=True, check=True)
    return folder


@pytest.mark.parametrize("name", CASES)
def test_tokens_and_logits_are_those_of_transformers(saved, name):
    expected = json.loads((saved / name / "expected.json").read_text())
    engine = Engine(small_spec(Path(work("convert", saved / name, saved / f"{name}.gguf")["path"])))
    assert engine.model.vocabulary.tokenize(TEXT, framed=True) == expected["tokens"]
    error = distance(engine.logits_after(expected["tokens"]), np.array(expected["logits"]))
    print(f"\n{name}: {error:.5f}")
    assert error < 0.002
