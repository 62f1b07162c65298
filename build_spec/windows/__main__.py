"""Windows' Python under Wine: `python3 -m build_spec.windows [--without-engine] ARGS`."""

import sys

from build_spec.prerequisites import SetupError
from build_spec.windows.commands import ready_wine

arguments = sys.argv[1:]
if without_engine := arguments[:1] == ["--without-engine"]:
    del arguments[0]
try:
    sys.exit(ready_wine(with_engine=not without_engine).run_python(arguments))
except SetupError as error:
    sys.exit(str(error))
