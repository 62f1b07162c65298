import pytest

from launcher.units import MIB
from tests.support.mtp_models import write_mtp_model
from tests.support.planning import gpu, plan_of


@pytest.fixture(scope="module")
def with_layer(tmp_path_factory):
    return write_mtp_model(tmp_path_factory.mktemp("mtp") / "model.gguf", "qwen35", width=512)


@pytest.mark.parametrize(
    ("line", "used"), [("", True), ("--nospeculation", False), ("-b 16", False)]
)
def test_an_mtp_layer_is_used_unless_it_cannot_be(with_layer, line, used):
    spec = plan_of(with_layer, line).spec
    assert (spec.mtp, spec.rollback_tokens) == (used, 3 * used)


def test_a_file_that_only_names_the_layer_runs_without(tmp_path):
    assert not plan_of(write_mtp_model(tmp_path / "a.gguf", "qwen35", has_layer=False)).spec.mtp


def test_it_gives_way_where_the_model_would_not_fit(with_layer):
    flags = "-c 4096 -ngl 99 --autofitpadding 0"
    need = plan_of(with_layer, f"{flags} --nospeculation", gpus=[gpu("CUDA0")]).devices[0].use
    plan = plan_of(with_layer, flags, gpus=[gpu("CUDA0", need.total_bytes + MIB)])
    assert not plan.spec.mtp and not plan.problem
    assert "There is no room for the model's MTP layer." in plan.notices


def test_only_a_small_recurrent_state_is_copied_unasked(tiny):
    assert [plan_of(tiny[kind]).spec.rollback_tokens for kind in ("hybrid", "dense")] == [8, 0]
