"""KoboldCpp's options for what Pannier lacks, and those that KoboldCpp itself has retired.

They are read and saved like any other. Only an option that switches a feature on raises a notice:
KoboldCpp's window fills in the details of features that are off.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from launcher.settings.kinds import (
    Anything,
    Choice,
    Integer,
    Kind,
    ListOf,
    Number,
    PathText,
    Switch,
)
from launcher.settings.option import Fate, Group, OldKey, Option, Wins
from launcher.settings.options.outside import packed


def _option(key: str, kind: Kind[Any], default: object, *aliases: str, **more: Any) -> Option[Any]:
    return Option(key, kind, default, Group.RETIRED, "", aliases, **more)


def _switch(key: str, *aliases: str, **more: Any) -> Option[Any]:
    return _option(key, Switch(), False, *aliases, **more)


def _number(key: str, default: int, *aliases: str, **more: Any) -> Option[Any]:
    return _option(key, Integer(), default, *aliases, **more)


def _path(key: str, *aliases: str, **more: Any) -> Option[Any]:
    return _option(key, PathText(), "", *aliases, **more)


def _local(option: Option[Any]) -> Option[Any]:
    return replace(option, machine_specific=True)


def _feature(
    name: str, group: Group, switches: list[Option[Any]], *details: Option[Any]
) -> Iterator[Option[Any]]:
    for option in switches:
        yield replace(
            option, group=group, fate=Fate.LEFT_OUT, help=f"Asks for {name}.", feature=name
        )
    for option in details:
        yield replace(option, group=group, fate=Fate.LEFT_OUT, help=f"A detail of {name}.")


def _if_on(key: str, value: int, wins: Wins) -> tuple[OldKey]:
    return (OldKey(key, Switch(), lambda on: value if on else None, wins),)


def _retired(key: str, words: int | str, help: str = "Ignored, as in KoboldCpp.") -> Option[Any]:
    return replace(_option(key, Anything(words), None), help=help, fate=Fate.ACCEPTED)


OPTIONS: tuple[Option[Any], ...] = (
    *_feature("voice cloning", Group.MEDIA, [_local(_path("ttsdir"))]),
    *_feature(
        "music",
        Group.MEDIA,
        [_path("musicllm"), _path("musicdiffusion")],
        _path("musicembeddings"),
        _path("musicvae"),
        _switch("musiclowvram"),
    ),
    *_feature(
        "image generation",
        Group.MEDIA,
        [_path("sdmodel", old_keys=packed("sdconfig", 0))],
        *map(_path, ("sdvae", "sdaudiovae", "sdt5xxl", "sdphotomaker", "sdupscaler")),
        _path("sdclip1", old_keys=(OldKey("sdclipl"),)),
        _path("sdclip2", old_keys=(OldKey("sdclipg"),)),
        _option("sdlora", ListOf(PathText(), split_text=False), None),
        _option("sdloramult", ListOf(Number()), (1.0,)),
        _option(
            "sdquant",
            Integer(bare=2, when_true=2),
            0,
            old_keys=packed("sdconfig", 3, lambda word: 2 if word == "quant" else None),
        ),
        _option(
            "sdclamped",
            Integer(bare=512, when_true=512),
            0,
            old_keys=packed("sdconfig", 1, lambda _: 512),
        ),
        _number("sdclampedsoft", 0),
        _local(_number("sdthreads", 0, old_keys=packed("sdconfig", 2))),
        _number("sdtiledvae", 640, old_keys=_if_on("sdnotile", 0, Wins.IF_ABSENT)),
        _local(_number("sdvramlimit", 0)),
        *map(_switch, ("sdvaeauto", "sdflashattention", "sdoffloadcpu")),
        _option("sdconvdirect", Choice(("off", "vaeonly", "full")), "off"),
        _local(_option("sdmaingpu", Anything(), None)),
        _local(
            _option("sdvaedevice", Anything(), None, old_keys=_if_on("sdvaecpu", -2, Wins.IF_UNSET))
        ),
        _local(
            _option(
                "sdclipdevice", Anything(), None, old_keys=_if_on("sdclipgpu", -1, Wins.IF_UNSET)
            )
        ),
    ),
    _local(_retired("useclblast", 2, "The backend is gone; a GPU is chosen automatically.")),
    _retired("forceversion", "?"),
    _retired("usemirostat", 3),
    *(
        _retired(key, 0)
        for key in (
            "pipelineparallel",
            "stream",
            "unbantokens",
            "psutil_set_threads",
            "checkforupdates",
        )
    ),
)
