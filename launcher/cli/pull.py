"""`pannier pull`: downloads a model, and prints its path."""

from collections.abc import Sequence

from launcher.cli.terminal import say
from launcher.models.starter import fetch_starter
from runtime.errors import UsageError


def run(arguments: Sequence[str]) -> int:
    if list(arguments) != ["starter"]:
        raise UsageError(
            "The only model that this version can pull is the starter.",
            "Run: pannier pull starter. Download others yourself, and pass the .gguf file.",
        )
    print(fetch_starter(say))
    return 0
