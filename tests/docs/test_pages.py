"""The manual's links lead somewhere, and what it names is what the code has."""

import re
from collections.abc import Iterator
from pathlib import Path

import pytest

from launcher.cli.main import COMMANDS
from launcher.settings.option import flags_of
from launcher.settings.options import ALL_OPTIONS
from tests.docs.generate import COMMAND, generated_pages
from tests.docs.pages import CHECKOUT, DOCS, GUIDES, PAGES, README, name_of, read_page
from tests.release.recordings import recordings

MOST_GUIDE_WORDS = 8000
_PACKAGES = ("launcher", "runtime", "build_spec")
_FLAG = re.compile(r"(?<![\w-])--[a-z][\w-]*")
# Of other programs, or made up for an example.
_OTHER_FLAGS = {
    *("--bare", "--git", "--interleave", "--pdb", "--spec-default", "--user"),
    *("--key", "--no-KEY", "--max", "--maxdraft"),
}
_EXAMPLE_PATHS = {"runtime/api/kobold/count.py"}


def _sources(*folders: str) -> str:
    paths = (path for folder in folders for path in (CHECKOUT / folder).rglob("*.py"))
    return "\n".join(path.read_text("utf-8") for path in paths)


def _local_links(page: Path) -> Iterator[tuple[Path, str]]:
    for target in read_page(page).targets:
        if "://" not in target:
            file, _, anchor = target.partition("#")
            yield (page.parent / file).resolve() if file else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_and_anchor_leads_somewhere(page: Path) -> None:
    broken = [
        f"{path}#{anchor}"
        for path, anchor in _local_links(page)
        if not path.exists() or (anchor and anchor not in read_page(path).anchors)
    ]
    assert broken == []


def test_every_file_of_the_docs_has_a_link_to_it() -> None:
    linked = {path for page in PAGES for path, _ in _local_links(page) if path != page}
    assert [name_of(x) for x in DOCS.rglob("*.*") if x not in linked] == []


def test_the_readme_lists_every_guide() -> None:
    assert set(GUIDES) <= {path for path, _ in _local_links(README)}


def test_the_guides_are_short() -> None:
    words = {x.name: len(x.read_text("utf-8").split()) for x in GUIDES}
    assert sum(words.values()) < MOST_GUIDE_WORDS, words


def test_the_generated_pages_are_current() -> None:
    stale = [name_of(x) for x, text in generated_pages().items() if x.read_text("utf-8") != text]
    assert stale == [], f"Run: {COMMAND}"


def test_every_flag_that_a_page_names_exists() -> None:
    known = {flag for x in ALL_OPTIONS for flag in (*x.flags, f"--no-{x.key}")}
    known |= {flag for x in ALL_OPTIONS for old in x.old_keys for flag in flags_of(old)}
    known |= set(_FLAG.findall(str(COMMANDS))) | _OTHER_FLAGS
    known |= set(re.findall(r'"(--[\w-]+)"', _sources(*_PACKAGES, "tests/benchmarks")))
    named = {
        (flag, name_of(page))
        for page in PAGES
        for code in read_page(page).inline_code
        for flag in _FLAG.findall(code)
    }
    assert sorted(x for x in named if x[0] not in known) == []


def test_every_source_file_and_module_that_a_page_names_exists() -> None:
    roots = "|".join((*_PACKAGES, "tests", "assets"))
    missing = []
    for page in PAGES:
        code = "\n".join((*read_page(page).inline_code, *read_page(page).commands))
        paths = set(re.findall(rf"(?<![\w/.-])(?:{roots})/[\w/.-]*", code)) - _EXAMPLE_PATHS
        paths |= {x.replace(".", "/") for x in re.findall(rf"-m ((?:{roots})[\w.]*)", code)}
        missing += [
            (x, name_of(page))
            for x in paths
            if not any((CHECKOUT / f"{x}{ending}").exists() for ending in ("", ".py"))
        ]
    assert missing == []


def test_every_page_that_the_source_names_exists() -> None:
    named = set(re.findall(r"docs/[\w/-]+\.md", _sources(*_PACKAGES)))
    assert [x for x in named if not (CHECKOUT / x).exists()] == []


def test_every_environment_variable_is_in_the_reference() -> None:
    read = re.findall(r'environ(?:ment)?(?:\.get\(|\[|=)\s*"([A-Z]\w+)"', _sources(*_PACKAGES))
    promised = (name for each in recordings() for name in each["names"]["variables"])
    variables = {x for x in (*read, *promised) if not x.startswith(("PANNIER_TEST_", "WINE"))}
    # These are only set, for the programs and libraries that Pannier starts.
    variables -= {"PYTHONPATH", "LD_LIBRARY_PATH", "QT_QPA_PLATFORM", "ORT_DISABLE_TELEMETRY"}
    assert variables - set(read_page(DOCS / "reference/variables.md").inline_code) == set()


def test_every_released_json_key_and_exit_code_is_in_the_reference() -> None:
    page = DOCS / "reference/commands.md"
    outcomes = [x for each in recordings() for x in each["commands"].values()]
    paths = {line.split()[0] for outcome in outcomes for line in outcome["shape"]}
    # Beneath these, the keys are options and tensor types.
    paths = {x for x in paths if not re.match(r"\$\.(settings|sources|tensor_types)\.", x)}
    keys = {key for path in paths for key in re.findall(r"\w+", path)}
    assert keys - set(read_page(page).inline_code) == set()
    assert all(f"\n| {x['exit']} | " in page.read_text("utf-8") for x in outcomes)
