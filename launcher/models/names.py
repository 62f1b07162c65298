"""What the names of GGUF files say, by the habits of those who publish them."""

import itertools
import re
import string
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path, PurePosixPath

_PART = re.compile(r"-(\d{5})-of-(\d{5})(?=\.gguf$)", re.IGNORECASE)
# Before GGUF had parts, large files were cut by bytes, and some publishers still do so.
_PIECE = re.compile(r"(?i)(?<=\.gguf)(?:\.part\d{1,3}of(\d{1,3})|-split-[a-z])$")
# How llama.cpp's own downloader knows the draft heads that are published beside a model.
_DRAFT_HEADS = ("mtp-", "dflash-", "eagle3-", "dspark-")
_QUANTISATION = re.compile(
    r"(?<![a-z0-9])((?:UD-)?(?:[IT]?Q\d(?:_[a-z0-9]{1,3}){1,3}|B?FP?(?:16|32)|MXFP4(?:_MOE)?))"
    r"(?![a-z0-9])",
    re.IGNORECASE,
)


def is_gguf(name: str) -> bool:
    return name.lower().endswith(".gguf")


def speech_files(name: str) -> list[str]:
    """All that a Whisper model or a Piper voice of this name consists of. Empty for other names."""
    suffix = PurePosixPath(name).suffix.lower()
    return {".bin": [name], ".onnx": [name, f"{name}.json"]}.get(suffix, [])


def is_projector(name: str) -> bool:
    return "mmproj" in PurePosixPath(name).name.lower()


def whole_name(name: str) -> str:
    """The same for all parts of a split model."""
    return _PART.sub("", name)


def part_names(name: str) -> list[str]:
    if not (part := _PART.search(name)):
        return [name]
    numbers = range(1, int(part[2]) + 1)
    return [_PART.sub(f"-{number:05}-of-{part[2]}", name) for number in numbers] or [name]


def has_all_parts(path: Path) -> bool:
    return all(
        path.with_name(name).is_file() for name in speech_files(path.name) or part_names(path.name)
    )


def joined_name(name: str) -> str | None:
    """For a piece of a file that was cut up, that file's name."""
    return name[: piece.start()] if (piece := _PIECE.search(name)) else None


def piece_names(name: str, exists: Callable[[str], bool]) -> list[str]:
    """All that belong with this one, in order. Lettered ones do not say how many they are."""
    piece = _PIECE.search(name)
    assert piece
    whole, count = name[: piece.start()], piece[1]
    if count:
        width = len(count) if re.match(r"(?i)\.part0|\.part\d\d", piece[0]) else 1
        numbers = range(1, max(int(count), 1) + 1)
        spellings = ([f"{whole}.part{x:0{n}}of{count}" for x in numbers] for n in (width, 1))
        return max(spellings, key=lambda names: sum(map(exists, names)))
    lettered = [f"{whole}-split-{letter}" for letter in string.ascii_lowercase]
    return [*lettered[:2], *itertools.takewhile(exists, lettered[2:])]


def stem_of(name: str) -> str:
    return re.sub(r"(?i)\.gguf$", "", PurePosixPath(whole_name(name)).name)


def without_quantisation(name: str) -> str:
    return _QUANTISATION.sub("", stem_of(name)).strip("-_. ")


def family_name(name: str) -> str:
    """A model's name without its quantisation, for comparing."""
    bare = re.sub(r"(?i)mmproj|\bmodel\b|ggml", "", without_quantisation(name))
    return re.sub(r"[\W_]", "", bare).lower()


def by_label(names: Iterable[str], projectors: bool = False) -> dict[str, list[str]]:
    """A repository's models or projectors, with their parts, by quantisation if that is enough."""
    parts: dict[str, list[str]] = defaultdict(list)
    for name in sorted(names):
        if (
            is_gguf(name)
            and is_projector(name) == projectors
            and "imatrix" not in _label(name).lower()
            and not PurePosixPath(name).name.startswith(_DRAFT_HEADS)
        ):
            parts[whole_name(name)].append(name)
    labels = Counter(map(_label, parts))
    return {
        _label(whole) if labels[_label(whole)] == 1 else whole[: -len(".gguf")]: (
            # Some repositories hold a model both whole and in parts.
            [whole] if whole in each else each
        )
        for whole, each in parts.items()
    }


def labels_meant(typed: str, labels: Iterable[str]) -> list[str]:
    wanted, labels = re.escape(re.sub(r"(?i)\.gguf$", "", whole_name(typed))), list(labels)
    for pattern in (wanted, rf".*[-./_]{wanted}"):
        if found := [label for label in labels if re.fullmatch(pattern, label, re.IGNORECASE)]:
            return found
    return []


def projector_for(model_name: str, names: Iterable[str]) -> str | None:
    """The nearest that is named after the model, or after none. In 16 bits, if possible."""
    model, family = PurePosixPath(model_name), family_name(model_name)
    reachable = [
        name
        for name in names
        if is_gguf(name) and is_projector(name) and PurePosixPath(name).parent in model.parents
    ]
    if len({*map(family_name, reachable)}) > 1:
        reachable = [name for name in reachable if family.startswith(family_name(name))]
    return min(
        reachable,
        key=lambda x: (-x.count("/"), -len(family_name(x)), _label(x) not in ("F16", "FP16"), x),
        default=None,
    )


def _label(name: str) -> str:
    found = _QUANTISATION.findall(stem_of(name))
    return str(found[-1]).upper() if found else stem_of(name)
