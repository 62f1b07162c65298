from dataclasses import replace

import pytest

from launcher.settings import command_line
from launcher.settings.options import ALL_OPTIONS, BY_KEY
from tests.release.inside.flags import meaning, own_flags


def changed_spellings(released):
    changed = []
    for flag, then in released["flags"].items():
        for spelling in (flag, *then["abbreviations"]):
            forms = [[spelling, *then["words"]]]
            if len(then["words"]) == 1 and spelling.startswith("--"):
                forms.append([f"{spelling}={then['words'][0]}"])
            if not all(then["values"].items() <= (meaning(*x) or {}).items() for x in forms):
                changed.append(spelling)
    return changed


def test_every_flag_and_abbreviation_means_what_it_meant(released):
    assert changed_spellings(released) == [], "A new option needs a later since_release."


@pytest.fixture
def declare(monkeypatch):
    def forget():
        for cached in (command_line._flags, command_line._negations, command_line._parser):
            cached.cache_clear()

    def declare(option):
        monkeypatch.setattr(command_line, "ALL_OPTIONS", (*ALL_OPTIONS, option))
        forget()

    yield declare
    forget()


def test_a_newer_flag_yields_a_shared_prefix_and_keeps_the_rest(released, declare):
    rival = replace(BY_KEY["contextsize"], key="contextual", aliases=(), old_keys=())
    declare(rival)
    assert "--context" in changed_spellings(released)
    declare(replace(rival, since_release=1000))
    assert changed_spellings(released) == []
    assert command_line._parser().parse_args(["--contextu", "512"]).contextual.raw == "512"


def test_each_command_keeps_its_own_flags_and_adds_none_that_hides_a_setting(released):
    spellings = {
        x for flag, then in released["flags"].items() for x in (flag, *then["abbreviations"])
    }
    for command, then in released["own_flags"].items():
        today = own_flags(command)
        assert then.items() <= today.items(), command
        assert not (today.keys() - then.keys()) & spellings, command
