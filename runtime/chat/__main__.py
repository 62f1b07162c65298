"""Entry point of the process that renders chat templates."""

import faulthandler
import sys

from runtime.channel import ParentChannel
from runtime.chat.limits import DEADLINE_S, MEMORY_LIMIT_BYTES
from runtime.chat.sandbox import render
from runtime.protocol import RenderTemplate

channel = ParentChannel()
if sys.platform == "linux":
    import resource

    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))

while isinstance(message := channel.receive(), RenderTemplate):
    # This watchdog needs no GIL, so it also ends a template that is stuck in one huge operation.
    faulthandler.dump_traceback_later(DEADLINE_S, exit=True)
    result = render(message)
    faulthandler.cancel_dump_traceback_later()
    channel.send(result)
