"""Entry point of a small engine's process. Its argument names a module of this package."""

import importlib
import sys

from runtime.channel import ParentChannel

# Watch the parent before the slow imports: a GPU driver can hang in them.
channel = ParentChannel()
importlib.import_module(f"runtime.workers.{sys.argv[1]}").run(channel)
