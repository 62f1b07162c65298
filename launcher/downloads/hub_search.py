"""Finds GGUF repositories on the hub by the words of their names.

huggingface_hub's own list_models has no timeout, and retries for half a minute with no network.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import httpx2
from huggingface_hub import constants, get_session
from huggingface_hub.errors import OfflineModeIsEnabled
from huggingface_hub.utils import build_hf_headers  # type: ignore[attr-defined]

from launcher.downloads.errors import Unreachable
from launcher.downloads.hub import licence_among
from launcher.settings.paths import names_repository

_PATIENCE_S = 10
_MOST_PAGES = 10
# GGUF also holds models for pictures, sound and video, which this engine does not run.
_OTHER_TASKS = re.compile(r"-to-(image|video|speech|audio|3d)$|speech-recognition")
_TRY_LATER = "Check the connection, and search again."


@dataclass(frozen=True)
class Hit:
    name: str
    downloads: int
    licence: str
    is_gated: bool
    task: str


def search_hub(words: str, limit: int) -> list[Hit]:
    """The most downloaded first."""
    try:
        return _search(words, limit)
    except OfflineModeIsEnabled:
        raise Unreachable("HF_HUB_OFFLINE is set.", "Unset it to search Hugging Face.") from None
    except httpx2.HTTPStatusError as error:
        if (status := error.response.status_code) == 429:
            raise Unreachable(
                "Hugging Face's rate limit has been reached.", "Search again in a few minutes."
            ) from None
        remedy = "Search again later." if status >= 500 else "Check HF_TOKEN and HF_ENDPOINT."
        raise Unreachable(f"Hugging Face refuses the search (HTTP {status}).", remedy) from None
    except httpx2.TimeoutException:
        cause = f"Hugging Face has not answered within {_PATIENCE_S} seconds."
        raise Unreachable(cause, _TRY_LATER) from None
    except (httpx2.HTTPError, httpx2.InvalidURL):
        raise Unreachable("Hugging Face cannot be reached.", _TRY_LATER) from None
    except (ValueError, LookupError, TypeError, AttributeError):
        raise Unreachable(
            "The answer did not come from Hugging Face.",
            "If this network has a login page, open it in a browser.",
        ) from None


def _search(words: str, limit: int) -> list[Hit]:
    query: dict[str, Any] = {
        "search": words,
        "filter": "gguf",
        "sort": "downloads",
        "limit": 2 * limit,
        "expand": ["downloads", "tags", "gated", "pipeline_tag"],
    }
    url, hits = httpx2.URL(f"{constants.ENDPOINT}/api/models", params=query), dict[str, Hit]()
    for _ in range(_MOST_PAGES):
        response = get_session().get(url, headers=build_hf_headers(), timeout=_PATIENCE_S)
        for hit in map(_hit, response.raise_for_status().json()):
            if names_repository(hit.name, may_be_path=False) and not _OTHER_TASKS.search(hit.task):
                hits.setdefault(hit.name, hit)
        following = response.links.get("next", {}).get("url")
        if len(hits) >= limit or not following:
            break
        # Only its query: the token must not follow a link to another host.
        url = url.copy_with(query=httpx2.URL(following).query)
    return [*hits.values()][:limit]


def _hit(item: Mapping[str, Any]) -> Hit:
    return Hit(
        str(item["id"]),
        int(item.get("downloads") or 0),
        licence_among(item.get("tags") or ()),
        bool(item.get("gated")),
        str(item.get("pipeline_tag") or ""),
    )
