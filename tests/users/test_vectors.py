"""The CPU's vector code, against NumPy in higher precision."""

import numpy as np
import pytest
from conftest import defines, normal, run_on, scheduled, weft


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32])
@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_a_vector_that_hangs_over_an_edge_reads_the_padding(tmp_path, dtype, lanes):
    source = "kernel k(X: T[N] pad(7)) -> (Y: T[N]) { Y[i] = X[i-3] - X[i+5] }"
    x = np.arange(37, dtype=dtype) ** 2
    padded = np.pad(x, 5, constant_values=7)
    got = run_on("cpu", tmp_path, *scheduled(tmp_path, source, f"tile={lanes} vector={lanes}"), X=x)
    np.testing.assert_array_equal(got, padded[2:39] - padded[10:])


@pytest.mark.parametrize(
    ("value", "type_name", "expected"),
    [("sum[i](X[i,j] * X[i,0])", "f32", lambda x: x[:, 0] @ x), ("argmax[i](X[i,j])", "i64", lambda x: x.argmax(0))],
)
def test_long_columns_are_walked_in_bands(tmp_path, value, type_name, expected):
    file, x = tmp_path / "k.weft", normal(701, 1003, dtype=np.float32)
    file.write_text(f"kernel k(X: f32[M,N]) -> (Y: {type_name}[N]) {{ Y[j] = {value} }}")
    assert "tile_k=8" in weft("explain", file, "--target", "cpu", *defines(M=701, N=1003)).stdout
    np.testing.assert_allclose(run_on("cpu", tmp_path, file, "k", "Y", X=x), expected(x), atol=1e-3)


@pytest.mark.parametrize("length", [1001, 1024])
def test_softmax_takes_each_exponential_once(tmp_path, length):
    kernel, x = ["kernels/learning.weft", "softmax"], normal(5, length, dtype=np.float32)
    source = weft("emit", *kernel, "--to", "c", "--arch", "avx2", *defines(T="f32", M=5, N=length)).stdout
    calls = [line for line in source.splitlines() if "weft_exp_" in line and line.startswith(" ")]
    assert calls
    assert all("&row[" in line for line in calls)
    np.testing.assert_allclose(run_on("cpu", tmp_path, *kernel, "Y", X=x), np.exp(x) / np.exp(x).sum(1)[:, None], 1e-5)


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_an_integer_sum_survives_the_compilers_own_vectors(tmp_path, dtype):
    """GCC 12 keeps one lane of the last step's partial sum, if the code after the loop adds to the result."""
    source = """kernel k(E: T[M,N] mirror, B: T[K,N]) -> (S: T[M,N], Y: T[M,N]) {
      S[i,j] = sum[r](E[i+1,j*2] + B[r,j])
      Y[i,j] = S[i,j] - E[i+1,j-2] + E[i/2,j-2] + E[i/2,j]
    }"""
    random = np.random.default_rng(1)
    e, b = (random.integers(0, 100, (rows, 129)).astype(dtype) for rows in (96, 24))
    got = run_on("cpu", tmp_path, *scheduled(tmp_path, source, "tile=2,3 threads=2,1 tile_k=8 peel=on"), E=e, B=b)
    (i, j), padded = np.indices(e.shape), np.pad(e, ((0, 1), (2, 128)), "reflect")
    sums = 24 * padded[i + 1, 2 * j + 2] + b.sum(0)
    np.testing.assert_array_equal(got, sums - padded[i + 1, j] + padded[i // 2, j] + padded[i // 2, j + 2])


@pytest.mark.parametrize("lanes", [4, 8, 16])
def test_true_is_one_however_it_is_read(tmp_path, lanes):
    source = """kernel k(M: bool[N] zero, X: f64[N]) -> (Y: f32[N]) {
      Y[i] = (M[i] ? f32(X[i]) : 0) + 2 * M[N-1-i] + 4 * M[5*i] + 8 * bool(floor(X[i]))
    }"""
    x = normal(320, dtype=np.float64)
    bytes_ = np.random.default_rng(1).integers(0, 3, 320, dtype=np.uint8) * np.uint8(64)
    fields = f"tile=64 threads={64 // lanes} vector={lanes} peel=on"
    got = run_on("cpu", tmp_path, *scheduled(tmp_path, source, fields), M=bytes_.view(bool), X=x)
    m = bytes_ != 0
    expected = np.where(m, x, 0) + 2 * m[::-1] + 4 * np.pad(m[::5], (0, 256)) + 8 * (np.floor(x) != 0)
    np.testing.assert_allclose(got, expected, atol=1e-5)


@pytest.mark.parametrize("lanes", [4, 8, 16])
@pytest.mark.parametrize("steps", [1, 16, 37])
def test_short_integers_are_multiplied_in_pairs(tmp_path, lanes, steps):
    source = """kernel k(A: i16[M,K] pad(5), B: i16[K,N] pad(-3)) -> (Y: i32[M,N]) {
      Y[i,j] = sum[k in -1..K-1](A[i,k] * B[k,j])
    }"""
    random = np.random.default_rng(steps)
    a, b = (random.choice([-32768, -32768, -129, 0, 255, 32767], size) for size in ((7, steps), (steps, 35)))
    words = scheduled(tmp_path, source, f"tile=6,32 threads=2,{16 // lanes} vector=1,{lanes} tile_k=8 peel=on")
    got = run_on("cpu", tmp_path, *words, A=a.astype(np.int16), B=b.astype(np.int16))
    np.testing.assert_array_equal(got, (a[:, :-1] @ b[:-1] - 15).astype(np.int32))
    emitted = weft("emit", *words[:2], *words[3:], "--to", "c", "--arch", "avx2", *defines(M=7, K=steps, N=35)).stdout
    assert steps == 1 or f"weft_dot_pairs_i32x{lanes}" in emitted


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("min[k](A[i,k] + B[k,j])", lambda a, b: (a + b).min(1)),
        ("max[k](A[i,k] + B[k,j])", lambda a, b: (a + b).max(1)),
        ("max[k](min(A[i,k], B[k,j]))", lambda a, b: np.minimum(a, b).max(1)),
        ("max[k](A[i,k] * B[k,j])", lambda a, b: (a * b).max(1)),
        ("min[k](max(abs(A[i,k] - B[k,j]), 0.25))", lambda a, b: np.maximum(abs(a - b), 0.25).min(1)),
    ],
)
def test_a_semiring_passes_on_nan(tmp_path, value, expected):
    """Each tile of rows has another odd value, which meets zeros and infinities in some tiles of columns."""
    source = f"kernel k(A: f32[M,K], B: f32[K,N]) -> (Y: f32[M,N]) {{ Y[i,j] = {value} }}"
    a, b = normal(20, 24, dtype=np.float32), normal(24, 96, dtype=np.float32)
    a[4::4, 9] = 0, np.inf, -np.inf, np.nan
    b[9, 16::16] = 0, np.inf, -np.inf, np.nan, 1
    words = scheduled(tmp_path, source, "tile=4,16 threads=2,2 vector=1,8 tile_k=8")
    with np.errstate(invalid="ignore"):
        np.testing.assert_array_equal(run_on("cpu", tmp_path, *words, A=a, B=b), expected(a[:, :, None], b[None]))
    emitted = weft("emit", *words[:2], *words[3:], "--to", "c", "--arch", "avx2", *defines(M=20, K=24, N=96)).stdout
    assert "is_clear" in emitted


def test_a_loop_that_reads_both_ways_is_run(tmp_path):
    source, x = "kernel k(X: i16[N]) -> (Y: f32[N]) { Y[i] = X[i] + 2 * X[N-1-i] }", np.arange(320, dtype=np.int16)
    got = run_on("cpu", tmp_path, *scheduled(tmp_path, source, "tile=4 threads=4 peel=on"), X=x)
    np.testing.assert_array_equal(got, x + 2 * x[::-1])


def test_a_choice_between_reads_with_gaps(tmp_path):
    """GCC 12 gives zeros here if it vectorises the loop itself."""
    source = """kernel k(X: u64[M,W], Z: u32[M,W]) -> (Y: i16[M,W/4], V: i8[M,W/4]) {
      V[i,j] = argmin[k in 0..W/4](Z[i,k])
      Y[i,j] = X[i,4*j] == X[i,3+4*j] ? X[i,3+4*j] : Z[i,j]
    }"""
    x, z = np.random.default_rng(1).integers(0, 4, (2, 17, 256))
    words = scheduled(tmp_path, source, "tile=16,1 threads=16,1 unroll=3")
    got = run_on("cpu", tmp_path, *words, X=x.astype(np.uint64), Z=z.astype(np.uint32))
    np.testing.assert_array_equal(got, np.where(x[:, ::4] == x[:, 3::4], x[:, 3::4], z[:, :64]))


@pytest.mark.parametrize("dtype", [np.float32, np.int32])
@pytest.mark.parametrize("threads", [1, 2])
def test_a_scatter_adds_whole_rows(tmp_path, dtype, threads):
    file, random = tmp_path / "k.weft", np.random.default_rng(1)
    file.write_text("kernel k(X: T[N,D], to: i32[N]) -> (Y: T[7,D]) { Y[a,d] = 1\n Y[to[n],d] += X[n,d] }")
    x, to = random.integers(-9, 9, (2000, 67)).astype(dtype), random.integers(0, 7, 2000, np.int32)
    expected = np.ones((7, 67), dtype)
    np.add.at(expected, to, x)
    np.testing.assert_array_equal(run_on("cpu", tmp_path, file, "k", "Y", "--threads", threads, X=x, to=to), expected)


def test_a_quotient_that_is_a_comparison_is_one(tmp_path):
    source, x = "kernel k(X: i32[N]) -> (Y: i64[N]) { Y[i] = X[i] / X[i] }", np.arange(320, dtype=np.int32) % 3
    got = run_on("cpu", tmp_path, *scheduled(tmp_path, source, "tile=64 threads=8 vector=8"), X=x)
    np.testing.assert_array_equal(got, x != 0)


def test_one_integer_is_streamed_along_a_row(tmp_path):
    source = "kernel k(X: i32[M,K]) -> (Y: i32[M,16]) { Y[i,j] = X[i,0] / X[i,1] }"
    x = np.random.default_rng(1).integers(1, 99, (7, 2), np.int32)
    got = run_on("cpu", tmp_path, *scheduled(tmp_path, source, "tile=1,16 vector=1,8 nontemporal=on"), X=x)
    np.testing.assert_array_equal(got, (x[:, :1] // x[:, 1:]).repeat(16, 1))
