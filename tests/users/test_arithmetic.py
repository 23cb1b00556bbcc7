"""The rules of "Arithmetic" in docs/language.md, on every target, against NumPy and Python's own integers."""

import operator

import numpy as np
import pytest
from conftest import TARGETS, outputs_of, stand_in, weft
from numpy.testing import assert_allclose, assert_array_equal

on_every_target = pytest.mark.parametrize("target", TARGETS)


def each(target, tmp_path, results, *options, env=None, **inputs):
    """Runs one kernel with an output for each of the results, which are (type, expression)."""
    declared = ", ".join(f"{name}: {name.upper()}[N]" for name in inputs)
    outputs = ", ".join(f"y{k}: {kind}[N]" for k, (kind, _) in enumerate(results))
    body = "".join(f"  y{k}[i] = {expression}\n" for k, (_, expression) in enumerate(results))
    source = f"kernel k({declared}) -> ({outputs}) {{\n{body}}}"
    return list(outputs_of(target, tmp_path, source, *options, env=env, **inputs).values())


@on_every_target
def test_an_integer_takes_the_kernels_widest_float(tmp_path, target):
    results = ["i * 0.1", "sin(2 * pi * i / N)", "sqrt(i)", "b[i] * 1.0", "pow(b[i], 0.5)", "i > 2 ? 0.1 : b[i]"]
    i, b = np.arange(7), np.full(7, 2**30 + 1, np.int32)
    got = each(target, tmp_path, [("f64", result) for result in results], b=b)
    want = [i * 0.1, np.sin(2 * np.pi * i / 7), np.sqrt(i), b, np.sqrt(b), np.where(i > 2, 0.1, b)]
    assert_allclose(got, want, rtol=1e-15, atol=1e-15)


@on_every_target
def test_64_bit_data_takes_f64(tmp_path, target):
    results = ["a[i] * 1.0", "(a[i] - i) * 0.5 * 2", "i64(b[i]) * 1.0", "sum[j in 0..1](b[i]) * 1.0", "b[i] * 1.0"]
    got = each(target, tmp_path, [("i64", result) for result in results], a=[2**40 + 1], b=np.int32([2**30 + 1]))
    assert np.ravel(got).tolist() == [2**40 + 1, 2**40 + 1, 2**30 + 1, 2**30 + 1, 2**30]


def test_an_index_costs_no_f64_in_a_narrow_kernel(tmp_path):
    body = "let far[i] = at[i] - i\n Y[i] = X[i] * sin(i) + far[i] * 0.1 + sqrt(at[i]) + 0.5 * argmax[j](X[j])"
    (tmp_path / "k.weft").write_text(f"kernel k(X: f16[N], at: i32[N]) -> (Y: f16[N]) {{ {body} }}")
    assert "double" not in weft("emit", tmp_path / "k.weft", "--to", "cuda", "--arch", "sm_80", "-DN=999").stdout


DIVISORS = [3, 41, 49, 6, 0.1, 0.7, -7.3, 2**0.5, 1e-7, 1e30, 8]


def dividends(dtype):
    bits = np.random.default_rng(0).integers(0, 256, 20000 * np.dtype(dtype).itemsize, np.uint8).view(dtype)
    bits[np.isnan(bits)] = np.nan  # A signalling NaN upsets the stand-in, whose fminf is the host's.
    tiny = np.finfo(dtype).smallest_subnormal * np.arange(-300, 300)
    return np.concatenate([bits, tiny, np.arange(5000), [-0.0, np.inf, -np.inf, np.finfo(dtype).max]], dtype=dtype)


def assert_quotients(target, tmp_path, x, divisors, *options, env=None):
    got = each(target, tmp_path, [("A", f"a[i] / {by}") for by in [*divisors, "N"]], *options, env=env, a=x)
    for by, quotients in zip([*divisors, x.size], got, strict=True):
        with np.errstate(all="ignore"):
            want = x / x.dtype.type(by)
        assert_array_equal(quotients, want, f"by {by}")
        assert_array_equal(np.signbit(quotients[want == 0]), np.signbit(want[want == 0]))


@on_every_target
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_division_by_a_constant_is_rounded_once(tmp_path, target, dtype):
    assert_quotients(target, tmp_path, dividends(dtype), DIVISORS)


@pytest.mark.parametrize("fields", ["tile=64 threads=64", "tile=256 threads=64 vector=4"])
def test_cudas_reciprocals_give_the_same_bits(tmp_path, fields):
    """For these divisors, the dividends that come nearest to a midpoint are among those that are tried."""
    divisors = [float(by) for by in np.float32([0.7, *np.random.default_rng(1).uniform(1, 2, 24)])]
    x = [dividends(np.float32)]
    for by in divisors:
        odd = by.as_integer_ratio()[0]
        shifts = (odd.bit_length(), odd.bit_length() + 1)
        near = {miss * pow(2, -shift, odd) % odd for miss in range(-15, 16, 2) for shift in shifts}
        x += [np.arange(first, 2**24, odd, dtype=np.float32)[-8:] for first in sorted(near)]
    (tmp_path / "k.schedule").write_text(f"weft-schedule 2\nstage {fields}")
    options, env = ["--schedule", tmp_path / "k.schedule"], stand_in(tmp_path, cuda="sm_80")
    assert_quotients("cuda", tmp_path, np.concatenate(x), DIVISORS + divisors, *options, env=env)


def test_fast_math_allows_a_reciprocal(tmp_path):
    (got,) = each("cpu", tmp_path, [("f64", "a[i] / 49")], "--math", "fast", a=[49.0])
    assert got[0] == 49 * (1 / 49) != 1


COMPARISONS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, "==": operator.eq, "!=": operator.ne}


@on_every_target
@pytest.mark.parametrize("types", [("u4", "i4"), ("i8", "u8"), ("u8", "i1")], ids="-".join)
def test_integers_compare_by_value(tmp_path, target, types):
    ends = [[limits.min, 0, 5, limits.max // 2 + 1, limits.max, -(limits.min < 0)] for limits in map(np.iinfo, types)]
    a, b = ([pair[side] for pair in ((x, y) for x in ends[0] for y in ends[1])] for side in (0, 1))
    results = {f"a[i] {sign} b[i]": list(map(holds, a, b)) for sign, holds in COMPARISONS.items()}
    for literal in (-1, 3_000_000_000, -3_000_000_000, 2**64 - 1):
        results[f"a[i] < {literal}"] = [x < literal for x in a]
        results[f"{literal} == b[i]"] = [y == literal for y in b]
    results["min(a[i], b[i]) == a[i]"] = results["max(a[i], b[i]) == b[i]"] = results["a[i] <= b[i]"]
    results["clamp(a[i], -1, 5) == 5"] = [x >= 5 for x in a]
    results["a[i] < (i >= 0 ? -1 : 1)"] = results["a[i] < -1"]
    got = each(target, tmp_path, [("bool", e) for e in results], a=np.array(a, types[0]), b=np.array(b, types[1]))
    assert dict(zip(results, (row.tolist() for row in got), strict=True)) == results


@on_every_target
def test_a_literal_that_does_not_fit_widens_the_operation(tmp_path, target):
    results = ["a[i] + 3000000000", "b[i] * -1", "a[i] > 0 ? b[i] : -1", "a[i] & 0xFFFFFFFF", "a[i] * 2000000000"]
    got = each(target, tmp_path, [("i64", result) for result in results], a=np.int32([-2]), b=np.uint32([5]))
    assert np.ravel(got).tolist() == [2999999998, -5, -1, 2**32 - 2, 2**32 - 4000000000]


def test_a_dynamic_size_never_wraps_into_32_bits(tmp_path):
    (tmp_path / "k.weft").write_text("kernel k(a: i32, X: u8[0,N]) -> (y: i64) { y = min(a, N) }")
    words = ["run", tmp_path / "k.weft", "--target", "cpu", "a=7", "--random", "-DN=3000000000"]
    assert " 7" in weft(*words).stdout
    assert "i64(x)" in weft(*words, "--dynamic", "N", status=2).stderr


@on_every_target
def test_tilde_negates_what_is_true_or_false(tmp_path, target):
    source = """kernel k(a: bool[N], x: i32[N]) -> (Y: i32[9,N]) {
      let both[i] = a[i] & (x[i] > 0)
      let count[i] = a[i]
      count[i] += a[i]
      Y[f,i] = (f == 0 ? ~a[i] : f == 1 ? ~(x[i] > 0) : f == 2 ? ~both[i] : f == 3 ? ~(a[i] ? true : bool(x[i])) :
                f == 4 ? ~max[j in 0..i+1](x[j] > 0) : f == 5 ? ~~a[i] : f == 6 ? ~i32(a[i]) : f == 7 ? ~count[i] :
                ~(a[i] | x[i]))
    }"""
    a, x = np.array([True, False, True, False]), np.int32([0, 0, 3, 3])
    want = [~a, ~(x > 0), ~(a & (x > 0)), ~(a | (x != 0)), x == 0, a, ~a.astype(int), ~(2 * a), ~(a | x)]
    assert_array_equal(outputs_of(target, tmp_path, source, a=a, x=x)["Y"], want)


@on_every_target
def test_beta_zero_ignores_what_c_holds(tmp_path, target):
    ones = np.ones((8, 8), np.float32)
    words = ["gemm_update", "alpha=1", "beta=0"]
    got = outputs_of(target, tmp_path, "kernels/linalg.weft", *words, wanted=["C"], A=ones, B=ones, C=ones * np.nan)
    assert (got["C"] == 8).all()


PADDED = {"X": np.float32([10, 20, 30]), "at": np.int32([[2, 1, -1], [0, -1, -1]])}
TABLE = "kernel k(X: f32[N], at: i32[R,K], count: i32[R]) -> (Y: f32[R]) {{\n  let x[r,k] = X[at[r,k]]\n  {}\n}}"
READERS = {
    "range": "Y[r] = sum[k in 0..count[r]](x[r,k])",
    "choice": "Y[r] = sum[k](k < count[r] ? x[r,k] : 0)",
    "second let": "let twice[r,k] = 2 * x[r,k]\n Y[r] = fold[k in 0..count[r]](s = f32(0), s + twice[r,k] / 2)",
    "scan": "let upto[r, k in 0..K+1] = sum[j in 0..k](x[r,j])\n Y[r] = upto[r, count[r]]",
    "rewritten": "x[r, k in 2..K] = 0\n x[1, k in count[1]..K] = 0\n Y[r] = sum[k in 0..2](x[r,k]) + x[r, count[r]]",
}


@on_every_target
@pytest.mark.parametrize("reader", READERS)
def test_only_the_needed_elements_of_a_let_count(tmp_path, target, reader):
    source = TABLE.format(READERS[reader])
    assert outputs_of(target, tmp_path, source, **PADDED, count=np.int32([2, 1]))["Y"].tolist() == [50, 10]
    assert "outside 'X'" in outputs_of(target, tmp_path, source, status=1, **PADDED, count=np.int32([2, 2]))


@pytest.mark.parametrize("target", ["ref", "cpu"])
def test_a_let_may_overhang_where_nothing_reads_it(tmp_path, target):
    source = """kernel k(X: f32[N]) -> (Y: f32[N-1]) {
      let step[i] = X[i+1] - X[i]
      let unused = X[N]
      Y[i] = step[N-2-i]
    }"""
    assert outputs_of(target, tmp_path, source, X=np.float32([1, 2, 4]))["Y"].tolist() == [2, 1]


def test_a_let_that_is_gathered_keeps_attention_fused(tmp_path):
    (tmp_path / "k.weft").write_text("""kernel k(Q: T[S,D], E: T[N,D], at: i32[S], V: T[S,D]) -> (O: T[S,D]) {
      let key[j,d] = T(E[at[j],d] * cos(j * 0.01))
      let score[i,j] = sum[d](Q[i,d] * key[j,d])
      let top[i] = max[j in 0..i+1](score[i,j])
      let weight[i,j] = exp(score[i,j] - top[i])
      O[i,d] = sum[j in 0..i+1](T(weight[i,j]) * V[j,d]) / sum[j in 0..i+1](weight[i,j])
    }""")
    words = ["--arch", "sm_90a", "--to", "cuda", "-DT=f16", "-DS=4096", "-DD=64", "-DN=999"]
    assert "fuse=back_to_back" in weft("emit", tmp_path / "k.weft", *words).stdout
