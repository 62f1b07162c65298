"""Entry point of the text engine's process."""

from runtime.channel import ParentChannel

# Watch the parent before the slow imports: a GPU driver can hang in them.
channel = ParentChannel()

from runtime.engine.lifecycle import run_engine  # noqa: E402

run_engine(channel)
