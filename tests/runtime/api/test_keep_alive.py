import math

import pytest

from runtime.api.ollama.keep_alive import keep_alive_s


@pytest.mark.parametrize(
    ("given", "seconds"),
    [
        *((zero, 0) for zero in (0, 0.0, "0", "0s", "0m", "-0s")),
        *((3600, 3600), ("300", 300), ("5m", 300), ("1h30m", 5400), ("1.5h", 5400), ("500ms", 0.5)),
        *((never, math.inf) for never in (-1, "-1", "-1m", 10**400, "9" * 60 + "h", math.nan)),
        *((junk, None) for junk in (None, "", "soon", "5 m", "5d", True, [5], "1s" * 10**6)),
    ],
    ids=lambda given: repr(given)[:12],
)
def test_durations_are_read_as_ollama_reads_them(given, seconds):
    assert keep_alive_s({"keep_alive": given}) == seconds
