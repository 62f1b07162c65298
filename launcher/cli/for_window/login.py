"""Checks a Hugging Face token, and keeps it where `hf auth login` would."""

import os
import re
from collections.abc import Sequence
from typing import Any

import huggingface_hub
from huggingface_hub.errors import HfHubHTTPError

from launcher.downloads.errors import NeedsToken
from launcher.downloads.failures import explained
from launcher.downloads.references import Repository
from launcher.progress import Progress
from runtime.errors import UsageError

_COPY_AGAIN = "Copy the whole token again. It begins with hf_."


def work(arguments: Sequence[str], progress: Progress) -> dict[str, Any]:
    token, wanted = arguments
    if not re.fullmatch(r"hf_[!-~]{1,2000}", token):
        raise NeedsToken("That is not a Hugging Face token.", _COPY_AGAIN)
    if variable := next(filter(os.environ.get, ("HF_TOKEN", "HUGGING_FACE_HUB_TOKEN")), None):
        raise UsageError(
            f"The variable {variable} is set, and would be used in place of this token.",
            "Put the token there or unset it, and start Pannier again.",
        )
    progress.stage("Checking the token")
    with explained(Repository(wanted)):
        try:
            huggingface_hub.login(token)
        except HfHubHTTPError as error:
            if error.response.status_code != 401:
                raise
            raise NeedsToken("Hugging Face does not know that token.", _COPY_AGAIN) from None
    return {}
