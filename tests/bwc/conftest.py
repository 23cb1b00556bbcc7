import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WEFT_BUILD", ROOT / "build"))
SHARED = Path(os.environ.get("WEFT_SHARED", ROOT.parent / "shared"))
sys.path.insert(0, str(BUILD / "python"))
os.environ["HDF5_PLUGIN_PATH"] = str(BUILD / "lib" / "hdf5")


def run(*words, status=0, **options):
    done = subprocess.run([*map(str, words)], capture_output=True, text=True, check=False, timeout=120, **options)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def run_python(program):
    """In a process that has the package, and has not been told where the plugin is."""
    environment = {name: value for name, value in os.environ.items() if name != "HDF5_PLUGIN_PATH"}
    return run(sys.executable, "-c", program, env=environment | {"PYTHONPATH": str(BUILD / "python")}).stdout


def manual_block(holding):
    """The block of code in the manual that has this text."""
    blocks = re.findall(r"^```\w+\n(.*?)^```", (ROOT / "docs" / "bwc-storage.md").read_text(), re.M | re.S)
    (block,) = (block for block in blocks if holding in block)
    return block


def shared(name):
    return SHARED / name if (SHARED / name).exists() else pytest.skip(f"there is no {name}")


def waves(*shape, dtype="f4"):
    smooth = sum(np.sin(index / (4.0 + axis)) for axis, index in enumerate(np.indices(shape)))
    return (smooth + np.random.default_rng(1).normal(0, 0.002, shape)).astype(dtype)


def at_rate(rate):
    """The values of the HDF5 filter."""
    return (2, *[0] * 11, int(np.float32(rate).view(np.uint32)))


def tool(name):
    return shutil.which(name) or pytest.skip(f"there is no {name}")


def psnr(field, decoded):
    error = np.sqrt(np.mean(np.square(decoded.astype("f8") - field)))
    return 20 * np.log10(np.ptp(field) / error) if error else np.inf


MODES = [{}, {"rate": 4}, {"max_error": 0.01}, {"relative_error": 1e-3}, {"psnr": 60}]


def assert_meets(mode, field, back):
    """Over the finite values. The others must be exact."""
    valid = np.isfinite(field)
    assert np.array_equal(field[~valid], back[~valid], equal_nan=True)
    field, back = field[valid].astype("f8"), back[valid]
    if "rate" in mode or "psnr" in mode:
        assert psnr(field, back) >= mode.get("psnr", 45)
    else:
        assert np.abs(back - field).max() <= mode.get("max_error", mode.get("relative_error", 0) * np.ptp(field))


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
