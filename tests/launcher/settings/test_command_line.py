import re

import pytest

from launcher.settings.command_line import parse_command_line
from launcher.settings.option import Fate, flags_of
from launcher.settings.options import ALL_OPTIONS, BY_KEY
from runtime.errors import UsageError
from tests.support.settings import chosen, settings_of


def test_a_real_command_line_means_what_it_meant():
    line = (
        "72b-q4_k_m.gguf --usecublas --gpulayers 50 --tensor_split 24 10 --contextsize 4096 "
        "--threads 5 --blasthreads 5 --blasbatchsize 512"
    )
    assert chosen(settings_of(line)) == {
        "model_param": "72b-q4_k_m.gguf",
        "usecuda": (),
        "gpulayers": 50,
        "tensor_split": (24, 10),
        "contextsize": 4096,
        "threads": 5,
        "blasthreads": 5,
        "batchsize": 512,
    }


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("m.gguf -t 2 5002", {"model_param": "m.gguf", "threads": 2, "port": 5002}),
        ("5002", {"model_param": "5002"}),
        ("--starter 5002", {"port": 5002}),
        ("-m a.gguf b.gguf", {"model_param": "a.gguf"}),
        ("--model a.gguf 5002", {"model_param": "a.gguf", "port": 5002}),
        ("--context=2048 -ngl -1", {"contextsize": 2048, "gpulayers": -1}),
        ("--gpulayers --moecpu --multiuser", {"gpulayers": 1, "moecpu": 999, "multiuser": 10}),
        ("-ts 3,1", {"tensor_split": (3, 1)}),
        ("--usehipblas 1 lowvram", {"usecuda": ("1", "lowvram"), "lowvram": True}),
        ("--usevulkan", {"usevulkan": ()}),
        (
            "--noblas --nommap -fa --useswa",
            {"usecpu": True, "usemmap": False, "noflashattention": False, "noswa": False},
        ),
        ("--quantkv 2 --promptlimit 5", {"quantkv": "q4_0", "genlimit": 5}),
        ("--host ''", {"host": "0.0.0.0"}),
        ("--benchmark", {"benchmark": "stdout"}),
        (
            "--hordeconfig name 80 1024",
            {"hordemodelname": "name", "hordegenlen": 80, "hordemaxctx": 1024},
        ),
        (r"-ot 'blk\.\d{1,2}=CPU,x=CUDA0'", {"overridetensors": r"blk\.\d{1,2}=CPU,x=CUDA0"}),
    ],
)
def test_spellings(line, expected):
    assert chosen(settings_of(line)) == expected


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("--contxtsize 4096", "Did you mean --contextsize?"),
        ("--context-size=4096", "Did you mean --contextsize?"),
        ("-threads 4", "Did you mean --threads?"),
        ("\N{EM DASH}Threads 4", "Did you mean --threads?"),
        ("--nolaunch", "Did you mean --no-launch?"),
        ("--model my model.gguf", "put quotes"),
        ("--model gone.kcpps", "config file gone.kcpps was not found"),
        ("--ropeconfig 0,5", "decimal comma"),
        ("--zzz", "no flag --zzz"),
        ("--use", "could match"),
        ("--threads", "expected one argument"),
        ("-c 100", '-c cannot be "100". It must be a whole number from 256'),
        ("--gpulayers 1.5", "--gpulayers"),
        ("--tensor_split 0,5 0,5", "decimals with a point"),
        ("--tensor_split nan", "--tensor_split"),
        ("--usecuda model.gguf", "--usecuda"),
        ("--usecpu --usevulkan", "cannot go together"),
        ("--cli --benchmark", "cannot go together"),
        ("my model.gguf", "put quotes"),
        ("m.gguf 1 --port 2", "port is given twice"),
        ("m.gguf 99999", "The port cannot be"),
        ("--overridekv a=long:1", "name=type:value"),
        ("-ot 'blk.(=CPU'", "broken regular expression"),
        ("-ot exps", "regex=DEVICE"),
    ],
)
def test_mistakes_are_explained(line, message):
    with pytest.raises(UsageError, match=re.escape(message)):
        settings_of(line)


@pytest.mark.parametrize(
    "flag",
    [
        "--nommq",
        "--nopipelineparallel",
        "--swapadding 5",
        "--smartcontext",
        "--foreground",
        "--forceversion",
        "--useclblast 0 0",
    ],
)
def test_flags_without_meaning_are_accepted_quietly(flag):
    assert BY_KEY[flag.split()[0][2:]].fate is Fate.ACCEPTED
    assert not settings_of(flag).notices


def test_every_flag_and_key_of_koboldcpp_is_declared(shared):
    page = (shared / "compat" / "flags.md").read_text()
    rows = [
        line.split("|")[1]
        for line in page[page.index("## 3. Options") :].splitlines()
        if line.startswith("| `")
    ]
    named = {name for row in rows for name in re.findall(r"`([\w-]+)`", row)}
    known = {*BY_KEY, "promptlimit"}
    for option in ALL_OPTIONS:
        known |= {*option.flags, *(x for old in option.old_keys for x in (old.key, *flags_of(old)))}
    assert len(named) > 200
    assert named - known == set()


@pytest.mark.parametrize("flag", ["--cachereuse", "--multiuser", "--moecpu"])
@pytest.mark.parametrize("file", ["model.gguf", "mine.kcpps"])
def test_a_file_may_follow_a_flag_whose_number_is_optional(flag, file):
    assert parse_command_line([flag, file, "5002"]) == parse_command_line([file, "5002", flag])


def test_a_number_past_any_limit_is_told_that_limit():
    with pytest.raises(UsageError, match="cannot be more than 2147483647"):
        parse_command_line(["--cachereuse", "99999999999"])
