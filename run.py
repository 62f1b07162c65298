#!/usr/bin/env python3
"""Sets Pannier up from a checkout, then runs it.

python3 run.py [ARGS]          runs `pannier ARGS`
python3 run.py test [--full]   runs the linters and tests; other arguments go to pytest
python3 run.py bench [ARGS]    races Pannier against llama-server
python3 run.py build           builds a wheel of Pannier in dist/

--flavour cpu|cuda|vulkan|metal chooses the engine's build.
"""

import sys

from build_spec.prerequisites import SetupError, check_python


def main() -> int:
    try:
        check_python()
        # Only now: this needs a recent Python.
        from build_spec.commands import dispatch

        return dispatch(sys.argv[1:])
    except SetupError as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("\nInterrupted. The same command goes on from here.", file=sys.stderr)
        return 130


if __name__ == "__main__":
    sys.exit(main())
