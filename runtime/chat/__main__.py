"""Entry point of the process that renders chat templates."""

from runtime.chat.sandbox import render
from runtime.host.sandbox import work_for_parent

work_for_parent(render)
