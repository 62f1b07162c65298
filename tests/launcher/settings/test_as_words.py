import json

from hypothesis import given
from hypothesis import strategies as st

from launcher.settings.as_words import command_words
from launcher.settings.command_line import parse_command_line
from launcher.settings.records import from_record, to_record
from launcher.settings.resolve import load_settings
from tests.support.settings import chosen, settings_of

_TEXT = st.text(min_size=1).filter(lambda text: text.strip() and "\0" not in text)
CONFIGS = st.fixed_dictionaries(
    {},
    optional={
        "contextsize": st.integers(256, 2**21),
        "gpulayers": st.integers(0, 999),
        "genlimit": st.integers(-5, 5),
        "loramult": st.floats(-4, 4),
        "tensor_split": st.lists(st.floats(0, 1e6), min_size=1, max_size=4),
        "usecuda": st.sampled_from([[], ["1"], ["normal", "0", "mmq"]]),
        "quantkv": st.sampled_from(["q8_0", 2]),
        "noflashattention": st.just(True),
        "prompt": _TEXT | st.sampled_from(["--port", "-x y", "--no-launch"]),
        "gendefaults": st.dictionaries(_TEXT, _TEXT, min_size=1, max_size=2),
        "lora": st.just(["/a b/c,d.gguf"]),
    },
)


@given(CONFIGS)
def test_a_copied_command_line_gives_the_same_settings(config):
    settings = settings_of(file=config)
    again = load_settings(parse_command_line(command_words(settings)), {})
    assert chosen(again) == chosen(settings)


@given(CONFIGS)
def test_a_record_keeps_each_value_and_who_chose_it(config):
    settings = settings_of("--threads 3 --onready 'echo hi'", file=config)
    assert from_record(json.loads(json.dumps(to_record(settings)))).chosen == settings.chosen


def test_a_command_line_holds_nothing_that_the_settings_leave_idle_or_secret():
    config = {"rpctargets": "a:1", "password": "x", "sdmodel": "y", "onready": "z", "showgui": True}
    assert command_words(settings_of(file=config)) == []


def test_values_that_flags_may_not_combine_still_give_a_command():
    words = command_words(
        settings_of(file={"usecpu": True, "usecuda": ["0"], "cli": True, "launch": True})
    )
    assert parse_command_line(words)["usecpu"] is True
