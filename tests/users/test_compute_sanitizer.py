"""A round of the property tests on the GPU, under NVIDIA's checkers."""

import shutil
import subprocess

import pytest
from conftest import BUILD, need


@pytest.mark.parametrize("tool", ["memcheck", "racecheck"])
@pytest.mark.parametrize("trials", ["cuda", "cuda@sm_75 1 1 products", "cuda@sm_80 1 1 products"])
def test_clean(tool, trials):
    need("cuda")
    if not shutil.which("compute-sanitizer"):
        pytest.skip("compute-sanitizer is not on the PATH")
    command = ["compute-sanitizer", "--tool", tool, "--error-exitcode", "9", BUILD / "bin" / "test_property"]
    done = subprocess.run([*command, *trials.split()], capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout[:4000] + done.stderr[:4000]
