"""The orders that children get, and their answers."""

# ruff: noqa: F403
from runtime.protocol.events import *
from runtime.protocol.loads import *
from runtime.protocol.quantising import *
from runtime.protocol.requests import *
from runtime.protocol.sandboxed import *
from runtime.protocol.speech import *
