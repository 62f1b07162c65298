"""Entry point of the text engine's process."""

from runtime.channel import ParentChannel
from runtime.imports import garbage_collection_paused

# Watch the parent before the slow imports: a GPU driver can hang in them.
channel = ParentChannel()

with garbage_collection_paused():
    from runtime.engine.lifecycle import run_engine

run_engine(channel)
