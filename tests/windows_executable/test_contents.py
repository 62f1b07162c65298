import re
from collections import Counter

import pefile

from build_spec.windows.wine import SHIMS

# Each comes with Windows 10, version 1903. The last two come with a GPU's driver.
SYSTEM_LIBRARIES = re.compile(
    r"(api-ms-win-[\w-]+|advapi32|authz|bcrypt|bcryptprimitives|comctl32|comdlg32|crypt32|d3d(9|11|12)"
    r"|dwmapi|dwrite|dxgi|gdi32|icuuc|imm32|iphlpapi|kernel32|mpr|mscms|msvcrt|netapi32|ntdll"
    r"|ole32|oleaut32|pdh|powrprof|psapi|rpcrt4|setupapi|shell32|shlwapi|uiautomationcore|user32"
    r"|userenv|uxtheme|version|winmm|ws2_32|wtsapi32|avicap32|dbghelp|ncrypt|secur32"
    r"|nvcuda|vulkan-1)\.dll"
)


def programs_in(folder):
    return [path for path in folder.rglob("*") if path.suffix.lower() in (".dll", ".pyd", ".exe")]


def imports_of(path):
    with pefile.PE(path, fast_load=True) as program:
        table = pefile.DIRECTORY_ENTRY["IMAGE_DIRECTORY_ENTRY_IMPORT"]
        program.parse_data_directories([table], import_dllnames_only=True)
        return {x.dll.decode().lower() for x in getattr(program, "DIRECTORY_ENTRY_IMPORT", ())}


def test_it_brings_every_library_that_windows_lacks(account):
    """Wine has its own msvcp140.dll and the like, so running it there would not show this."""
    programs = programs_in(account.unpacked)
    brought = {path.name.lower() for path in programs}
    needed = {name for path in programs for name in imports_of(path)}
    assert "ggml-base.dll" in needed
    assert [x for x in sorted(needed - brought) if not SYSTEM_LIBRARIES.fullmatch(x)] == []


def test_it_brings_no_part_of_windows_and_no_shim(account):
    brought = {path.name.lower() for path in programs_in(account.unpacked)}
    assert not list(filter(SYSTEM_LIBRARIES.fullmatch, brought))
    assert not brought & {"ucrtbase.dll", *(f"{path.stem}.dll" for path in SHIMS)}


def test_it_brings_no_codec_that_is_under_the_gpl(account):
    names = " ".join(path.name for path in programs_in(account.unpacked))
    assert "avcodec" in names and "x26" not in names


def test_the_engine_is_there_once_for_every_processor(account):
    counts = Counter(path.name for path in programs_in(account.unpacked))
    engine = [path.name for path in (account.unpacked / "_internal/llama_cpp/lib").iterdir()]
    assert {name: counts[name] for name in engine} == dict.fromkeys(engine, 1)
    # MSVC leaves five of the fourteen out.
    assert sum(name.startswith("ggml-cpu-") for name in engine) in (9, 14)


def test_it_holds_the_licences_of_its_parts(account):
    inside = account.unpacked / "_internal"
    text = (inside / "THIRD-PARTY-LICENSES.txt").read_text("utf-8")
    parts = ["llama.cpp", "llama_cpp_python", "LESSER GENERAL PUBLIC", "numpy", "PYTHON SOFTWARE"]
    if (inside / "llama_cpp/lib/libwinpthread-1.dll").exists():
        parts += ["GCC Runtime Library Exception", "winpthreads", "\nopenssl ", "\nvc14_runtime "]
    assert [part for part in parts if part not in text] == []
