#!/usr/bin/env python3
"""Sets Pannier up from a checkout, then runs it. See docs/reference/install.md, or --help."""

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
