from pathlib import Path

import gguf
import numpy as np
import pytest

from launcher.converting.conversion import pair_rotated_rows
from launcher.models.header import read_header
from runtime.native.model import Model
from tests.support import pannier
from tests.support.engine import small_spec


def test_the_starter_is_q8_0_with_its_template(starter):
    header = read_header(Path(starter))
    types = {
        len(tensor.shape): gguf.GGMLQuantizationType(tensor.type_id).name
        for tensor in header.tensors
    }
    assert (len(header.tensors), types) == (272, {1: "F32", 2: "Q8_0"})
    assert "<|im_start|>" in header.metadata["tokenizer.chat_template"]


def test_the_starter_tokenises_as_its_makers_tokenizer_does(starter):
    vocabulary = Model(small_spec(Path(starter)), lambda _: None).vocabulary
    assert vocabulary.tokenize("<|im_start|>Hello, wörld 123 😀<|im_end|>") == [
        1,
        19556,
        28,
        267,
        29989,
        400,
        216,
        33,
        34,
        35,
        40303,
        218,
        2,
    ]


def test_rotated_rows_become_neighbours():
    rows = np.arange(8, dtype=np.float32).reshape(8, 1)
    assert pair_rotated_rows(rows, head_size=4).ravel().tolist() == [0, 2, 1, 3, 4, 6, 5, 7]


def test_offline_it_says_what_failed_and_how_to_use_a_local_file(tmp_path):
    result = pannier.run(
        "--starter", "-p", "Hi", env={"HF_HUB_OFFLINE": "1", "PANNIER_HOME": str(tmp_path)}
    )
    pannier.assert_explained(result, 2, "Could not download", "pannier path/to/model.gguf")
    assert not list(tmp_path.rglob("*.gguf"))


@pytest.mark.slow
def test_the_first_run_fetches_it_and_later_runs_need_no_network(tmp_path):
    home = {"PANNIER_HOME": str(tmp_path)}
    first = pannier.run("--starter", "--prompt", "One, two, three,", env=home)
    assert (first.returncode, bool(first.stdout.strip())) == (0, True)
    again = pannier.run("pull", "starter", env=home | {"HF_HUB_OFFLINE": "1"})
    assert [Path(again.stdout.strip())] == [
        x for x in tmp_path.rglob("*") if x.stat().st_size > 10**5
    ]
