import os
import pickle
import subprocess
import sys
from pathlib import Path

import pytest

from runtime.host.child import ChildProcess

EVERY_BYTE = bytes(range(256)) + b"\r\n"
CHILD = """
import os, subprocess, sys
from runtime.channel import ParentChannel

channel = ParentChannel()
message = channel.receive()
print("Müller 模型", flush=True)
os.write(1, b"from a library\\n")
handles = [0]
if sys.platform == "win32":
    import _winapi, msvcrt

    handles += [msvcrt.open_osfhandle(_winapi.GetStdHandle(_winapi.STD_INPUT_HANDLE), 0)]
subprocess.run([sys.executable, "-c", "print('from a program', len(open(0).read()))"])
channel.send((message, [os.read(handle, 1) for handle in handles]))
channel.receive()
"""


def test_a_childs_pipes_carry_its_messages_and_nothing_else(tmp_path, monkeypatch):
    (tmp_path / "echoing.py").write_text(CHILD, "utf-8")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    child = ChildProcess("echoing", environment={"PYTHONIOENCODING": "cp1252"})
    child.send(EVERY_BYTE)
    echo, read_from_stdin = next(child.messages())
    child.kill()
    assert (echo, set(read_from_stdin)) == (EVERY_BYTE, {b""})
    assert child.wait()[1] == ["Müller 模型", "from a library", "from a program 0"]


@pytest.mark.parametrize("name", ["runtime", "launcher"])
def test_no_other_code_takes_a_standard_stream(name):
    sources = (Path(__file__).parents[3] / name).rglob("*.py")
    taking = [x.name for x in sources if "os.dup(" in x.read_text("utf-8")]
    assert taking == (["streams.py"] if name == "runtime" else [])


def test_a_child_ends_when_its_pipe_closes():
    code = "from runtime.channel import ParentChannel as C; c = C(); c.receive(); c.receive()"
    assert subprocess.run([sys.executable, "-c", code], input=pickle.dumps(1)).returncode == 0
