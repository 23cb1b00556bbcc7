"""Long sums neither drift nor wrap, and scans take linear time, under every kind of schedule."""

import re

import numpy as np
import pytest
from conftest import TARGETS, outputs_of, weft
from numpy.testing import assert_allclose, assert_array_equal

on_every_target = pytest.mark.parametrize("target", TARGETS)
TENTH = np.float32(0.1)


def with_schedule(tmp_path, fields):
    (tmp_path / "k.schedule").write_text(f"weft-schedule 2\nstage {fields}")
    return ["--schedule", tmp_path / "k.schedule"] if fields is not None else ["--untuned"]


@on_every_target
def test_long_f32_sums_and_scans_do_not_drift(tmp_path, target):
    source = """kernel k(X: f32[N,2]) -> (all: f32, column: f32[2], pinned: f32[2], scan: f32[N], H: f32[2]) {
      all = sum[i, c](X[i,c])
      column[c] = sum[i](X[i,c])
      inline let again[c] = sum[i](X[i,c])
      pinned[c] = (again[c] + again[1-c]) / 2
      scan[i] = sum[j in 0..i+1](X[j,0])
      H[b] = 0
      H[i32(X[i,0] * 10)] += X[i,1]
    }"""
    count = 300_000
    got = outputs_of(target, tmp_path, source, "--dynamic", "N", X=np.full((count, 2), TENTH))
    want = {"all": 2 * count, "column": count, "pinned": count, "scan": np.arange(count) + 1, "H": [0, count]}
    for name, terms in want.items():
        assert_allclose(got[name], np.multiply(terms, float(TENTH)), rtol=1e-5, err_msg=name)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_hundred_million_equal_terms(tmp_path, target):
    source = "kernel k(x: f32[1]) -> (s: f32) { s = sum[i in 0..100000000](x[0]) }"
    assert_allclose(outputs_of(target, tmp_path, source, x=[TENTH])["s"], 1e8 * float(TENTH), rtol=1e-5)


SCALAR_UNITS = [
    ("cpu", None),
    ("cpu", ""),
    ("cpu", "tile=4,16 vector=1,8 tile_k=8"),
    ("cpu", "tile=8,16 threads=2,1 vector=1,8 tile_k=200 split_k=2"),
    ("cpu", "tile=2,2 run=8 unroll=2"),
    ("opencl", "tile=8,16 threads=4,4 tile_k=16 stages=2"),
    ("opencl", "team=4 run=2 fast=0"),
    ("opencl", "team=32 run=4 fast=0"),
    ("cuda", None),
    ("cuda", "tile=64,64 threads=8,8 vector=4,4 tile_k=16 stages=3 copy=cp.async"),
    ("cuda", "tile=64,64 threads=8,8 tile_k=16 stream_k=1"),
    ("cuda", "team=32 run=4 fast=0"),
]
MATRIX_UNITS = [
    ("cuda", "unit=mma tile=64,64 warps_m=2 warps_n=2 tile_k=64 stages=3 copy=cp.async"),
    ("cuda", "unit=wgmma tile=128,128 warps_m=2 stages=4 roles=producer"),
    ("cuda", "unit=wgmma tile=64,64 stages=3 split_k=2"),
    ("cuda", "unit=wgmma tile=64,128 stages=4 roles=ping_pong persistent=1 epilogue=rows"),
]
PRODUCT = "kernel k(A: TA[M,K], B: TB[N,K]) -> (Y: {}[M,N]) {{ Y[i,j] = sum[k](A[i,k] * B[j,k]) }}"


@pytest.mark.parametrize(("target", "fields"), SCALAR_UNITS)
def test_a_long_f32_product_does_not_drift(tmp_path, target, fields):
    a, b = np.full((5, 700_001), TENTH), np.ones((16, 700_001), np.float32)
    a[1, 1000], a[2, 5], a[3, [7, 9000]] = np.inf, np.nan, [np.inf, -np.inf]
    got = outputs_of(target, tmp_path, PRODUCT.format("f32"), *with_schedule(tmp_path, fields), A=a, B=b)["Y"]
    with np.errstate(invalid="ignore"):
        assert_allclose(got, np.broadcast_to(a.sum(1, float, keepdims=True), got.shape), rtol=1e-5)


@pytest.mark.parametrize(("target", "fields"), MATRIX_UNITS)
def test_a_long_f16_product_does_not_drift(tmp_path, target, fields):
    a = np.full((16, 2**21), 0.1, np.float16)
    got = outputs_of(target, tmp_path, PRODUCT.format("f32"), *with_schedule(tmp_path, fields), A=a, B=a)["Y"]
    assert_allclose(got, 2**21 * float(a[0, 0]) ** 2, rtol=1e-4)


@pytest.mark.parametrize(
    ("target", "fields"),
    [case for case in SCALAR_UNITS + MATRIX_UNITS if "stream_k" not in str(case)],  # It takes no such sum.
)
@pytest.mark.parametrize("steps", [1024, 300_032])
def test_a_product_of_bytes_does_not_wrap(tmp_path, target, fields, steps):
    if target != "cuda" and steps == 1024 and fields is not None:
        steps = 70_001
    random = np.random.default_rng(steps)
    a, b = random.integers(250, 256, (5, steps), np.uint8), random.integers(-128, -120, (16, steps), np.int8)
    options = [*with_schedule(tmp_path, fields), "--dynamic", "K"]
    got = outputs_of(target, tmp_path, PRODUCT.format("i64"), *options, A=a, B=b)["Y"]
    assert_array_equal(got, a.astype(np.int64) @ b.T)


@on_every_target
def test_integer_sums_and_products_have_64_bits(tmp_path, target):
    source = """kernel k(x: i32[N], u: u32[N], b: u16[N]) -> (s: i64, t: u64, of_shorts: i64, mean: i32,
                                                      low: i32, p: i64, scan: i64[N]) {
      s = sum[i](x[i])
      t = sum[i](u[i])
      of_shorts = sum[i](b[i])
      mean = sum[i](x[i]) / N
      low = 3 * sum[i](x[i]) + 1
      p = prod[i in 0..3](b[i])
      scan[i] = sum[j in 0..i+1](x[j])
    }"""
    n, big = 100_003, 2_000_000_000
    arrays = {"x": np.full(n, big, np.int32), "u": np.full(n, 2 * big, np.uint32), "b": np.full(n, 60_000, np.uint16)}
    got = outputs_of(target, tmp_path, source, **arrays)
    assert_array_equal(got.pop("scan"), big * (np.arange(n) + 1))
    low = (3 * n * big + 1 + 2**31) % 2**32 - 2**31
    assert got == {"s": n * big, "t": 2 * n * big, "of_shorts": 60_000 * n, "mean": big, "low": low, "p": 60_000**3}


def plan_of(tmp_path, source, *words):
    (tmp_path / "k.weft").write_text(source)
    return weft("explain", tmp_path / "k.weft", *words).stdout


@pytest.mark.parametrize(
    ("result", "value", "words", "is_narrow"),
    [
        ("i32", "sum[k](A[i,k] * B[j,k]) + 7 * j", ["--dynamic", "K"], True),
        ("f32", "sum[k](A[i,k] * B[j,k]) * f32(0.5)", [], True),
        ("f32", "sum[k](A[i,k] * B[j,k]) * f32(0.5)", ["--dynamic", "K"], False),
    ],
)
def test_a_product_of_bytes_keeps_the_tensor_cores(tmp_path, result, value, words, is_narrow):
    (tmp_path / "k.weft").write_text(f"kernel k(A: i8[M,K], B: i8[N,K]) -> (Y: {result}[M,N]) {{ Y[i,j] = {value} }}")
    sizes = ["-DM=4096", "-DN=4096", "-DK=4096"]
    source = weft("emit", tmp_path / "k.weft", "--to", "cuda", "--arch", "sm_90a", *sizes, *words).stdout
    assert "unit=wgmma" in source
    assert ("total" not in source) == is_narrow


def suffix_sums(x):
    return np.cumsum(x[::-1])[::-1]


def prefix_sums(x):
    return np.cumsum(np.append(0, x))


UPTO = "let s[n in 0..N+1] = sum[j in 0..n](X[j])\n Y[i] = "
SCANS = {
    "Y[i] = sum[j in i..N](X[j])": lambda x, at: suffix_sums(x),
    "Y[i] = sum[j in 0..N-i](X[j])": lambda x, at: np.cumsum(x)[::-1],
    "Y[i] = sum[j in 0..i](X[j]) - sum[j in i..N](X[j])": lambda x, at: prefix_sums(x)[:-1] - suffix_sums(x),
    "Y[i] = sum[j in 0..i/2](X[j])": lambda x, at: prefix_sums(x)[np.arange(x.size) // 2],
    "Y[i] = sum[j in 0..at[i]](X[j])": lambda x, at: prefix_sums(x)[at],
    "Y[i] = fold[j in 0..N-i](s = T(0), s + X[j])": lambda x, at: np.cumsum(x)[::-1],
    UPTO + "s[N-i]": lambda x, at: np.cumsum(x)[::-1],
    UPTO + "s[at[i]]": lambda x, at: prefix_sums(x)[at],
    UPTO + "s[i ^ 1]": lambda x, at: prefix_sums(x)[np.arange(x.size) ^ 1],
    f"inline {UPTO}s[i+1] + s[N-i]": lambda x, at: np.cumsum(x) + np.cumsum(x)[::-1],
}


@pytest.mark.parametrize("body", SCANS)
def test_a_scan_stays_linear_however_it_is_read(tmp_path, body):
    source = f"kernel k(X: T[N], at: i32[N]) -> (Y: T[N]) {{\n{body}\n}}"
    random, n = np.random.default_rng(0), 2**18  # Quadratic, the interpreter would never end.
    x, at = random.integers(-9, 10, n).astype(float), random.permutation(n).astype(np.int32)
    for words in ([], ["--dynamic", "N"]):
        plan = plan_of(tmp_path, source, "--arch", "avx2", "-DT=f64", f"-DN={n}", *words)
        assert float(re.search(r"work +([\d.e+]+) flops", plan)[1]) <= 8 * n
    for target in ("ref", "cpu"):
        assert_array_equal(outputs_of(target, tmp_path, source, X=x, at=at)["Y"], SCANS[body](x, at))


@on_every_target
def test_a_search_of_each_suffix_takes_the_first_of_equals(tmp_path, target):
    source = """kernel k(X: f32[N]) -> (Y: i64[N], Z: i64[N]) {
      Y[i] = argmax[j in i..N](X[j])
      Z[i] = argmin[j in i..N](i32(X[j]))
    }"""
    x = np.random.default_rng(0).integers(0, 40, 3000).astype(np.float32)
    x[[100, 200]] = np.nan
    got = outputs_of(target, tmp_path, source, X=x)
    assert got["Y"].tolist() == [i + np.argmax(x[i:]) for i in range(x.size)]
    assert got["Z"].tolist() == [i + np.argmin(np.nan_to_num(x[i:])) for i in range(x.size)]
