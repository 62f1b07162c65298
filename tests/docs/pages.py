"""The manual's pages, as a Markdown reader sees them."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.token import Token

CHECKOUT = Path(__file__).parents[2]
DOCS = CHECKOUT / "docs"
README = CHECKOUT / "README.md"
PAGES = (README, CHECKOUT / "CONTRIBUTING.md", *sorted(DOCS.rglob("*.md")))
GUIDES = tuple(x for x in sorted(DOCS.glob("*.md")) if x.stem not in ("status", "performance"))


@dataclass(frozen=True)
class Page:
    anchors: frozenset[str]
    # Of links and pictures.
    targets: tuple[str, ...]
    inline_code: tuple[str, ...]
    # The lines of its shell blocks, which are those marked sh or not marked at all.
    commands: tuple[str, ...]


def name_of(path: Path) -> str:
    return path.relative_to(CHECKOUT).as_posix()


@cache
def read_page(path: Path) -> Page:
    blocks = MarkdownIt().enable("table").parse(path.read_text("utf-8"))
    spans = [span for block in blocks for span in block.children or ()]
    scripts = [
        x.content for x in blocks if x.type in ("fence", "code_block") and x.info in ("", "sh")
    ]
    return Page(
        anchors=frozenset(_anchors(blocks)),
        targets=tuple(str(y) for x in spans if (y := x.attrGet("href") or x.attrGet("src"))),
        inline_code=tuple(x.content for x in spans if x.type == "code_inline"),
        commands=tuple(filter(None, "".join(scripts).replace("\\\n", " ").splitlines())),
    )


def _anchors(blocks: list[Token]) -> Iterator[str]:
    """As GitHub makes them."""
    for at, block in enumerate(blocks):
        if block.type == "heading_open":
            title = "".join(span.content for span in blocks[at + 1].children or ())
            yield re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
