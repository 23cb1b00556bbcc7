"""Calls, imports and the smaller forms of statement, beside NumPy."""

import numpy as np
import pytest
from conftest import defines, normal, outputs_of, weft

LIBRARY = """
kernel shift(U: T[H,W] (zero, wrap), by: i32) -> (V: T[H,W]) {
  V[y,x] = U[y-by,x-by]
}
kernel blur(U: T[H,W] clamp) -> (U) {
  U[y,x] = (U[y-1,x] + U[y,x+1]) / 2
}
kernel moments(X: T[H,W]) -> (mean: T[H], top: T) {
  mean[y] = sum[x](X[y,x]) / W
  top = max[y, x](X[y,x])
}
kernel inner(X: T[N+2,W]) -> (Y: T[N,W]) {
  Y[y,x] = X[y+1,x] * N
}
kernel total(X: T[H,W]) -> (s: T) {
  s = sum[y, x](X[y,x])
}
"""


def shift(u, by):
    return np.roll(np.pad(u, ((by, 0), (0, 0)))[: len(u)], by, 1)


def blur(u):
    padded = np.pad(u, 1, "edge")
    return (padded[:-2, 1:-1] + padded[1:-1, 2:]) / 2


def program(tmp_path, source):
    (tmp_path / "main.weft").write_text(source)
    return str(tmp_path / "main.weft")


@pytest.mark.parametrize("target", ["ref", "cpu", "opencl"])
def test_calls_pass_whole_arrays_by_value(tmp_path, target):
    (tmp_path / "parts").mkdir()
    (tmp_path / "parts" / "grid.weft").write_bytes(b"\xef\xbb\xbf" + LIBRARY.replace("\n", "\r\n").encode())
    file = program(
        tmp_path,
        """import "parts/grid.weft"
        import "linalg.weft"
        kernel main(X: T[M,K] mirror, B: T[K,K]) -> (Y: T[M,K], Z: T[M-2,K], m: T[M], s: T, X) {
          let A = blur(X)
          Y = gemm(shift(A, 2), B)
          Y = shift(Y, 1)
          let (mean, top) = moments(X)
          m = mean
          Z = inner(Y)
          X = blur(X)
          s = top / total(X)
        }""",
    )
    x, b = normal(9, 7, dtype=np.float64), normal(7, 7, dtype=np.float64)
    found = outputs_of(target, tmp_path, file, "--check", wanted=["Y", "Z", "m", "s", "X"], X=x, B=b)
    y = shift(shift(blur(x), 2) @ b, 1)
    for name, value in {"Y": y, "Z": y[1:-1] * 7, "m": x.mean(1), "s": x.max() / blur(x).sum(), "X": blur(x)}.items():
        np.testing.assert_allclose(found[name], value, atol=1e-12)


def test_a_call_fuses_like_any_statement(tmp_path):
    source = (
        "kernel main(X: T[M,K]) -> (Y: T[M,K]) {\n let A[y,x] = 2 * X[y,x]\n let B = shift(A, 1)\n Y = shift(B, 2)\n}"
    )
    file = program(tmp_path, LIBRARY + source)
    options = defines(T="f32", M=512, K=512)
    assert "launch 1 of 1" in weft("explain", file, "main", "--arch", "sm_90a", "--no-roofline", *options).stdout


@pytest.mark.parametrize("target", ["ref", "cpu"])
@pytest.mark.parametrize("options", [[], ["--dynamic", "N"]])
def test_smaller_forms(tmp_path, target, options):
    source = """kernel k(X: f64[N+2], U: u32[N+2]) -> (A: f64[N], B: f64[N+2], C: f64[N+2], D: f64[N], s: f64, q: f64) {
      A[i] = 0
      A[2*i+1] = X[i] for i in 0..N/2
      A[i+a] -= U[i] for i in 0..N-2, a in 0..3
      let around[i] wrap = X[i] * X[i]
      let padded[i in -1..3] pad(X[0]) = X[i+1]
      let held[i in 2..5] clamp = X[i]
      B[i] = around[i+3] + padded[i-3] + held[i]
      C[i] = fold[t in reverse(i..N+2)](h = 0.0, h / 2 + X[t])
      var if = 1
      if = if * X[1]
      D[for] = if
      (s, q) = sum[i]((X[i], X[i] * X[i]))
    }"""
    x, u = normal(12, dtype=np.float64), np.arange(12, dtype=np.uint32)
    found = outputs_of(target, tmp_path, source, "--check", *options, X=x, U=u)
    a = np.zeros(10)
    a[1::2] = x[:5]
    expected = {
        "A": a - np.convolve(u[:8], np.ones(3)),
        "B": np.roll(x * x, -3) + np.pad(x[:4], (2, 6), constant_values=x[0]) + x[np.clip(np.arange(12), 2, 4)],
        "C": [x[i:] @ 0.5 ** np.arange(12 - i) for i in range(12)],
        "D": np.full(10, x[1]),
        "s": x.sum(),
        "q": x @ x,
    }
    for name, value in expected.items():
        np.testing.assert_allclose(found[name], value, atol=1e-12)


@pytest.mark.parametrize(
    ("body", "place", "message"),
    [
        ("Y = main(X)", "2:5", "'main' calls itself"),
        ("Y = there(X)", "5:47", "'main' calls itself"),
        ("Y = copy(X, X)", "2:5", "takes 1 argument, not 2"),
        ("Y = copy(X[0])", "2:10", "takes a whole array of rank 1"),
        ("(Y, Y) = copy(X)", "2:1", "has 1 output, not 2"),
        ("Y = copy(Y)", "2:10", "passed before it is defined"),
        ("let t[i] = f64(X[i])\nY = copy(t)", "3:10", "takes f32 as 'A', but 't' is f64"),
        (
            "let t[i in 0..3] = X[i]\nY = copy(t)",
            "3:1",
            "axis 0 of 'Y' differs from the dim K of 'B' in 'copy' (8 and 3)",
        ),
        ("Y[i] = sum[j](copy(X))", "2:15", "cannot be called in a reduction"),
        ("for t in 0..N { Y[i] = X[t] }", "1:28", "defined only in a block that may not run"),
        ("Y = X\nfor t in 0..N { t = 1 }", "3:17", "is the index of a loop"),
        ("if N > 2 { let t = X[0] }\nY[i] = t", "3:8", "unknown name 't'"),
        ("Y = X\n" + "while 1 { " * 17 + "}" * 17, "3:161", "at most 16 deep"),
    ],
)
def test_errors_have_a_place(tmp_path, body, place, message):
    file = program(
        tmp_path,
        f"kernel main(X: f32[N]) -> (Y: f32[N]) {{\n{body}\n}}\n"
        "kernel copy(A: f32[K]) -> (B: f32[K]) { B = A }\nkernel there(A: f32[K]) -> (B: f32[K]) {  B = main(A) }\n",
    )
    said = weft("explain", file, "main", "--arch", "avx2", "-D", "N=8", status=2).stderr
    assert f"main.weft:{place}: error" in said
    assert message in said


@pytest.mark.parametrize(
    ("other", "place", "message"),
    [
        (None, "main.weft:1:8", "there is no file"),
        ('import "main.weft"', "other.weft:1:8", "import cycle"),
        ("fn f(x) = x +", "other.weft:1:14", "expected an expression"),
        ("kernel vecadd(x: f32) -> (y: f32) { y = x }", "main.weft:3:41", "both"),
    ],
)
def test_bad_imports_have_a_place(tmp_path, other, place, message):
    if other:
        (tmp_path / "other.weft").write_text(other)
    file = program(
        tmp_path, 'import "other.weft"\nimport "linalg.weft"\nkernel main(x: f32) -> (y: f32) {   y = vecadd(x) }'
    )
    said = weft("check", file, status=2).stderr
    assert place in said
    assert message in said


def test_an_imported_file_keeps_its_own_names(tmp_path):
    (tmp_path / "linalg.weft").write_text(
        "const w = [2, 3]\nfn f(x) = w[1] * x\nkernel g(x: f32) -> (y: f32) { y = f(x) }"
    )
    source = 'import "linalg.weft"\nfn f(x) = w[0] * x\nkernel exp(x: f32) -> (y: f32) { y = f(g(x)) + exp(x - x) }'
    assert outputs_of("ref", tmp_path, program(tmp_path, source), wanted=["y"], x=np.float32(5))["y"] == 31
