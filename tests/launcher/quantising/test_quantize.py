import json
import struct
import subprocess
from pathlib import Path

import gguf
import numpy as np
import pytest

from launcher.models.reading import read_layout
from launcher.quantising.types import FILE_TYPES, type_name
from launcher.units import MIB
from runtime.loading.measuring import measure_importance
from runtime.native.library import llama
from runtime.protocol import MeasureImportance, Reading
from tests.support import tiny_models
from tests.support.commands import Heard, refusal, work
from tests.support.engine import Engine, letters, small_spec
from tests.support.mtp_models import write_mtp_model
from tests.support.pannier import COMMAND, assert_explained, run, wait_for
from tests.support.planning import gpu, plan_of
from tests.support.system import OWN_TERMINAL, send_signal, signals

pytestmark = pytest.mark.slow
F16 = gguf.GGMLQuantizationType.F16


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    path = tmp_path_factory.mktemp("source") / "source.gguf"
    return tiny_models.write_model(path, width=256, blocks=2, matrix_type=F16)


@pytest.fixture
def text(tmp_path):
    (tmp_path / "text.txt").write_text(letters(700, 0))
    return tmp_path / "text.txt"


def types_of(path):
    return {x.name: type_name(x.type_id) for x in read_layout(Path(path)).tensors}


def with_recipe(source, tmp_path, recipe, base="Q4_0", encoding="utf-8"):
    (tmp_path / "recipe").write_bytes(recipe.encode(encoding))
    return (
        "quantize",
        source,
        tmp_path / "out.gguf",
        base,
        "--tensor-type-file",
        tmp_path / "recipe",
    )


def test_the_types_are_the_engines():
    for name, number in FILE_TYPES.items():
        prefix = "ALL" if name == "F32" else "MOSTLY"
        assert getattr(llama, f"LLAMA_FTYPE_{prefix}_{name}") == number


@pytest.mark.parametrize("name", ["Q4_K_M", "IQ4_XS", "BF16"])
def test_a_stock_type_is_the_engines_own_file_and_has_the_previewed_size(source, tmp_path, name):
    preview = work("quantize", source, tmp_path / "out.gguf", name.lower(), "--dry-run")
    assert not list(tmp_path.iterdir())
    path = Path(work("quantize", source, tmp_path / "out.gguf", name)["path"])
    parameters = llama.llama_model_quantize_default_params()
    parameters.ftype = FILE_TYPES[name]
    assert not llama.llama_model_quantize(bytes(source), bytes(tmp_path / "own.gguf"), parameters)
    ours, own = (gguf.GGUFReader(x).tensors for x in (path, tmp_path / "own.gguf"))
    assert [x.data.tobytes() for x in ours] == [x.data.tobytes() for x in own]
    written = read_layout(path)
    assert written.metadata["general.file_type"] == FILE_TYPES[name]
    assert written.size_bytes == preview["size_bytes"]


@pytest.mark.parametrize(("base", "rest"), [("F16", "f16"), ("BF16", "bf16"), ("Q5_0", "q5_0")])
def test_the_result_is_the_recipe_on_any_base(source, tmp_path, base, rest):
    recipe = "output.weight=q4_1\nblk\\.0\\.ffn_up=f32\nffn_(up|gate)=q4_K\nattn_v.weight=q8_0"
    path = work(*with_recipe(source, tmp_path, recipe, base))["path"]
    expected = {name: rest if kind == "f16" else kind for name, kind in types_of(source).items()}
    expected |= {f"blk.{n}.ffn_{x}.weight": "q4_k" for n in (0, 1) for x in ("up", "gate")}
    expected |= {f"blk.{n}.attn_v.weight": "q8_0" for n in (0, 1)}
    assert types_of(path) == expected | {"output.weight": "q4_1", "blk.0.ffn_up.weight": "f32"}
    assert read_layout(Path(path)).metadata["general.file_type"] == FILE_TYPES[base]
    assert Engine(small_spec(Path(path))).complete("Hi").finished.reply_tokens == 4


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_recipe_as_people_write_it(source, tmp_path, encoding):
    recipe = "# Für\r\n\r\n OUTPUT.weight = Q8_0 #!\r\nAttn=Q5_1\t.*=q4_1\r\nffn=f16"
    heard = Heard()
    report = work(*with_recipe(source, tmp_path, recipe, encoding=encoding), progress=heard)
    assert report["tensor_types"] == {"q5_1": 8, "q4_1": 7, "f32": 5, "q8_0": 1}
    assert "The first match wins, so these lines of the recipe change nothing: 5." in heard.lines
    assert report["type"] == "Q4_1"


def test_all_faults_of_a_recipe_come_with_their_lines_before_any_work(tmp_path):
    tied = tiny_models.write_model(tmp_path / "tied.gguf", tied=True)
    lines = {
        "blk.9.attn_q.weight=q8_0": "matches no tensor",
        "attn_x=q8_0": "matches no tensor",
        "attn_q=q4_k_m": "q4_k_m is not a tensor type (did you mean q4_k?)",
        "attn_k=q4_k": "256, and those of blk.0.attn_k.weight are 128 long (and 3 more)",
        "output.weight=q8_0": "token_embd.weight serves as its output",
        "blk.0.attn_norm.weight=f16": "keeps blk.0.attn_norm.weight as f32",
        "ffn_up": "is not PATTERN=TYPE",
        "ffn_(up=q8_0": "not a regular expression",
        "ffn_down=i8": "cannot write i8",
        "(.*.*)*!=q8_0": "takes too long",
    }
    told = refusal(*with_recipe(tied, tmp_path, "\n".join(lines))).split("\n")[1:-1]
    for number, (line, words) in enumerate(zip(told, lines.values(), strict=True), 1):
        assert line.startswith(f"line {number}: ") and words in line
    assert not list(tmp_path.glob("out*"))


def test_one_models_mix_can_be_applied_to_another(source, tmp_path):
    first = work("quantize", source, tmp_path / "first.gguf", "Q3_K_M")["path"]
    recipe = run("inspect", first, "--tensor-types").stdout
    assert recipe == recipe.lower() and "=q3_k\n" in recipe
    assert types_of(work(*with_recipe(source, tmp_path, recipe, "F16"))["path"]) == types_of(first)


def test_the_real_lfm2_recipe(shared, tmp_path):
    source = tiny_models.write_model(tmp_path / "m.gguf", "hybrid", matrix_type=F16)
    recipe = (shared / "models" / "lfm2-bf16.tensor-types.txt").read_text()
    path = work(*with_recipe(source, tmp_path, recipe, "Q4_K_M"))["path"]
    assert types_of(path) == dict(line.split("=") for line in recipe.split())
    assert read_layout(Path(path)).metadata["general.file_type"] == FILE_TYPES["BF16"]


def test_a_split_source_becomes_one_file(tmp_path):
    first = tiny_models.write_model(tmp_path / "m.gguf", split_max_tensors=15)
    path = work("quantize", first, tmp_path / "one.gguf", "q8_0")["path"]
    assert len(types_of(path)) == len(types_of(first)) == 39


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (("{source}", "Q4_0"), "already exists"),
        (("{tmp}/no/out.gguf", "Q4_0"), "There is no folder"),
        (("{tmp}/out.gguf", "Q4KM"), "Did you mean Q4_K_M?"),
        (("{tmp}/out.gguf", "IQ2_XXS"), "--imatrix FILE"),
        (("{tmp}/out.gguf", "Q4_0", "--imatrix", "{source}"), "not an importance matrix"),
        (("{tmp}/out.gguf", "Q4_0", "--text", "{source}"), "not plain text"),
        (("{tmp}/out.gguf", "--fit", "--gpus", "none"), "--gpus 24G"),
        (("{tmp}/out.gguf",), "and a type"),
        (("Q4_K_M", "--fit"), "leave out Q4_K_M"),
        (("{tmp}/out.gguf", "Q2_K_S"), "--imatrix FILE"),
    ],
)
def test_what_is_refused_before_the_work(source, tmp_path, words, told):
    words = [word.format(source=source, tmp=tmp_path) for word in words]
    assert told in refusal("quantize", source, *words)
    assert not list(tmp_path.iterdir())


def test_a_value_that_is_no_number_leaves_no_file(source, tmp_path):
    (tmp_path / "bad.gguf").write_bytes(source.read_bytes()[:-2] + struct.pack("<e", np.nan))
    assert "invalid" in refusal(
        "quantize", tmp_path / "bad.gguf", tmp_path / "o", "Q4_0", exit_code=3
    )
    assert [path.name for path in tmp_path.iterdir()] == ["bad.gguf"]


@pytest.mark.parametrize("sent", signals("SIGINT", "SIGTERM", "SIGHUP", "SIGKILL"))
def test_a_stopped_run_leaves_no_model(starter, tmp_path, sent):
    command = [*COMMAND, "quantize", starter, tmp_path / "out.gguf", "IQ4_NL"]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **OWN_TERMINAL) as process:
        wait_for((tmp_path / "out.gguf.pannier.partial").exists)
        send_signal(process, sent)
    left = {path.name for path in tmp_path.iterdir()}
    assert left == (
        {"out.gguf.pannier.partial", "out.gguf.pannier.lock"} if sent == "SIGKILL" else set()
    )


def test_importance_is_the_mean_square_of_each_input(tiny):
    def measured(kind):
        order = MeasureImportance(tiny[kind], Reading("a" * 99, 512, 1))
        return {x: np.frombuffer(y, "f") for x, y in measure_importance(order, print).items()}

    weights = {x.name: x.data for x in gguf.GGUFReader(tiny["dense"]).tensors}
    rows = weights["token_embd.weight"][[tiny_models.BOS, *[tiny_models.token_of("a")] * 98]]
    inputs = (
        rows / np.sqrt((rows**2).mean(1, keepdims=True) + 1e-5) * weights["blk.0.attn_norm.weight"]
    )
    assert measured("dense")["blk.0.attn_q.weight"] == pytest.approx((inputs**2).mean(0), rel=1e-3)
    experts = measured("experts")
    assert [experts[f"blk.0.ffn_{x}_exps.weight"].size for x in ("up", "down")] == [512, 1024]


def test_both_formats_of_importance_matrix_give_one_result(source, tmp_path):
    random, matrices = (
        np.random.default_rng(0),
        [x for x in read_layout(source).tensors if x.shape[1:]],
    )
    means = {x.name: random.integers(1, 99, x.shape[0]).astype("f") for x in matrices}
    writer, old = gguf.GGUFWriter(tmp_path / "new", ""), struct.pack("<i", len(means))
    for name, values in means.items():
        writer.add_tensor(f"{name}.in_sum2", values * 8)
        writer.add_tensor(f"{name}.counts", np.array([8], "f"))
        old += struct.pack(f"<i{len(name)}sii", len(name), name.encode(), 2, len(values))
        old += (values * 2).tobytes()
    tiny_models.finish(writer)
    (tmp_path / "old").write_bytes(old)
    flags = (("--imatrix", tmp_path / "new"), ("--imatrix", tmp_path / "old"), ())
    new, old, plain = (
        Path(work("quantize", source, tmp_path / f"{n}.gguf", "Q4_K_S", *x)["path"]).read_bytes()
        for n, x in enumerate(flags)
    )
    assert new == old != plain
    other = tiny_models.write_model(tmp_path / "other.gguf")
    assert "another model" in refusal("quantize", other, tmp_path / "o", "Q4_0", *flags[0])


def test_quality_falls_with_the_type_and_a_copy_loses_nothing(source, tmp_path, text):
    copy, large, small = (
        work("quantize", source, tmp_path / name, name, "--text", text, *flags)["quality"]
        for name, *flags in (("F16",), ("Q8_0",), ("IQ3_XXS", "--calibration", text))
    )
    assert (copy["kl_divergence"], copy["perplexity"]) == (0, copy["source_perplexity"])
    assert 0 < large["kl_divergence"] < small["kl_divergence"] / 10


def test_an_mtp_layer_that_a_text_cannot_weigh_gets_a_safe_type(tmp_path, text):
    source = write_mtp_model(tmp_path / "m.gguf", "qwen35", width=256)
    types = types_of(
        work("quantize", source, tmp_path / "o", "IQ3_XXS", "--calibration", text)["path"]
    )
    assert [types[f"blk.{n}.ffn_up.weight"] for n in (3, 4)] == ["iq3_xxs", "q3_k"]


def test_a_source_with_a_drafts_name_is_kept(source, tmp_path):
    (tmp_path / "m.gguf.partial").write_bytes(source.read_bytes())
    work("quantize", tmp_path / "m.gguf.partial", tmp_path / "m.gguf", "Q8_0")
    assert len([*tmp_path.iterdir()]) == 2


def test_perplexity_is_that_of_the_second_half(source, tmp_path, text):
    flags = ("--text", text, "--tokens", 65)
    quality = work("quantize", source, tmp_path / "copy", "F16", *flags)["quality"]
    engine = Engine(small_spec(source))
    tokens = [tiny_models.BOS, *map(tiny_models.token_of, text.read_text()[:65])]
    rows = [(engine.logits_after(tokens[:n]), tokens[n]) for n in range(33, 66)]
    losses = [np.log(np.exp(logits).sum()) - logits[token] for logits, token in rows]
    assert quality["tokens"] == 33
    assert quality["perplexity"] == pytest.approx(np.exp(np.mean(losses)), rel=0.01)


def test_fit_fills_the_cards_and_beats_the_stock_type_that_fits(tmp_path, text):
    source = tiny_models.write_model(tmp_path / "m.gguf", width=768, blocks=6, matrix_type=F16)
    flags = "-c 512 -b 32 --autofitpadding 0"
    stock = work("quantize", source, tmp_path / "stock.gguf", "Q4_K_M", "--text", text)
    free = plan_of(Path(stock["path"]), flags, gpus=[gpu("CUDA0")]).devices[0].use.total_bytes + MIB
    card = ("--gpus", f"{free // 1024}K", *flags.split())
    result = run(
        "quantize", source, tmp_path / "fit.gguf", "--fit", *card, "--text", text, "--json"
    )
    report = json.loads(result.stdout)
    assert report["fit"]["base"] == "Q4_K_M"
    assert report["quality"]["kl_divergence"] < stock["quality"]["kl_divergence"]
    plan = plan_of(Path(report["path"]), flags, gpus=[gpu("CUDA0", free)])
    assert plan.is_wholly_on_gpus and plan.devices[0].spare_bytes < MIB // 8
    draft = ("--draftmodel", tiny_models.write_model(tmp_path / "draft.gguf", blocks=1))
    # A long context makes the card large enough to take the draft model, with cuBLAS's workspace.
    flags = f"{flags} -c 16384"
    both = plan_of(Path(stock["path"]), f"{flags} {draft[0]} '{draft[1]}'", gpus=[gpu("CUDA0")])
    card = ("--gpus", f"{both.devices[0].use.total_bytes // 1024 + 1024}K", *flags.split())
    alone, beside = (
        work("quantize", source, tmp_path / "no", "--fit", *card, *more, "--dry-run")["size_bytes"]
        for more in ((), draft)
    )
    assert stock["size_bytes"] <= beside < alone - draft[1].stat().st_size
    assert_explained(
        run("quantize", source, tmp_path / "no", "--fit", "--gpus", "9M"), 1, "Even Q2_K"
    )
