"""`largest` and `smallest`, by each method, beside NumPy's stable sort."""

import ctypes

import numpy as np
import pytest
from conftest import defines, outputs_of, run, stand_in, weft

LIBRARY = "kernels/ranks.weft"


def awkward(dtype, *shape):
    """Many equal values, and the type's extremes."""
    generator = np.random.default_rng(shape)
    if np.issubdtype(dtype, np.integer):
        special = np.array([np.iinfo(dtype).min, np.iinfo(dtype).max, 0, 1], dtype)
        spread = generator.integers(special[0], special[1], shape, dtype)
    else:
        special = np.array([np.nan, -np.nan, np.inf, -np.inf, 0.0, -0.0, np.finfo(dtype).smallest_subnormal], dtype)
        spread = generator.standard_normal(shape).astype(dtype)
    shares = np.linspace(0.9, 0.001, shape[0])[:, None]
    return np.where(generator.random(shape) < shares, generator.choice(special, shape), spread)


def order(x, descends):
    return x.shape[1] - 1 - order(x[:, ::-1], False)[:, ::-1] if descends else np.argsort(x, kind="stable")


def assert_ranked(found, x, places):
    np.testing.assert_array_equal(found["I"].reshape(places.shape), places)
    values, expected = found["V"].reshape(places.shape), np.take_along_axis(x, places, 1)
    np.testing.assert_array_equal(values, expected)
    if x.shape[1] > 64:  # A network may give either zero.
        np.testing.assert_array_equal(np.signbit(values[values == 0]), np.signbit(expected[expected == 0]))


@pytest.mark.parametrize(
    ("kernel", "dtype", "n", "k", "method", "targets"),
    [
        ("sort", np.float32, 7, 7, None, "ref cpu"),
        ("sort", np.uint64, 70, 70, "by counting", "ref cpu opencl cuda"),
        ("sort", np.float16, 1300, 1300, "radix sort", "ref cpu opencl cuda"),
        ("sort", np.float64, 4500, 4500, "radix sort", "cpu cuda"),
        ("top_k", np.float32, 9001, 20, "winner", "ref cpu cuda hip"),
        ("top_k", np.float64, 400, 3, "winner", "cpu opencl"),
        ("top_k", np.int16, 2000, 150, "up to a rank", "cpu cuda"),
        ("median", np.float32, 1000, 1, "digit of the key", "cpu cuda"),
        ("median", np.uint32, 10, 1, None, "cpu"),
    ],
)
def test_each_method_gives_the_stable_order(tmp_path, kernel, dtype, n, k, method, targets):
    x = awkward(dtype, 4, n)
    words = [kernel, *(defines(K=k) if kernel == "top_k" else [])]
    places = order(x, kernel == "top_k")[:, (n - 1) // 2 if kernel == "median" else 0 :][:, :k]
    for target in targets.split():
        env = stand_in(tmp_path, cuda="sm_90", hip="gfx90a") if target in ("cuda", "hip") else None
        assert_ranked(outputs_of(target, tmp_path, LIBRARY, *words, wanted="VI", env=env, X=x), x, places)
    plan = weft("explain", LIBRARY, *words, f"X={tmp_path}/X.npy", "--target", "cpu", "--no-roofline").stdout
    assert method in plan if method else "why: for" not in plan


@pytest.mark.parametrize(
    ("dtype", "n", "target"), [(np.float16, 16500, "cuda"), (np.float64, 1100, "cpu"), (np.uint8, 20000, "cpu")]
)
def test_a_median_by_wide_digits(tmp_path, dtype, n, target):
    x = awkward(dtype, 4, n)
    (tmp_path / "k.schedule").write_text("weft-schedule 2\ntally smallest")
    env = stand_in(tmp_path, cuda="sm_90") if target == "cuda" else None
    found = outputs_of(
        target, tmp_path, LIBRARY, "median", "--schedule", tmp_path / "k.schedule", wanted="VI", env=env, X=x
    )
    assert_ranked(found, x, order(x, False)[:, (n - 1) // 2 :][:, :1])


@pytest.mark.parametrize("arch", ["sm_90a", "avx2"])
def test_wide_digits_are_for_a_gpu(arch):
    source = weft(
        "emit", LIBRARY, "median", *defines(T="f32", B=4096, N=4096), "--arch", arch, "--dump", "lower"
    ).stdout
    assert ("tally smallest" in source) == (arch == "sm_90a")


def test_a_median_filter(tmp_path):
    x = np.random.default_rng(1).standard_normal((9, 37), np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, 1, "edge"), (3, 3))
    found = outputs_of("cpu", tmp_path, LIBRARY, "median3", wanted="Y", X=x)["Y"]
    np.testing.assert_array_equal(found, np.median(windows, (2, 3)))


@pytest.mark.parametrize("target", ["ref", "cpu"])
def test_segments_and_ranks_from_data(tmp_path, target):
    source = """kernel k(X: f32[N], start: i32[S+1], rank: i32[S]) -> (V: f32[S], I: i64[S]) {
      let largest = 0
      (V[s], I[s]) = smallest[p in start[s]..start[s+1]](X[p], rank[s] + largest) }"""
    x, start, rank = awkward(np.float32, 1, 200)[0], np.int32([0, 1, 90, 200]), np.int32([0, 40, 109])
    places = [lo + np.argsort(x[lo:hi], kind="stable")[r] for lo, hi, r in zip(start, start[1:], rank, strict=False)]
    assert_ranked(outputs_of(target, tmp_path, source, X=x, start=start, rank=rank), x[None], np.array([places]))
    message = outputs_of(target, tmp_path, source, status=1, X=x, start=start, rank=rank + 1)
    assert "k.weft:3:22" in message
    assert "the rank of 'smallest'" in message


@pytest.mark.parametrize("n", [0, 5, 100])
def test_a_rank_outside_the_range_is_a_bounds_error(tmp_path, n):
    source = "kernel k(X: u8[N], rank: i64[9]) -> (V: u8[9], I: i64[9]) { (V[q], I[q]) = largest[j](X[j], rank[q]) }"
    for bad in (-1, n, 2**62):
        message = outputs_of("cpu", tmp_path, source, status=1, X=np.ones(n, np.uint8), rank=np.arange(9) // 8 * bad)
        assert "the rank of 'largest' falls outside its range" in message


def test_a_launcher_with_dynamic_sizes(tmp_path):
    weft("emit", LIBRARY, "top_k", "--to", "c", "-D", "T=u8", "--dynamic", "B,N,K", "-o", tmp_path)
    run("gcc", "-O0", "-march=native", "-fopenmp", "-shared", "-fPIC", tmp_path / "top_k.c", "-o", tmp_path / "k.so")
    library = ctypes.CDLL(tmp_path / "k.so")
    for b, n, k in [(1, 1, 1), (3, 5000, 700), (2, 129, 129), (2, 9, 0), (2, 9, 10)]:
        x, sizes = awkward(np.uint8, b, n), [ctypes.c_int64(size) for size in (b, n, k)]
        found = {"V": np.zeros((b, k), np.uint8), "I": np.zeros((b, k), np.int64)}
        space = np.empty(library.top_k_workspace_bytes(*sizes) + 256, np.uint8)
        aligned = space[-space.ctypes.data % 256 :]
        error = library.top_k_launch(x.ctypes, found["V"].ctypes, found["I"].ctypes, *sizes, aligned.ctypes)
        assert bool(error) == (k > n)
        if k <= n:
            assert_ranked(found, x, order(x, True)[:, :k])


def test_a_declared_reducer_keeps_the_name(tmp_path):
    source = "reducer largest(a, b) from 0 { a + b }\nkernel k(X: i32[N]) -> (y: i32) { y = largest[j](X[j]) }"
    assert outputs_of("ref", tmp_path, source, X=np.int32([1, 2, 4]))["y"] == 7


@pytest.mark.parametrize(
    ("loop", "message"),
    [
        ("largest[j](X[j])", "'largest' needs a rank too"),
        ("smallest[j, k](X[j] + X[k], 0)", "'smallest' takes one index"),
        ("largest[j](X[j], 0.5)", "a rank must be an integer"),
        ("largest[j](X[j], j)", "'j'"),
        ("largest[j in 0..3000000000](j, 0)", "more values than can be ranked"),
    ],
)
def test_a_wrong_use_is_refused(tmp_path, loop, message):
    source = f"kernel k(X: f32[N]) -> (v: f32, at: i64) {{ (v, at) = {loop} }}"
    assert message in outputs_of("ref", tmp_path, source, status=2, X=np.float32([1])).splitlines()[0]


@pytest.mark.parametrize("form", ["llvm", "mlir", "triton", "verilog", "mdh"])
def test_an_export_refuses_it_by_name(tmp_path, form):
    words = ["median3", *defines(T="f32", H=8, W=8), "--to", form, "-o", tmp_path / "out"]
    assert "'smallest'" in weft("emit", LIBRARY, *words, status=2).stderr.splitlines()[0]
