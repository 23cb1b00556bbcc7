"""`for`, `while` and `if`, beside the same steps in NumPy."""

import numpy as np
import pytest
from conftest import STAND_IN, devices, normal, outputs_of, stand_in, weft, written

TARGETS = ["ref", "cpu", "opencl", "cuda"]
QUICK = ["ref", "cpu", "cuda"]  # PoCL takes a second for each launch that it compiles.
SOLVERS = "kernels/solvers.weft"


def environment(target, tmp_path, **settings):
    """Without a GPU, CUDA runs on the stand-in."""
    if target != "cuda" or any(line.startswith("cuda") and "none:" not in line for line in devices()):
        return None
    return stand_in(tmp_path, cuda="sm_90", **settings) | {"WEFT_CACHE": str(STAND_IN / "cache")}


def run(target, tmp_path, source, *options, checks=True, **inputs):
    options = (*options, "--check") if checks else options
    return outputs_of(target, tmp_path, source, *options, env=environment(target, tmp_path), **inputs)


@pytest.mark.parametrize("target", TARGETS)
def test_blocks_nest(tmp_path, target):
    source = """kernel k(X: f64[N], counts: i32[2], start: i32) -> (Y: f64[N], n: i64, s: f64) {
      Y = X
      var total = 0
      for t in reverse(1..N) {
        for u in t..min(t + 2, N) { Y[u-1] += Y[u] / 4 }
        if t % 3 == 0 { total = total + Y[t] } else if Y[t] > 0 { total -= 1 }
        else { Y[i in 0..t] = Y[t-1-i] }
      }
      var left = start
      n = 0
      for round in counts[0]..counts[1] {
        while left % 7 != round {
          left = (5 * left + 3) % 64
          n += 1
        }
      }
      if sum[i](Y[i]) > 100 { s = 0 } else { s = total }
    }"""
    x = normal(11, dtype=np.float64)
    found = run(target, tmp_path, source, X=x, counts=np.int32([2, 4]), start=np.int32(27))
    y, total, left, n = x.copy(), 0, 27, 0
    for t in range(10, 0, -1):
        for u in range(t, min(t + 2, 11)):
            y[u - 1] += y[u] / 4
        if t % 3 == 0:
            total += y[t]
        elif y[t] > 0:
            total -= 1
        else:
            y[:t] = y[:t][::-1].copy()
    for goal in (2, 3):
        while left % 7 != goal:
            left, n = (5 * left + 3) % 64, n + 1
            assert n < 1000
    np.testing.assert_allclose(found["Y"], y)
    np.testing.assert_allclose(found["s"], total)
    assert found["n"] == n


@pytest.mark.parametrize("target", TARGETS[1:])
def test_swaps_leave_each_array_in_its_place(tmp_path, target):
    """Loops of each kind end after odd and even numbers of swaps, one of them while the outer loop has swapped."""
    source = """kernel k(U: f32[H,W] wrap, V: f32[H,W] clamp, rounds: i64[1]) -> (U: f32[H,W], V: f32[H,W]) {
      for round in 0..rounds[0] {
        U[y,x] = U[y,x+1] + V[y-1,x] / 2
        for t in 0..round { (U[y,x], V[y,x]) = (V[y,x-1] - U[y+1,x], V[y+1,x] / 2) }
        V[y in 1..H, x] += V[y-1,x]
      }
    }"""
    for rounds in (3, 4):
        u, v = normal(2, 6, 10, dtype=np.float32)
        found = run(target, tmp_path, source, U=u, V=v, rounds=np.int64([rounds]))
        for turns in range(rounds):
            u = np.roll(u, -1, 1) + v[[0, *range(5)]] / 2
            for _ in range(turns):
                u, v = v[:, [0, *range(9)]] - np.roll(u, -1, 0), v[[*range(1, 6), 5]] / 2
            v = v + np.pad(v, ((1, 0), (0, 0)))[:-1]
        np.testing.assert_allclose([found["U"], found["V"]], [u, v], atol=1e-5)


@pytest.mark.parametrize("target", TARGETS)
def test_a_bad_subscript_ends_the_loop(tmp_path, target):
    source = "kernel k(X: f32[N]) -> (n: i64) {\n n = 0\n while X[n] < 100 { n += 1 }\n}"
    assert "outside 'X'" in run(target, tmp_path, source, checks=False, status=1, X=normal(5, dtype=np.float32))


ENDLESS = "kernel k(X: f32[N]) -> (X) {\n while X[0] == X[0] { X[i] = 1 - X[i] }\n}"


@pytest.mark.parametrize(
    ("words", "target"),
    [(["run", "--random", "--check"], target) for target in QUICK]
    + [(["bench", "--no-roofline", "--seconds", 0.01], "cpu"), (["tune", "--budget", 1], "cpu")],
)
def test_random_data_ends_any_loop(tmp_path, words, target):
    weft(*words, *written(tmp_path, ENDLESS, N=50), "--target", target, env=environment(target, tmp_path))


@pytest.mark.parametrize("form", ["verilog", "lean", "mlir", "llvm", "triton", "mdh"])
def test_an_export_refuses_a_block_by_name(tmp_path, form):
    message = weft("emit", *written(tmp_path, ENDLESS, N=50), "--to", form, "-o", tmp_path, status=2).stderr
    assert "'while'" in message


def laplacian(h, w):
    sparse = pytest.importorskip("scipy.sparse")
    along = [sparse.diags([-1.0, 2.0, -1.0], [-1, 0, 1], (n, n)) for n in (w, h)]
    return sparse.kronsum(*along, "csc")


def solved(f):
    return pytest.importorskip("scipy.sparse.linalg").spsolve(laplacian(*f.shape), f.ravel()).reshape(f.shape)


def laplace(u):
    padded = np.pad(u, 1)
    return 4 * u - padded[:-2, 1:-1] - padded[2:, 1:-1] - padded[1:-1, :-2] - padded[1:-1, 2:]


@pytest.mark.parametrize("target", TARGETS)
def test_conjugate_gradients(tmp_path, target):
    f = normal(13, 18, dtype=np.float64)
    found = run(target, tmp_path, SOLVERS, "solve", "tolerance=1e-9", wanted=["U", "steps"], F=f)
    assert 20 < found["steps"] < 100
    assert np.linalg.norm(laplace(found["U"]) - f) < 1.1e-9
    np.testing.assert_allclose(found["U"], solved(f), atol=1e-8)


def v_cycle(u, f, levels):
    if levels == 1:
        return solved(f)
    spread = [np.maximum(1 - abs(np.arange(n)[:, None] - np.arange(1, n, 2)) / 2, 0) for n in f.shape]
    for sweep in range(4):
        if sweep == 2:
            coarse = spread[0].T @ (f - laplace(u)) @ spread[1]
            u = u + spread[0] @ v_cycle(0 * coarse, coarse, levels - 1) @ spread[1].T
        u = u + 0.2 * (f - laplace(u))
    return u


@pytest.mark.parametrize("target", QUICK)
def test_v_cycle(tmp_path, target):
    u, f = normal(2, 15, 23, dtype=np.float64)
    found = run(target, tmp_path, SOLVERS, "v_cycle", "tolerance=1e-12", wanted=["U"], U=u, F=f)["U"]
    np.testing.assert_allclose(found, v_cycle(u, f, 3), atol=1e-10)
    assert np.linalg.norm(f - laplace(found)) < 0.15 * np.linalg.norm(f - laplace(u))


@pytest.mark.parametrize("target", QUICK)
def test_fdtd(tmp_path, target):
    (ex, ey, hz), drive = normal(3, 21, 34, dtype=np.float32), normal(11, dtype=np.float32)
    fields = {"Ex": ex, "Ey": ey, "Hz": hz}
    found = run(target, tmp_path, SOLVERS, "fdtd", "courant=0.5", wanted=fields, drive=drive, **fields)
    for value in drive:
        ey[0] = value
        ey[1:] -= 0.5 * np.diff(hz, axis=0)
        ex[:, 1:] -= 0.5 * np.diff(hz, axis=1)
        hz[:-1, :-1] -= 0.5 * (np.diff(ex[:-1], axis=1) + np.diff(ey[:, :-1], axis=0))
    for name, field in fields.items():
        np.testing.assert_allclose(found[name], field, atol=2e-5)


@pytest.mark.parametrize("target", QUICK)
def test_cholesky(tmp_path, target):
    a = normal(37, 50, dtype=np.float64)
    found = run(target, tmp_path, SOLVERS, "cholesky", wanted=["L"], A=a @ a.T)
    np.testing.assert_allclose(found["L"], np.linalg.cholesky(a @ a.T), atol=1e-11)


@pytest.mark.parametrize("target", QUICK)
def test_tridiagonal(tmp_path, target):
    lower, diagonal, upper, right = normal(4, 5, 40, dtype=np.float64)
    rows = {"lower": lower, "diagonal": diagonal + 8, "upper": upper, "right": right}
    found = run(target, tmp_path, SOLVERS, "tridiagonal", wanted=["X"], **rows)["X"]
    for b in range(5):
        matrix = np.diag(diagonal[b] + 8) + np.diag(lower[b, 1:], -1) + np.diag(upper[b, :-1], 1)
        np.testing.assert_allclose(found[b], np.linalg.solve(matrix, right[b]), atol=1e-12)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_an_update_begins_the_sum_of_its_squares(tmp_path, target):
    source = """kernel k(R: f32[H,W], P: f32[H,W] zero) -> (R: f32[H,W], norm: f32) {
      R[y,x] -= P[y-1,x]
      norm = sum[y, x](R[y,x] * R[y,x])
    }"""
    (tmp_path / "k.sched").write_text("weft-schedule 2\naccumulate norm\n")
    r, p = normal(2, 301, 21, dtype=np.float32)
    found = run(target, tmp_path, source, "--schedule", tmp_path / "k.sched", R=r, P=p)
    r[1:] -= p[:-1]
    np.testing.assert_array_equal(found["R"], r)
    np.testing.assert_allclose(found["norm"], np.square(r).sum(), rtol=1e-5)
