"""The outcome of `pannier check`, in words that can be pasted into a public bug report."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

# From a path's first character up to its last separator: folders may hold spaces. The slash of
# tokens/s is none.
_FOLDERS = re.compile(r"""(?<![\w.~])(?:[A-Za-z]:[\\/]|\\\\|/)(?:[^\\/:"\n]*[\\/](?!s\b))*(?=\S)""")


@dataclass(frozen=True)
class Check:
    name: str
    device: str
    passed: bool
    detail: str


def as_json(checks: Sequence[Check], private: Mapping[str, str]) -> dict[str, Any]:
    """`private` maps further texts to hide, such as a worker's address, to what stands for them."""
    public = [replace(x, detail=_anonymous(x.detail, private)) for x in checks]
    return {"passed": all(x.passed for x in checks), "checks": [*map(asdict, public)]}


def lines(report: Mapping[str, Any]) -> Iterator[str]:
    checks = report["checks"]
    width = max(len(check["device"]) for check in checks)
    for check in checks:
        outcome = "ok" if check["passed"] else "FAILED"
        yield f"{outcome:<6}  {check['name']:<8}  {check['device']:<{width}}  {check['detail']}"
    failed = sum(not check["passed"] for check in checks)
    yield ""
    yield (
        f"{failed} of {len(checks)} checks failed. If the cause is unclear, report these lines."
        if failed
        else f"All {len(checks)} checks passed."
    )


def _anonymous(text: str, private: Mapping[str, str]) -> str:
    for secret, public in private.items():
        text = re.sub(rf"(?<!\w){re.escape(secret)}(?!\w)", public, text)
    return _FOLDERS.sub("", text)
