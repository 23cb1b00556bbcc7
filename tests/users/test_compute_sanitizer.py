"""A round of the property tests on the GPU, under NVIDIA's checkers.

Loops run from the host here. compute-sanitizer 13.0 fails on any graph with a conditional node: racecheck crashes, and
on a GPU that processes share memcheck ends in error 700. It does so for a program that has nothing of Weft's too.
"""

import os
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from conftest import BUILD, need, tool

PARTS = min(os.cpu_count(), 8)


@pytest.mark.parametrize("checker", ["memcheck", "racecheck"])
@pytest.mark.parametrize("trials", ["cuda 1 1 all", "cuda@sm_75 1 1 products", "cuda@sm_80 1 1 products"])
def test_clean(checker, trials):
    need("cuda")
    command = [tool("compute-sanitizer"), "--tool", checker, "--error-exitcode", "9", BUILD / "bin" / "test_property"]

    def check(part):
        words = [*command, *trials.split(), str(part), str(PARTS)]
        return subprocess.run(
            words, capture_output=True, text=True, check=False, env=os.environ | {"WEFT_TEST_NO_GRAPHS": "1"}
        )

    with ThreadPoolExecutor(PARTS) as pool:
        for done in pool.map(check, range(PARTS)):
            assert done.returncode == 0, done.stdout[:4000] + done.stderr[:4000]
