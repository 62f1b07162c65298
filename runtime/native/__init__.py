"""The only importer of llama_cpp. It can abort the process, so only children import it."""

import sys
from importlib.util import find_spec, module_from_spec

# Only the package's bindings are used. Its __init__ would also import its chat layer, with Jinja
# and SQLite, which takes a fifth of an engine's start.
if _package := find_spec("llama_cpp"):
    sys.modules.setdefault("llama_cpp", module_from_spec(_package))
