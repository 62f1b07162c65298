"""`pannier cache`: the conversations that are saved on disk."""

from collections.abc import Sequence

from launcher.cli.own_flags import split_own_flags
from launcher.storage import conversations_folder
from launcher.texts import printable
from launcher.units import size_text
from runtime.errors import UsageError
from runtime.protocol import SAVED_SUFFIX


def run(arguments: Sequence[str]) -> int:
    own, rest = split_own_flags(arguments, ["--clear"])
    if rest:
        raise UsageError(f"cache does not take {rest[0]}.", "Its only flag is --clear.")
    folder, clears = conversations_folder(), "--clear" in own
    try:
        sizes = {path: path.stat().st_size for path in folder.glob(f"*{SAVED_SUFFIX}*")}
        for path in sizes if clears else ():
            path.unlink(missing_ok=True)
    except OSError as error:
        raise UsageError(
            f"Cannot {'clear' if clears else 'read'} {folder}: {error.strerror}.",
            "Stop Pannier and try again, or delete that folder.",
        ) from None
    found = f"{len(sizes)} saved conversation(s), {size_text(sum(sizes.values()))}"
    print(printable(f"Deleted {found}, from {folder}" if clears else f"{found}, in {folder}"))
    if clears:
        print("A Pannier that is running saves its own again. --diskcache 0 turns that off.")
    return 0
