"""Writes the reference pages whose facts the code declares: `python -m tests.docs.generate`."""

import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from fastapi.routing import APIRoute

from launcher.cli.main import COMMANDS
from launcher.library.catalogue import catalogue
from launcher.settings.reference import reference_page
from runtime.api.reference.openapi import openapi_document
from runtime.api.server import _ROUTERS
from tests.docs.pages import DOCS

COMMAND = "python -m tests.docs.generate"
_REFERENCE = DOCS / "reference"
# Those that the OpenAPI document leaves out, and that are no second name for another route.
_UNDESCRIBED_ROUTES = {
    "/": "The page",
    "/web/{name:path}": "The page's files",
    "/docs": "Every route and field, as a page",
    "/api": "The same as `/docs`",
    "/openapi.json": "Every route and field, as OpenAPI",
    "/v1/models/{name:path}": "Check that a model's name is accepted",
    "/sdapi/v1/sd-models": "An empty list, since there is no image generation",
    "/slots": "A 501. Use `/api/extra/perf`",
    **dict.fromkeys(
        ("/api/create", "/api/copy", "/api/push", "/api/delete"),
        "A 501 that says what to do instead",
    ),
}


def generated_pages() -> dict[Path, str]:
    return {
        _REFERENCE / "options.md": reference_page(),
        _REFERENCE / "routes.md": _routes_page(),
        _REFERENCE / "catalogue.md": _catalogue_page(),
        _REFERENCE / "commands.md": _commands_page(),
    }


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [f"| {' | '.join(cells)} |" for cells in (heads, *rows)]
    return "\n".join([lines[0], "|---" * len(heads) + "|", *lines[1:]])


def _routes_page() -> str:
    sections: dict[str, list[Sequence[str]]] = {}
    for section, *cells in _route_rows():
        sections.setdefault(section, []).append(cells)
    tables = (
        f"## {section}\n\n{_table(('Route', 'Purpose', 'Needs the password'), rows)}"
        for section, rows in sorted(sections.items(), key=lambda each: each[0] == "Other")
    )
    introduction = (
        f"# Routes\n\nThis page is generated from the routes in `runtime/api/` by `{COMMAND}`.\n\n"
        "[HTTP API](api.md) has the details, errors and limits. A running server describes every "
        "field at `/docs`.\nThe admin routes have [their own rules](swapping.md#admin-routes) for "
        "passwords."
    )
    return "\n\n".join([introduction, *tables]) + "\n"


def _route_rows() -> Iterator[tuple[str, str, str, str]]:
    operations = openapi_document(_ROUTERS)["paths"]
    routes = [x for router in _ROUTERS for x in router.routes if isinstance(x, APIRoute)]
    for route in routes:
        names = [x for x in routes if x.endpoint is route.endpoint]
        if route.openapi_extra:
            operation = next(iter(operations[route.path].values()))
            shown = ", ".join(map(_name, [route, *(x for x in names if not x.openapi_extra)]))
            guarded = "Yes" if "security" in operation else ""
            yield operation["tags"][0], shown, operation["summary"], guarded
        elif not any(x.openapi_extra for x in names):
            yield "Other", _name(route), _UNDESCRIBED_ROUTES[route.path], ""


def _name(route: APIRoute) -> str:
    return f"`{' '.join(sorted(route.methods or ()))} {route.path.replace('{name:path}', 'NAME')}`"


def _catalogue_page() -> str:
    rows = (
        (f"`{x.key}`", ", ".join(x.purposes), f"{x.download_mb / 1000:.1f} GB", x.licence, x.about)
        for x in catalogue()
    )
    return (
        "# The catalogue of models\n\n"
        f"This page is generated from `assets/models/catalogue.json` by `{COMMAND}`.\n\n"
        "`pannier pull NAME` downloads one of these, and `pannier search` shows how each would run "
        "on your machine.\nMost entries [have not been downloaded or run](../status.md#models) "
        "with Pannier.\n\n"
        f"{_table(('Name', 'For', 'Download', 'Licence', 'About'), rows)}\n"
    )


def _commands_page() -> str:
    """Only its block of usage lines is generated."""
    usage = "\n\n".join(f"pannier {line}\n    {summary}" for line, summary in COMMANDS.values())
    text = (_REFERENCE / "commands.md").read_text("utf-8")
    return re.sub(r"(?s)```text\n.*?```", lambda _: f"```text\n{usage}\n```", text, count=1)


if __name__ == "__main__":
    for path, page in generated_pages().items():
        path.write_text(page, encoding="utf-8", newline="\n")
