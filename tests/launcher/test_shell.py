import json
import subprocess
import sys

import pytest

from launcher.shell import command_text, windows_quoted


@pytest.mark.parametrize(
    ("word", "quoted"),
    [
        (r"C:\Müller\m.gguf", r"C:\Müller\m.gguf"),
        (r"blk\.(1|2)\.ffn=CPU", r'"blk\.(1|2)\.ffn=CPU"'),
        ("C:\\my models\\", r'"C:\my models\\"'),
        ('{"a": "b&c"}', '"{""a"": ""b&c""}"'),
        ("", '""'),
    ],
)
def test_words_for_windows(word, quoted):
    assert windows_quoted(word) == quoted


def test_the_shell_hands_on_the_words_as_they_were():
    words = [r"blk\.(1|2)\.ffn=CPU", "my models\\", '{"a": "b&c \\"d"}', "", "it's", "^<>", "模型"]
    program = [sys.executable, "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]
    assert json.loads(subprocess.check_output(command_text(program + words), shell=True)) == words
