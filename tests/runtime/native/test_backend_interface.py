import ctypes
import shutil
import subprocess
import tarfile

import pytest

from build_spec.engine_source import source_archive
from runtime.native import backend_interface as ggml

_STRUCTURES = {
    ggml.Tensor: "ggml_tensor",
    ggml.BufferType: "ggml_backend_buffer_type",
    ggml.Buffer: "ggml_backend_buffer",
    ggml.Backend: "ggml_backend",
    ggml.GraphOptimizeParams: "ggml_backend_graph_optimize_params",
    ggml.BackendDevice: "ggml_backend_device",
    ggml.BackendRegistry: "ggml_backend_reg",
    ggml.DeviceProperties: "ggml_backend_dev_props",
    ggml.Feature: "ggml_backend_feature",
    ggml.InitParams: "ggml_init_params",
}
_ONLY_THEIR_START = (ggml.Tensor, ggml.Buffer)
_WITH_METHODS = (ggml.BufferType, ggml.Backend, ggml.BackendDevice, ggml.BackendRegistry)


def path_in_c(structure, field):
    if structure in _WITH_METHODS:
        is_data = field in ("device", "context", "guid", "reg", "api_version")
        return field if is_data else f"iface.{field}"
    is_capability = dict(structure._fields_)[field] is ctypes.c_bool
    return f"caps.{field}" if structure is ggml.DeviceProperties and is_capability else field


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
def test_every_field_lies_where_the_engines_headers_have_it(tmp_path):
    with tarfile.open(source_archive()) as archive:
        for member in archive:
            folder, _, name = member.name.partition("/llama.cpp/ggml/")[2].partition("/")
            if member.isfile() and (folder == "include" or name == "ggml-backend-impl.h"):
                (tmp_path / name).write_bytes(archive.extractfile(member).read())
    claims = [
        f"GGML_BACKEND_API_VERSION == {ggml.API_VERSION}",
        f"GGML_BACKEND_DEVICE_TYPE_GPU == {ggml.GPU}",
        f"GGML_BACKEND_DEVICE_TYPE_IGPU == {ggml.INTEGRATED_GPU}",
    ]
    for structure, name in _STRUCTURES.items():
        if structure not in _ONLY_THEIR_START:
            claims.append(f"sizeof(struct {name}) == {ctypes.sizeof(structure)}")
        for field, _ in structure._fields_:
            path, place = path_in_c(structure, field), getattr(structure, field)
            claims.append(f"offsetof(struct {name}, {path}) == {place.offset}")
            claims.append(f"sizeof(((struct {name} *)0)->{path}) == {place.size}")
    lines = ['#include "ggml-backend-impl.h"', *(f'_Static_assert({x}, "{x}");' for x in claims)]
    (tmp_path / "probe.c").write_text("\n".join(lines))
    result = subprocess.run(
        ["cc", "-fsyntax-only", "probe.c"], cwd=tmp_path, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
