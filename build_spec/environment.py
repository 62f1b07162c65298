"""Keeps the checkout's .venv in step with the project, at no cost once it is."""

import compileall
import hashlib
import json
import sys
import tomllib
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from build_spec import engine, engine_source, flavours, long_paths, shims
from build_spec.prerequisites import SetupError, check_venv
from build_spec.steps import (
    CHECK_NETWORK,
    CHECKOUT,
    CONSTRAINTS,
    create_environment,
    exclusive,
    pip,
    python_of,
    run_step,
)
from runtime import engine_pin

VENV = CHECKOUT / ".venv"
_STATE_FILE = VENV / "pannier-setup.json"
_PYPROJECT = CHECKOUT / "pyproject.toml"


@dataclass(frozen=True)
class _State:
    # Of all that the installation depends on. Empty while one is under way.
    fingerprint: str = ""
    installed_flavour: str = ""
    # The one to run with, which a test run on another does not change.
    preferred_flavour: str = ""
    has_dev_tools: bool = False


def ready_for_running(asked_flavour: str | None) -> Path:
    flavour = asked_flavour or _read_state().preferred_flavour or flavours.detect()
    return _ready(flavour, dev_tools=False, preferred_flavour=flavour)


def ready_for_development(flavour: str) -> Path:
    return _ready(flavour, dev_tools=True, preferred_flavour=_read_state().preferred_flavour)


def _ready(flavour: str, dev_tools: bool, preferred_flavour: str) -> Path:
    def wanted(state: _State) -> _State:
        return _State(_fingerprint(), flavour, preferred_flavour, dev_tools or state.has_dev_tools)

    if (state := _read_state()) != wanted(state):
        try:
            with exclusive(f"venv-{_digest(bytes(CHECKOUT))}"):
                state = _read_state()
                if replace(state, preferred_flavour=preferred_flavour) != wanted(state):
                    _install(state, wanted(state))
                _write_state(wanted(state))
        except OSError as error:
            remedy = (
                "Check the disk's free space and permissions. PANNIER_BUILD_CACHE moves the cache."
            )
            raise SetupError(f"Set-up failed: {error}.", remedy) from None
    return python_of(VENV)


def _install(state: _State, wanted: _State) -> None:
    flavour = wanted.installed_flavour
    check_venv()
    long_paths.check_venv_folder(VENV, wanted.has_dev_tools)
    if not engine.cached_wheel(flavour):
        engine.check_buildable(flavour)
    # pip mostly waits for the network, so it runs beside the compiler.
    with ThreadPoolExecutor() as pool:
        libraries = pool.submit(_install_libraries, state, wanted)
        wheel = shims.wheel_with_shims(engine.build_wheel(flavour))
        libraries.result()
    install = pip(VENV, "install", "--no-deps", "--force-reinstall", wheel, "--editable", CHECKOUT)
    run_step("Installing the engine and Pannier", install, CHECK_NETWORK)
    # As pip does for what it installs. Where Python may not write bytecode itself, every start
    # would otherwise compile us again.
    for package in ("launcher", "runtime", "build_spec"):
        compileall.compile_dir(CHECKOUT / package, quiet=2)


def _install_libraries(state: _State, wanted: _State) -> None:
    # Also after an interruption: pip would take half a package for a whole one. A .venv that
    # somebody else made is not cleared.
    if not state.fingerprint.startswith(_interpreter_digest()):
        create_environment(VENV, clear=_STATE_FILE.exists())
    _write_state(replace(state, fingerprint=""))
    libraries = requirements(wanted.has_dev_tools)
    run_step(
        "Installing libraries", pip(VENV, "install", "-c", CONSTRAINTS, *libraries), CHECK_NETWORK
    )


def requirements(dev_tools: bool) -> list[str]:
    """All but the engine."""
    pyproject = tomllib.loads(_PYPROJECT.read_text(encoding="utf-8"))
    libraries: list[str] = pyproject["tool"]["hatch"]["metadata"]["hooks"]["custom"]["libraries"]
    # The one dependency of the engine's package that is not also ours.
    libraries.append("diskcache")
    if dev_tools:
        libraries += pyproject["project"]["optional-dependencies"]["dev"]
    return libraries


def _fingerprint() -> str:
    recipes = (
        _PYPROJECT,
        CONSTRAINTS,
        *engine_source.PATCHES,
        *engine_source.KERNELS,
        *shims.SHIM_FILES,
        *(Path(x.__file__ or "") for x in (engine, engine_pin, engine_source, flavours)),
    )
    contents = b"".join(path.read_bytes() for path in recipes)
    return _interpreter_digest() + _digest(contents + flavours.cpu_identity().encode())


def _interpreter_digest() -> str:
    """A virtual environment survives neither a move nor the loss of its Python."""
    identity = (CHECKOUT, sys.base_prefix, sys.implementation.cache_tag, python_of(VENV).exists())
    return _digest(repr(identity).encode())


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


def _read_state() -> _State:
    try:
        return _State(**json.loads(_STATE_FILE.read_bytes()))
    except (OSError, ValueError, TypeError):
        return _State()


def _write_state(state: _State) -> None:
    _STATE_FILE.write_text(json.dumps(asdict(state)))
