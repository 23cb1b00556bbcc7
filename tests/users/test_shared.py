"""The conformance cases and the real fields, which live outside the project."""

import subprocess
import sys

import numpy as np
import pytest
from conftest import SHARED, WEFT, need, weft

pytestmark = [
    pytest.mark.skipif(not SHARED.is_dir(), reason=f"there is no {SHARED}"),
    pytest.mark.parametrize("target", ["ref", "cpu", "opencl", "cuda"], ids="on_{}".format),
]


def run(tmp_path, target, *words):
    need(target)
    weft("run", *words, "--target", target, "-o", tmp_path / "out.npy")
    return np.load(tmp_path / "out.npy")


def test_conformance(target):
    need(target)
    command = [sys.executable, "-B", SHARED / "conformance" / "cases.py", WEFT, "--target", target]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr


def test_a_stencil(tmp_path, target):
    path = SHARED / "fields" / "turb_wmag.npy"
    u, m = np.load(path).astype(np.float64), slice(1, -1)
    sides = u[:-2, m, m] + u[2:, m, m] + u[m, :-2, m] + u[m, 2:, m] + u[m, m, :-2] + u[m, m, 2:]
    got = run(tmp_path, target, "kernels/grids.weft", "heat3d", f"U={path}")
    np.testing.assert_allclose(got, 0.4 * u[m, m, m] + 0.1 * sides, rtol=1e-6)


def test_a_contraction(tmp_path, target):
    path = SHARED / "fields" / "vorticity.npy"
    (tmp_path / "k.weft").write_text("kernel k(F: T[Z,Y,X]) -> (G: T[Z,Z]) { G[a,b] = sum[y, x](F[a,y,x] * F[b,y,x]) }")
    f = np.load(path).astype(np.float64)
    expected = np.einsum("ayx,byx->ab", f, f)
    got = run(tmp_path, target, tmp_path / "k.weft", f"F={path}")
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4 * expected.max())
