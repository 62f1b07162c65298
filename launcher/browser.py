"""Opens a page in the user's browser."""

import threading
import webbrowser


def open_in_browser(url: str) -> None:
    """On a thread: some browsers are waited for until they close."""
    threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
