"""Makes the large imports of a start quicker."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def garbage_collection_paused() -> Iterator[None]:
    """An import leaves no garbage, and looking for some took a sixth of FastAPI's time."""
    gc.disable()
    try:
        yield
    finally:
        # This moves the new objects to the oldest generation, without looking at any.
        gc.freeze()
        gc.unfreeze()
        gc.enable()
