import ast
import re
from pathlib import Path

import pytest

from build_spec.error_reference.entries import CLOSE, OPEN
from build_spec.error_reference.reference import (
    COMMAND,
    PAGE,
    find_errors,
    reference_page,
    unreadable_text,
)

CHECKOUT = Path(__file__).parents[2]
ERRORS = """
class PannierError(Exception):
    def __init__(self, cause, remedy):
        super().__init__(cause, remedy)

class BadRequest(PannierError):
    def __init__(self, field, problem):
        super().__init__(f"{field}: {problem}", "")
"""


def test_every_error_has_an_entry():
    entries, unreadable = find_errors(CHECKOUT)
    assert not unreadable, unreadable_text(unreadable)
    written, wanted = (CHECKOUT / PAGE).read_text("utf-8"), reference_page(entries)
    differing = sorted({*written.splitlines()} ^ {*wanted.splitlines()})
    is_current = written == wanted
    assert is_current, f"{PAGE} is out of date. Run: {COMMAND}\n" + "\n".join(differing[:20])


def test_troubleshooting_quotes_only_messages_that_are_in_the_source():
    source = "\n".join(
        text
        for package in ("launcher", "runtime")
        for path in (CHECKOUT / package).rglob("*.py")
        for text in printed_texts(path)
    )
    guide = " ".join((CHECKOUT / "docs" / "troubleshooting.md").read_text("utf-8").split())
    quotes = re.findall(r'"([^"]+)"', guide)
    assert len(quotes) > 20
    # A word with a digit in it is an example of a part that varies.
    templates = {quote: re.sub(r"\S*\d\S*(?: [MG]iB)?", "{}", quote) for quote in quotes}
    gone = [quote for quote, template in templates.items() if template not in source]
    assert not gone, f"Correct these in docs/troubleshooting.md, and run: {COMMAND}"


def printed_texts(path):
    tree = ast.parse(path.read_text("utf-8"))
    docstrings = {node.value for node in ast.walk(tree) if isinstance(node, ast.Expr)}
    for node in ast.walk(tree):
        if isinstance(node, ast.JoinedStr):
            yield "".join(x.value if isinstance(x, ast.Constant) else "{}" for x in node.values)
        elif isinstance(node, ast.Constant) and node not in docstrings:
            yield str(node.value)


def found_in(root, path, source):
    imports = "from runtime.errors import BadRequest, PannierError\n" * path.endswith(".py")
    for name, text in {"runtime/errors.py": ERRORS, path: imports + source}.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text, "utf-8")
    entries, unreadable = find_errors(root)
    texts = {f"{x.message} {x.remedy}".strip() for x in entries}
    return {x.replace(OPEN, "<").replace(CLOSE, ">") for x in texts}, unreadable


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (
            'def f(path):\n raise PannierError(f"{path.name} is gone.", "Put it back.")',
            {"<file> is gone. Put it back."},
        ),
        (
            "def f(x):\n"
            ' if x: cause, remedy = "Too hot.", "Cool it."\n'
            ' else: cause, remedy = "Too cold.", "Warm it."\n'
            " raise PannierError(cause, remedy)",
            {"Too hot. Cool it.", "Too cold. Warm it."},
        ),
        (
            'def refuse(why): return BadRequest("voice", f"{why}.")\n'
            'def f(): raise refuse("is unknown")\n'
            'def g(): raise refuse("is too long")',
            {"voice: is unknown.", "voice: is too long."},
        ),
        (
            "class Mute(PannierError):\n"
            ' def __init__(self): super().__init__("No sound.", "Speak up.")\n'
            "def f(): raise Mute()",
            {"No sound. Speak up."},
        ),
        ('def f(): raise ValueError("must be a number")', {"must be a number"}),
    ],
    ids=["placeholder", "branches", "helper", "subclass", "validator"],
)
def test_a_cause_is_found_with_its_own_remedy(tmp_path, source, expected):
    assert found_in(tmp_path, "runtime/new.py", source) == (expected, [])


def test_the_pages_problems_are_found_and_its_news_is_not(tmp_path):
    source = """
        const GONE = "The file " + "is gone.";
        throw new Error(GONE);
        notify(`${file.name} was lost, sadly.`, { topic, problem: true });
        notify("All is well.");
    """
    expected = {"The file is gone.", "<file> was lost, sadly."}
    assert found_in(tmp_path, "assets/web/new.js", source) == (expected, [])


@pytest.mark.parametrize(
    ("path", "source"),
    [
        ("runtime/new.py", 'def f(row): raise PannierError(row.text(), "Try again.")'),
        ("assets/web/new.js", "\nthrow new Error(row.text());"),
    ],
)
def test_an_error_whose_text_cannot_be_found_is_named(tmp_path, path, source):
    texts, unreadable = found_in(tmp_path, path, source)
    assert not texts
    assert f"{path}:2" in unreadable_text(unreadable)
