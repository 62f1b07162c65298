"""From the path that a client asked for to the route that it means."""

import re
from collections.abc import Iterable

_VERSIONLESS_PATHS = (
    "/chat/completions",
    "/completions",
    "/responses",
    "/embeddings",
    "/rerank",
    "/reranking",
    *(f"/audio/{x}" for x in ("speech", "transcriptions", "translations", "voices", "models")),
    "/models",
)
_REFERENCE_PAGES = ("/api", "/docs")
_API_FOLDERS = re.compile("/(api|v1|sdapi)/")


class Paths:
    """KoboldCpp matches the end of a path, and clients' base URLs have come to rely on it.

    The same lets a proxy keep its prefix.
    """

    def __init__(self, routes: Iterable[str]) -> None:
        longest_first = sorted(routes, key=len, reverse=True)
        self._ends = [x for x in longest_first if x not in ("/", *_REFERENCE_PAGES)]
        self._stems = [x.partition("{")[0] for x in longest_first if "{" in x]

    def route_for(self, path: str, wants_a_page: bool) -> str:
        path = re.sub("/+", "/", path).rstrip("/").replace("/api/latest/", "/api/v1/")
        if route := next(filter(path.endswith, self._ends), None):
            return route
        if end := next(filter(path.endswith, _VERSIONLESS_PATHS), None):
            return f"/v1{end}"
        if stem := next((each for each in self._stems if each in path), None):
            return path[path.rindex(stem) :]
        # A client that probes for a route must learn that there is none.
        if _API_FOLDERS.search(path):
            return path
        if page := next(filter(path.endswith, _REFERENCE_PAGES), None):
            return page
        return "/" if wants_a_page or not path else path
