"""The 8-bit floats: every conversion on every target, and their products on the matrix units."""

import ctypes

import numpy as np
import pytest
from conftest import defines, outputs_of, run, stand_in, weft

FORMATS = {"f8e4m3": (3, 7, "float8_e4m3fn"), "f8e5m2": (2, 15, "float8_e5m2")}  # Bits of fraction, and the bias.
CONVERSIONS = """
kernel k(bits: u8[256], X: f32[N], D: f64[N], I: i32[N])
    -> (wide: f32[256], half: f16[256], other: U[256], Y: u8[N], E: T[N], J: T[N]) {
  wide[i] = bitcast(T, bits[i])
  half[i] = bitcast(T, bits[i])
  other[i] = bitcast(T, bits[i])
  Y[i] = bitcast(u8, T(X[i]))
  E[i] = D[i]
  J[i] = I[i]
}"""


def all_values(name):
    """By their bits, from the OCP specification."""
    width, bias, _ = FORMATS[name]
    exponent, fraction = np.divmod(np.arange(128), 2**width)
    sizes = np.ldexp(fraction / 2**width + (exponent > 0), np.maximum(exponent, 1) - bias)
    sizes[127 if name == "f8e4m3" else 124 :] = np.nan if name == "f8e4m3" else [np.inf, np.nan, np.nan, np.nan]
    return np.concatenate([sizes, -sizes])


def finite_sizes(name):
    sizes = all_values(name)[:128]
    return sizes[np.isfinite(sizes)]


def bits_of(name, values):
    """The nearest finite value's, or the even ones of two."""
    sizes = finite_sizes(name)
    middles = (sizes[1:] + sizes[:-1]) / 2
    below, above = (np.searchsorted(middles, np.abs(values), side) for side in ("left", "right"))
    return np.where(np.isnan(values), 127, np.where(below % 2, above, below) + 128 * np.signbit(values))


def stored(name, values):
    return all_values(name)[bits_of(name, values)]


def hard_cases(name, dtype):
    """Each value and each tie, with their neighbours, and what lies out of range."""
    sizes = finite_sizes(name)
    points = np.concatenate([sizes, (sizes[1:] + sizes[:-1]) / 2, [464, 480, 61440, 65536, 1e-30, 1e30]]).astype(dtype)
    sizes = np.concatenate([points, np.nextafter(points, 0), np.nextafter(points, np.inf), [np.inf, np.nan]])
    return np.concatenate([sizes, -sizes]).astype(dtype)


def assert_same(found, expected):
    np.testing.assert_array_equal(found, expected)
    np.testing.assert_array_equal(*(np.signbit(each[~np.isnan(expected)]) for each in (found, expected)))


@pytest.mark.parametrize("name", FORMATS)
def test_the_expected_values_are_those_of_ml_dtypes(name):
    dtype, limit = getattr(pytest.importorskip("ml_dtypes"), FORMATS[name][2]), finite_sizes(name)[-1]
    assert_same(np.arange(256, dtype=np.uint8).view(dtype).astype(np.float32), all_values(name))
    cases = hard_cases(name, np.float32)
    assert_same(cases.clip(-limit, limit).astype(dtype).astype(np.float32), stored(name, cases))


@pytest.mark.parametrize("target", ["ref", "cpu", "opencl", "cuda", "cuda stand-in", "hip stand-in"])
@pytest.mark.parametrize(("name", "other"), [("f8e4m3", "f8e5m2"), ("f8e5m2", "f8e4m3")])
def test_every_conversion(tmp_path, target, name, other):
    env = stand_in(tmp_path, cuda="sm_90", hip="gfx90a") if "stand-in" in target else None
    singles, doubles = hard_cases(name, np.float32), hard_cases(name, np.float64)
    integers = np.nan_to_num(doubles).clip(-(2**31), 2**31 - 1).astype(np.int32)
    inputs = {"bits": np.arange(256, dtype=np.uint8), "X": singles, "D": doubles, "I": integers}
    found = outputs_of(target.split()[0], tmp_path, CONVERSIONS, *defines(T=name, U=other), env=env, **inputs)
    assert_same(found["wide"], all_values(name))
    assert_same(found["half"], all_values(name))
    assert_same(found["other"], stored(other, all_values(name)))
    assert_same(all_values(name)[found["Y"]], stored(name, singles))
    assert_same(found["E"], stored(name, doubles))
    assert_same(found["J"], stored(name, integers.astype(np.float64)))


@pytest.mark.parametrize("target", ["ref", "cpu"])
def test_only_a_copy_keeps_an_infinity(tmp_path, target):
    source = "kernel k(X: f8e5m2[N]) -> (Y: f8e5m2[N], Z: f8e5m2[N]) { Y[i] = X[i]\n let x[i] = X[i]\n Z[i] = x[i] }"
    found = outputs_of(target, tmp_path, source, X=np.float32([-np.inf, 1e9, 1.1]))
    assert_same(found["Y"], np.float32([-np.inf, 57344, 1]))
    assert_same(found["Z"], np.float32([-57344, 57344, 1]))


@pytest.mark.parametrize(
    ("arch", "a", "b", "of_b", "unit", "instruction"),
    [
        ("sm_90", "f8e4m3", "f8e4m3", "j,k", "wgmma", "m64n64k32 f32.e4m3.e4m3"),
        ("sm_90", "f8e5m2", "f8e4m3", "k,j", "wgmma", "m64n64k32 f32.e5m2.e4m3"),
        ("sm_90", "bf16", "f8e4m3", "j,k", "wgmma", "m64n64k16 f32.bf16.bf16"),
        ("sm_80", "f8e4m3", "f8e5m2", "k,j", "mma tile_k=32", "m16n8k16 f32.f16.f16"),
        ("sm_75", "f8e5m2", "i8", "j,k", "mma tile_k=32", "m16n8k8 f32.f16.f16"),
    ],
)
def test_a_product_runs_on_the_matrix_units(tmp_path, arch, a, b, of_b, unit, instruction):
    shape = "56,112" if of_b == "j,k" else "112,56"
    source = f"kernel k(A: {a}[75,112], B: {b}[{shape}]) -> (Y: f32[75,56]) {{ Y[i,j] = sum[k](A[i,k] * B[{of_b}]) }}"
    (tmp_path / "k.weft").write_text(source)
    (tmp_path / "k.schedule").write_text(f"weft-schedule 2\nstage unit={unit} tile=64,64 stages=2")
    words = [tmp_path / "k.weft", "--schedule", tmp_path / "k.schedule", "--target", "cuda"]
    env = stand_in(tmp_path, cuda=arch)
    assert instruction in weft("explain", *words, "--no-roofline", env=env).stdout
    weft("run", *words, "--random", "--check", env=env)


@pytest.mark.parametrize(("arch", "instruction"), [("sm_90a", "k32.f32.e4m3.e4m3"), ("sm_89", "f32.f16.f16.f32")])
def test_the_default_takes_the_matrix_units(arch, instruction):
    sizes = defines(T="f8e4m3", M=4096, N=4096, K=4096)
    assert instruction in weft("emit", "kernels/linalg.weft", "gemm", "--to", "cuda", "--arch", arch, *sizes).stdout


@pytest.mark.parametrize("form", ["llvm", "mlir", "triton", "verilog", "mdh"])
def test_an_export_refuses_them_by_name(tmp_path, form):
    (tmp_path / "k.weft").write_text("kernel k(X: f32[8]) -> (Y: f32[8]) { Y[i] = f8e5m2(X[i]) }")
    message = weft("emit", tmp_path / "k.weft", "--to", form, "-o", tmp_path / "out", status=2).stderr
    assert "f8e5m2" in message.splitlines()[0]


def test_a_launcher_takes_them_as_bytes(tmp_path):
    (tmp_path / "k.weft").write_text("kernel k(X: f8e4m3[N], by: f8e5m2) -> (Y: f8e5m2[N]) { Y[i] = X[i] * by }")
    weft("emit", tmp_path / "k.weft", "--to", "c", "-D", "N=256", "-o", tmp_path)
    run("gcc", "-O1", "-march=native", "-fopenmp", "-shared", "-fPIC", tmp_path / "k.c", "-o", tmp_path / "k.so")
    x, y = np.arange(256, dtype=np.uint8), np.zeros(256, np.uint8)
    assert ctypes.CDLL(tmp_path / "k.so").k_launch(x.ctypes, ctypes.c_float(3), y.ctypes, None) == 0
    assert_same(all_values("f8e5m2")[y], stored("f8e5m2", 3 * all_values("f8e4m3")))
