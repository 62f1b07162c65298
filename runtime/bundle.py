"""What differs when the program is the single executable. Its entry point fills this in."""

import sys
from pathlib import Path

IS_BUNDLED = bool(getattr(sys, "frozen", False))
CHILD_FLAG = "--_child"

# The file that the user started, not the unpacked copy.
executable: Path | None = None
# With these, PyInstaller's bootloader takes a process for our child, and does not start it twice.
child_environment: dict[str, str] = {}


def module_command(module: str) -> list[str]:
    if IS_BUNDLED:
        return [sys.executable, CHILD_FLAG, module]
    # -P: a folder named "runtime" in the working directory must not be imported.
    return [sys.executable, "-P", "-m", module]


def own_command() -> list[str]:
    """Starts Pannier, whatever is on the PATH."""
    if executable:
        return [str(executable)]
    script = Path(sys.executable).with_name("pannier.exe" if sys.platform == "win32" else "pannier")
    return [str(script)] if script.exists() else module_command("launcher")


def other_build(flavour: str) -> str:
    """How to get an engine of that flavour, as a clause."""
    if IS_BUNDLED:
        return f"take Pannier's {flavour} download"
    if (Path(__file__).parents[1] / "run.py").exists():
        return f"start run.py with --flavour {flavour}"
    return f"run python -m build_spec.install_engine --flavour {flavour}, with Pannier's Python"
