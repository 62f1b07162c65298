"""Clients' own libraries."""

import anthropic
import httpx2

from tests.support.system import IS_WINDOWS


def anthropic_client(url, key):
    # Its own transport sets options for TCP's keep-alive that Wine lacks.
    transport = {"http_client": httpx2.Client()} if IS_WINDOWS else {}
    return anthropic.Anthropic(base_url=url, api_key=key, max_retries=0, **transport)
