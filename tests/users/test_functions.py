"""The CPU's functions and conversions, at awkward values. Each gives the same bits at every width of vector."""

import ctypes

import numpy as np
import pytest
from conftest import outputs_of, run_on, scheduled

PLACES = {"exp": 2, "exp2": 2, "log": 2, "log2": 2, "log1p": 2, "tanh": 2, "erf": 2, "sin": 2, "cos": 2, "tan": 4}
RARER = dict.fromkeys(["asin", "acos", "sinh", "cosh", "expm1", "log10", "cbrt"], 2) | {"atan": 4, "erfc": 6}
RARER |= {"lgamma": 6, "sigmoid": 3} | dict.fromkeys(["trunc", "sign", "isinf", "isfinite"], 0)


def exactly(name, x):
    """The function in long doubles."""
    wide = x.astype(np.longdouble)
    if name in ("erf", "erfc", "lgamma"):
        function = ctypes.CFUNCTYPE(ctypes.c_longdouble, ctypes.c_longdouble)((f"{name}l", ctypes.CDLL("libm.so.6")))
        return np.array([function(value) for value in x.tolist()])
    if name == "sigmoid":
        return 1 / (1 + np.exp(-wide))
    return getattr(np, f"arc{name[1:]}" if name[0] == "a" else name)(wide)


def awkward_numbers(dtype):
    random, limits = np.random.default_rng(1), np.finfo(dtype)
    sizes = [
        *(random.uniform(0, reach, 4000) for reach in (1, 2, 7, 110, 760, 2**16, 2**31)),
        2.0 ** random.uniform(limits.minexp - limits.nmant, limits.maxexp - 1, 4000),
        np.pi / 2 * random.integers(1, 20000, 2000),
        1 + random.uniform(-1e-4, 1e-4, 1000),
        [0, 1, limits.max, limits.tiny, limits.smallest_subnormal, np.inf, np.nan],
    ]
    return np.concatenate([*sizes, *map(np.negative, sizes)]).astype(dtype)


def choosing(inputs, result, values):
    """A kernel with a row of results for each of the values."""
    choice = "".join(f"f == {place} ? {result}({value}) : " for place, value in enumerate(values))
    return f"kernel k({inputs}) -> (Y: {result}[{len(values)},N]) {{ Y[f,i] = {choice} 0 }}"


def at_every_width(tmp_path, source, element_bytes, **inputs):
    got, *others = (
        run_on("cpu", tmp_path, *scheduled(tmp_path, source, f"tile={lanes} vector={lanes} peel=on"), **inputs)
        for lanes in (1, 32 // element_bytes, 64 // element_bytes)
    )
    for other in others:
        np.testing.assert_array_equal(other, got)
    return got


def assert_within(places, got, exact, name):
    with np.errstate(all="ignore"):
        nearest = exact.astype(got.dtype)
        is_plain = np.isfinite(nearest) & (exact != 0)
        np.testing.assert_array_equal(got[~is_plain], nearest[~is_plain], name)
        assert np.array_equal(np.signbit(got[nearest == 0]), np.signbit(nearest[nearest == 0])), name
        assert np.max(abs(got[is_plain] - exact[is_plain]) / np.spacing(abs(nearest[is_plain]))) <= places, name


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("table", [PLACES, RARER], ids=["common", "rarer"])
def test_functions_of_one_number(tmp_path, dtype, table):
    x = awkward_numbers(dtype)
    got = at_every_width(tmp_path, choosing("X: T[N]", "T", [f"{name}(X[i])" for name in table]), x.itemsize, X=x)
    for (name, places), row in zip(table.items(), got, strict=True):
        with np.errstate(all="ignore"):
            exact = exactly(name, x)
            cancels = (name == "lgamma") & (x < 0) & np.isfinite(exact)
            scale = (1 + abs(exact[cancels]) + abs(exactly(name, 1 - x[cancels]))).astype(dtype)
        assert np.all(abs(row[cancels] - exact[cancels]) <= places * np.spacing(scale))
        assert_within(places, row[~cancels], exact[~cancels], name)


def test_a_function_of_the_file_replaces_a_built_in_one(tmp_path):
    source = "fn sigmoid(x, k) = k * x\nkernel k(X: T[N], sign: T[N]) -> (Y: T[N]) { Y[i] = sigmoid(X[i], sign[i]) }"
    x = np.arange(5.0)
    np.testing.assert_array_equal(outputs_of("ref", tmp_path, source, X=x, sign=-x)["Y"], -x * x)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_functions_of_two_numbers(tmp_path, dtype):
    random, limits, numbers = np.random.default_rng(2), np.finfo(dtype), awkward_numbers(dtype)
    whole = 2.0**limits.nmant
    edges = [0, 0.5, 1, 2, 2.5, 3, whole - 0.5, whole + 1, 2 * whole - 1, 2 * whole + 2, limits.max, np.inf, np.nan]
    edges = [*edges, *np.negative(edges)]
    bases = np.concatenate([random.uniform(0.5, 2, 20000), 2.0 ** random.uniform(-100, 100, 5000)]).astype(dtype)
    extreme = random.uniform(limits.minexp - 30, limits.maxexp + 1, len(bases)) / np.log2(bases.astype(float))
    x = np.concatenate([np.repeat(edges, len(edges)), numbers, numbers, bases]).astype(dtype)
    others = [random.permutation(numbers), random.integers(-9, 9, len(numbers))]
    z = np.concatenate([np.tile(edges, len(edges)), *others, extreme]).astype(dtype)
    values = ["pow(X[i], Z[i])", "atan2(X[i], Z[i])", "hypot(X[i], Z[i])", "copysign(X[i], Z[i])"]
    source = choosing("X: T[N], Z: T[N]", "T", [*values, *(f"pow(X[i], {n})" for n in (2, 3, 4))])
    power, angle, length, signed, *products = at_every_width(tmp_path, source, x.itemsize, X=x, Z=z)
    x, z = x.astype(np.longdouble), z.astype(np.longdouble)
    with np.errstate(all="ignore"):
        assert_within(2, power, np.power(x, z), "pow")
        assert_within(4, angle, np.arctan2(x, z), "atan2")
        assert_within(2, length, np.hypot(x, z), "hypot")
        assert_within(0, signed, np.copysign(x, z), "copysign")
        for exponent, product in enumerate(products, 2):
            assert_within(2, product, x**exponent, f"pow {exponent}")


def test_random_numbers_are_the_interpreters(tmp_path):
    values = ["uniform(X[i], X[N-1-i], i)", "uniform(7, i, X[i])", "normal(X[0], X[i], i)"]
    source, x = choosing("X: u64[N]", "f32", values), np.random.default_rng(3).integers(0, 2**64, 999, np.uint64)
    got = at_every_width(tmp_path, source, 4, X=x)
    expected = run_on("ref", tmp_path, *scheduled(tmp_path, source, "")[:3], X=x)
    np.testing.assert_array_equal(got[:2], expected[:2])
    np.testing.assert_allclose(got[2], expected[2], rtol=6e-7, atol=1e-14)


@pytest.mark.parametrize("type_name", ["i8", "u16", "i32", "u32", "i64", "f32", "f64"])
def test_conversions_and_integers_are_the_interpreters(tmp_path, type_name):
    dtype = np.dtype(f"{type_name[0]}{int(type_name[1:]) // 8}")
    values = [f"{name}(X[i])" for name in ("bool", "i8", "u8", "i16", "u16", "i32", "u32", "i64")]
    if dtype.kind == "f":
        x = np.concatenate([awkward_numbers(dtype)[::-50], [np.nan, np.inf, 2.0**31, -(2.0**31) - 1]]).astype(dtype)
    else:
        limits = np.iinfo(dtype)
        x = np.random.default_rng(4).integers(limits.min, limits.max, 999, dtype) >> np.arange(999).astype(dtype) % 7
        x[:3] = limits.min, limits.max, 0
        values += ["popcount(X[i])", "min(X[i], X[N-1-i])", "max(X[i], X[N-1-i])", "f32(X[i])", "f64(X[i])"]
        values += ["X[i] / 7", "X[i] % 1000"]
    source = choosing(f"X: {type_name}[N]", "i64", values)
    expected = run_on("ref", tmp_path, *scheduled(tmp_path, source, "")[:3], X=x)
    np.testing.assert_array_equal(at_every_width(tmp_path, source, max(dtype.itemsize, 4), X=x), expected)
