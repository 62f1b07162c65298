import re
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_the_benchmark_races_a_url_and_prints_ratios(model, server):
    command = [sys.executable, "-m", "tests.benchmarks", "--model", model, "--against", server.url]
    output = subprocess.check_output(
        [*command, "--rounds", "2", "--only", "decode,", "prompt r", "four"], text=True
    )
    assert len(re.findall(r"tokens/s( \| [\d.]+){3} \([\d.]+ to [\d.]+\) \|", output)) == 3
