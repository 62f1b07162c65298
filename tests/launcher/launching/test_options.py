import pytest

from launcher.launching.options import load_options
from launcher.planning.options import EngineOptions, LoadOptions, RopeOptions, Threads
from launcher.settings.values import Settings
from tests.support.settings import settings_of


def test_no_settings_give_the_planners_own_defaults():
    assert load_options(Settings()) == LoadOptions()


def test_the_words_for_automatic_choose_nothing():
    line = "--gpulayers -1 --ramcache -1 --moeexperts -1 --ropeconfig 0 5000 --visionmintokens -1"
    assert load_options(settings_of(line)) == LoadOptions()


def test_only_a_flag_insists_on_its_threads():
    compute = load_options(settings_of("--blasthreads 9", {"threads": 8})).compute
    assert (compute.threads, compute.batch_threads) == (Threads(8, insists=False), Threads(9))


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("--rpctargets a:1,b:2", EngineOptions(workers=("a:1", "b:2"))),
        ("--rpctargets a:1 --usecpu", EngineOptions(hides_gpus=True)),
        ("--rpctargets a:1 --rpcmode disabled", EngineOptions()),
        ("--rpcmode connect", EngineOptions(workers=())),
        ("--noavx2 --failsafe", EngineOptions(cpu_limit="failsafe")),
    ],
)
def test_how_the_engine_starts(line, expected):
    assert load_options(settings_of(line)).engine == expected


def test_a_rope_scale_may_come_without_a_base():
    assert load_options(settings_of("--ropeconfig 0.5")).rope == RopeOptions(scale=0.5)
