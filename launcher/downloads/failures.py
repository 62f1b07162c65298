"""Gives each way in which a download fails its own cause and remedy."""

import logging
import re
from collections.abc import Iterator
from contextlib import contextmanager

import httpx2
from huggingface_hub import errors

from launcher.downloads.errors import NeedsToken, NoSuchRepository, Unreachable
from launcher.downloads.references import Reference, Repository
from launcher.texts import shortened
from runtime.errors import UsageError

_LOG_IN = "put a token from https://huggingface.co/settings/tokens in the variable HF_TOKEN"
_NO_REPOSITORY = "Hugging Face has no such repository, or it is private"
_BAD_TOKEN = "Hugging Face refuses your token"
_OWN_FILE = "or run a file that you have: pannier path/to/model.gguf"


def gated(repository: Repository) -> NeedsToken:
    return NeedsToken(
        f"{repository.name} is gated: it needs its licence accepted, and a token.",
        f"Accept its terms at https://huggingface.co/{repository.name} and {_LOG_IN}.",
    )


@contextmanager
def explained(reference: Reference) -> Iterator[None]:
    """The libraries' own messages are not shown, since they quote links with their secrets."""
    # Its warnings would bury our one sentence.
    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    failed = f"Could not download {reference}"
    try:
        yield
    except errors.OfflineModeIsEnabled:
        raise Unreachable(f"{failed}: HF_HUB_OFFLINE is set.", f"Unset it, {_OWN_FILE}") from None
    except (errors.HFValidationError, httpx2.InvalidURL):
        raise UsageError(f"{failed}: that is not a valid name.", "Check its spelling.") from None
    except (errors.HfHubHTTPError, httpx2.HTTPStatusError) as error:
        if isinstance(error, errors.GatedRepoError) and isinstance(reference, Repository):
            raise gated(reference) from None
        cause, remedy = _refusal(error, reference)
        if kind := {_NO_REPOSITORY: NoSuchRepository, _BAD_TOKEN: NeedsToken}.get(cause):
            raise kind(f"{failed}: {cause}.", remedy) from None
        is_passing = error.response.status_code == 429 or error.response.status_code >= 500
        raise (Unreachable if is_passing else UsageError)(f"{failed}: {cause}.", remedy) from None
    except httpx2.HTTPError as error:
        reason = re.sub(r"https?://\S+", "the link", str(error)).rstrip(".") or type(error).__name__
        if "CERTIFICATE" in reason.upper():
            remedy = "If your network inspects TLS, name its certificate in SSL_CERT_FILE."
            cause = f"{failed}: the server's certificate is not trusted ({reason})."
            raise Unreachable(cause, remedy) from None
        raise Unreachable(
            f"{failed}: the server cannot be reached, or broke off ({reason}).",
            f"Check the connection and try again to resume the download, {_OWN_FILE}",
        ) from None
    except OSError as error:
        which = f" ({error.filename})" if error.filename else ""
        raise UsageError(
            f"{failed}: {error.strerror or error}{which}.",
            "Make room there and try again, or choose another folder with --downloaddir.",
        ) from None


def _refusal(
    error: errors.HfHubHTTPError | httpx2.HTTPStatusError, reference: Reference
) -> tuple[str, str]:
    status, headers = error.response.status_code, error.response.headers
    if status == 429:
        wait = re.search(r"\bt=(\d+)", headers.get("RateLimit", "")) or re.fullmatch(
            r"(\d+)", headers.get("Retry-After", "")
        )
        remedy = f"Try again in {f'{wait[1]} seconds' if wait else 'a few minutes'}."
        more = f" For a higher limit, {_LOG_IN}." if isinstance(reference, Repository) else ""
        return "the server's rate limit has been reached", remedy + more
    if status >= 500:
        return f"the server has a fault (HTTP {status})", "Try again later."
    if isinstance(reference, Repository):
        page = f"https://huggingface.co/{reference.name}"
        if "Invalid credentials" in headers.get("X-Error-Message", ""):
            return _BAD_TOKEN, f"Unset it, or {_LOG_IN}."
        # It answers 401 for both, so as not to tell which private repositories exist.
        if isinstance(error, errors.RepositoryNotFoundError) or status == 401:
            return _NO_REPOSITORY, f"Check the name. For a private one, {_LOG_IN}."
        if isinstance(error, errors.RevisionNotFoundError):
            return f"it has no revision {reference.revision}", f"See {page}"
    if status in (404, 410):
        return f"the server has no such file (HTTP {status})", "Check the link."
    said = shortened(headers.get("X-Error-Message", ""), 200).rstrip(".")
    quoted = f": {said}" if said else ""
    return (
        f"the server refuses (HTTP {status}{quoted})",
        "Check that the link has not expired, and that this network and account may use it.",
    )
