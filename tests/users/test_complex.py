"""Complex numbers on every target, against NumPy."""

import numpy as np
import pytest
from conftest import TARGETS, defines, outputs_of, stand_in, weft

DTYPES = [np.complex64, np.complex128]


def noise(*shape, dtype=np.complex128):
    parts = np.random.default_rng(shape).standard_normal((2, *shape))
    return (parts[0] + 1j * parts[1]).astype(dtype)


def assert_close(got, expected, name="", places=8):
    """Each element is within so many last places of its modulus, and has the same parts that are not finite."""
    limits = np.finfo(got.dtype)
    with np.errstate(all="ignore"):
        nearest = np.asarray(expected).astype(got.dtype)
    is_finite = np.isfinite(nearest)
    for part in (np.real, np.imag):
        np.testing.assert_array_equal(np.isfinite(part(got)), np.isfinite(part(nearest)), name)
        np.testing.assert_array_equal(part(got)[np.isinf(part(nearest))], part(nearest)[np.isinf(part(nearest))], name)
    exact = np.asarray(expected)[is_finite]
    assert np.all(abs(got[is_finite] - exact) <= places * (limits.eps * abs(exact) + limits.smallest_subnormal)), name


def assert_all_close(got, **expected):
    assert got.keys() == expected.keys()
    for name, value in expected.items():
        tolerance = 64 * np.finfo(got[name].dtype).eps * np.max(abs(value))
        np.testing.assert_allclose(got[name], value, rtol=0, atol=tolerance, err_msg=name)


def rows(inputs, values):
    choice = "".join(f"f == {place} ? {value} : " for place, value in enumerate(values))
    return f"kernel k({inputs}) -> (Y: T[{len(values)},N]) {{ Y[f,i] = {choice} 0 }}"


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_nothing_overflows_before_numpys_does(tmp_path, target, dtype):
    limits = np.finfo(dtype)
    sizes = [
        0,
        1e-3,
        0.6,
        0.8,
        1,
        3,
        limits.max / 3,
        limits.tiny * 7,
        np.sqrt(limits.max) * 9,
        np.sqrt(limits.tiny) / 9,
    ]
    parts = np.array([*sizes, *np.negative(sizes)], limits.dtype)
    grid = np.stack(np.meshgrid(parts, parts), -1).view(dtype).ravel()
    z, w = np.tile(grid, 8), np.random.default_rng(0).permutation(np.tile(grid, 8))
    functions = {"abs(Z[i])": np.abs, "sqrt(Z[i])": np.sqrt, "log(Z[i])": np.log, "arg(Z[i])": np.angle}
    got = outputs_of(target, tmp_path, rows("Z: T[N], W: T[N]", [*functions, "Z[i] / W[i]"]), Z=z, W=w)["Y"]
    z, w = z.astype(np.clongdouble), w.astype(np.clongdouble)
    with np.errstate(all="ignore"):
        for (name, function), row in zip(functions.items(), got, strict=False):
            assert_close(row, function(z), name, 4)
        fits = (abs(z / w) < limits.max / 2) | (w == 0)
        assert_close(got[-1][fits], (z / w)[fits], "/", 4)


@pytest.mark.parametrize("dtype", DTYPES)
def test_edges_of_functions(tmp_path, dtype):
    inf, nan, last = np.inf, np.nan, np.log(np.finfo(dtype).max)
    pairs = [(inf, 0), (-inf, 1), (1, inf), (nan, inf), (nan, 1), (-4, 0), (-4, -0.0), (last + 0.3, 0.8), (1, 1e-9)]
    z = np.array([complex(*pair) for pair in pairs], dtype)
    functions = {"abs(Z[i])": np.abs, "sqrt(Z[i])": np.sqrt, "log(Z[i])": np.log, "exp(Z[i])": np.exp}
    got = outputs_of("cpu", tmp_path, rows("Z: T[N]", functions), Z=z)["Y"]
    with np.errstate(all="ignore"):
        for (name, function), row in zip(functions.items(), got, strict=True):
            assert_close(row, function(z.astype(np.clongdouble)), name)


@pytest.mark.parametrize("target", TARGETS)
def test_operations(tmp_path, target):
    z, w, x = noise(101), noise(102)[1:], noise(103).real[2:]
    values = {
        "z + w - 2": z + w - 2,
        "x - z * w": x - z * w,
        "x / z + z / x": x / z + z / x,
        "-conj(z) * x + i": -z.conj() * x + np.arange(101),
        "complex(imag(z), real(w)) * I": (z.imag + 1j * w.real) * 1j,
        "exp(z) + sin(z) * cos(w) - sinh(z) * cosh(w)": np.exp(z) + np.sin(z) * np.cos(w) - np.sinh(z) * np.cosh(w),
        "pow(z, 5) + pow(w, -2) + pow(z, w) + pow(2, z)": z**5 + w**-2 + z**w + 2**z,
        "(z == z) + 2 * (z != conj(z)) + 4 * (z == x) + 8 * isfinite(z) + isnan(z) + isinf(z)": 11 + 0 * z,
        "(x > 0 ? 1 : z) + arg(x) + imag(x) + conj(x)": np.where(x > 0, 1, z) + np.angle(x) + x,
        "fma(z, w, x) * c64(0.5)": (z * w + x) / 2,
        "roots[i % 3]": np.array([1, 1j, 2 - 3j])[np.arange(101) % 3],
    }
    functions = "".join(f"fn f{k}(z, w, x, i) = {value}\n" for k, value in enumerate(values))
    source = "const I = complex(0, 1)\nconst roots = [1, I, complex(2, -3)]\nfn hypot(x) = 0\n" + functions
    source += rows("Z: T[N], W: T[N], X: f64[N]", [f"f{k}(Z[i], W[i], X[i], i)" for k in range(len(values))])
    got = outputs_of(target, tmp_path, source, "--check", Z=z, W=w, X=x)["Y"]
    for (name, expected), row in zip(values.items(), got, strict=True):
        np.testing.assert_allclose(row, expected, rtol=1e-13, err_msg=name)


LOOPS = """
kernel k(Z: T[M,N] (wrap, pad(complex(2, 3) * s)), bin: i32[N], s: T)
    -> (dot: T, norm: f64[M], scan: T[M,N], product: T[M], horner: T[M], H: T[4], edge: T[M,N], both: T[M,N]) {
  dot = sum[i, j](conj(Z[i,j]) * Z[i+1,j])
  norm[i] = real(sum[j](Z[i,j] * conj(Z[i,j])))
  scan[i,j] = sum[k in 0..j+1](Z[i,k])
  product[i] = prod[j in 0..9](Z[i,j])
  horner[i] = fold[j in 0..9](p = 0, p * s + Z[i,j])
  H[b] = 1
  H[bin[j]] += Z[0,j]
  let t[i, j in 0..N] pad(s) = Z[i,j-1] * Z[i,j+1]
  edge[i,j] = t[i,j+1]
  edge[i,0] = 7
  both[i,j] = Z[i,j]
  both[i,j] = both[i,j] * s
  both[i,j] -= both[i,N-1-j] / sum[k](Z[i,k])
}"""


@pytest.mark.parametrize(("target", "dtype"), [*zip(TARGETS, DTYPES[::-1] * 2, strict=True), ("cpu", np.complex128)])
def test_sums_scans_and_scatters(tmp_path, target, dtype):
    z, s, bins = noise(5, 70, dtype=dtype), 0.5 - 0.75j, np.arange(70, dtype=np.int32) * 7 % 4
    got = outputs_of(target, tmp_path, LOOPS, "--check", "s=0.5-0.75j", Z=z, bin=bins)
    z = z.astype(complex)
    padded = np.pad(z, [(0, 0), (1, 1)], constant_values=(2 + 3j) * s)
    edge = np.pad((padded[:, :-2] * padded[:, 2:])[:, 1:], [(0, 0), (0, 1)], constant_values=s)
    edge[:, 0] = 7
    got["norm"] = got["norm"].astype(z.real.astype(dtype).real.dtype)
    assert_all_close(
        got,
        dot=np.vdot(z, np.roll(z, -1, 0)),
        norm=(abs(z) ** 2).sum(1),
        scan=z.cumsum(1),
        product=z[:, :9].prod(1),
        horner=np.polyval(z[:, :9].T, s),
        H=np.array([1 + z[0, bins == b].sum() for b in range(4)]),
        edge=edge,
        both=z * s - z[:, ::-1] * s / z.sum(1, keepdims=True),
    )


PROGRAM = """
kernel shift(Z: T[N] pad(1), by: T) -> (Y: T[N]) { Y[i] = Z[i-1] * by }
kernel twice(Z: T[N]) -> (Z) { Z[i] += Z[i] }
kernel k(Z: T[N]) -> (Y: T[N], total: T) {
  var s = 0
  var count = 0
  var V = shift(Z, complex(0, 1))
  for t in 0..3 {
    V = twice(shift(V, Z[t]))
    count += 1
    s += V[t] * count
  }
  Y = shift(V, 2)
  total = s
}"""


@pytest.mark.parametrize("target", ["ref", "cpu", "cuda"])
def test_calls_and_vars(tmp_path, target):
    z, total = noise(9), 0
    v = np.append(1, z[:-1]) * 1j
    for t in range(3):
        v = 2 * np.append(1, v[:-1]) * z[t]
        total += v[t] * (t + 1)
    (tmp_path / "k.weft").write_text(PROGRAM)
    got = outputs_of(target, tmp_path, str(tmp_path / "k.weft"), "k", wanted=["Y", "total"], Z=z)
    assert_all_close(got, Y=2 * np.append(1, v[:-1]), total=total)


@pytest.mark.parametrize("target", ["ref", "cpu", "cuda"])
@pytest.mark.parametrize(
    ("name", "length", "dtype"),
    [("fft", 1, complex), ("fft", 256, np.complex64), ("fft", 67, complex), ("ifft", 8, complex)],
)
def test_fourier_transforms(tmp_path, target, name, length, dtype):
    x = noise(3, length, dtype=dtype)
    got = outputs_of(target, tmp_path, "kernels/fourier.weft", name, wanted=["Y"], X=x)
    assert_all_close(got, Y=getattr(np.fft, name)(x.astype(complex)))


PRODUCTS = {
    "c128": "kernel k(A: T[M,K], B: T[K,N]) -> (Z: T[M,N]) { Z[i,j] = sum[k](A[i,k] * B[k,j]) }",
    "f64": """kernel k(A: T[M,K,2], B: T[K,N,2]) -> (Z: T[M,N,2]) {
  let re[i,j] = sum[k](A[i,k,0] * B[k,j,0]) - sum[k](A[i,k,1] * B[k,j,1])
  let im[i,j] = sum[k](A[i,k,0] * B[k,j,1]) + sum[k](A[i,k,1] * B[k,j,0])
  Z[i,j,c] = c == 0 ? re[i,j] : im[i,j]
}""",
}


@pytest.mark.parametrize("name", PRODUCTS)
@pytest.mark.parametrize("way", ["pack=n", "decode=n", "decode=n stages=3 copy=cp.async"])
def test_a_product_is_one_real_product_on_the_matrix_units(tmp_path, name, way):
    a, b = noise(70, 36), noise(36, 50)
    given = {key: z if name == "c128" else z[..., None].view(float) for key, z in {"A": a, "B": b}.items()}
    (tmp_path / "k.schedule").write_text(
        f"weft-schedule 2\nstack Z\nstage Z unit=mma tile=64,32 tile_k=16 warps_m=2 {way}"
    )
    options = ["--schedule", tmp_path / "k.schedule", "--check"]
    got = outputs_of("cuda", tmp_path, PRODUCTS[name], *options, env=stand_in(tmp_path, cuda="sm_90"), **given)
    assert_all_close({"Z": got["Z"].view(complex).reshape(70, 50)}, Z=a @ b)
    sizes = defines(T=name, M=2048, N=2048, K=1024)
    plan = weft("explain", tmp_path / "k.weft", "--arch", "sm_90a", *sizes).stdout.partition("Plan:")[2]
    assert (plan.count("mma.sync"), plan.count("launch 1 of 1"), "decode=n" in plan) == (1, 1, True)


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("Y[i] = Z[i]", "this value is complex, but 'Y' is real"),
        ("Y[i] = f32(Z[i])", "expected a real number, found a complex one"),
        ("Y[i] = Z[i] < 1", "'<' does not take complex numbers"),
        ("Y[i] = !Z[i]", "'!' does not take complex numbers"),
        ("Y[i] = erf(Z[i])", "'erf' does not take complex numbers"),
        ("Y[i] = abs(max[j](Z[j]))", "expected a real number"),
        ("Y[i] = abs(bitcast(c64, i))", "bitcast cannot make a complex number"),
        ("let (a, b) = Z[0]", "expected a tuple of 2, found a number"),
    ],
)
def test_refusals(tmp_path, source, message):
    source = f"kernel k(Z: c64[N]) -> (Y: f32[N]) {{\n{source}\n}}"
    said = outputs_of("ref", tmp_path, source, status=2, Z=noise(3, dtype=np.complex64))
    assert message in said and "k.weft:2:" in said


@pytest.mark.parametrize("form", ["llvm", "mlir", "triton", "verilog"])
def test_exports_refuse_them_by_name(form):
    words = ["kernels/linalg.weft", "vecadd", *defines(T="c64", N=8)]
    assert "complex numbers" in weft("emit", *words, "--to", form, status=2).stderr.splitlines()[0]


def test_files_in_any_order(tmp_path):
    z = np.asfortranarray(noise(3, 4)).astype(">c16")
    got = outputs_of(
        "ref", tmp_path, "kernel k(Z: T[M,N], s: T) -> (Y: T[M,N]) { Y[i,j] = Z[i,j] * s }", Z=z, s=z[0, 0]
    )
    assert_all_close(got, Y=z * z[0, 0])
    printed = weft("run", tmp_path / "k.weft", "--target", "ref", f"Z={tmp_path}/Z.npy", "s=(0j)").stdout
    assert printed.startswith("Y: c128[3,4] = [") and "0j, " in printed
