"""The Python package, and through it arrays of more than 2^31 elements."""

import ctypes
import importlib
import mmap
import sys

import numpy as np
import pytest
from conftest import BUILD, ROOT, need

sys.path.insert(0, str(BUILD / "python"))
weft = importlib.import_module("weft")

STEPS = np.arange(64)
PAST_31_BITS = 2**31 + 1003
LARGE = """kernel large(X: u8[N]) -> (Y: u8[N], at: i64) {
  Y[i] = X[i] + 1
  at = argmax[i](X[i])
}"""


def test_views_and_einsum():
    a = np.random.default_rng(1).standard_normal((33, 20))
    np.testing.assert_allclose(weft.library("linalg").gemm(a.T[::-1], a[:, 1::2]), a.T[::-1] @ a[:, 1::2], atol=1e-12)
    np.testing.assert_allclose(weft.einsum("ij,kj->ki", a, a[:7]), a[:7] @ a.T, atol=1e-12)


@pytest.mark.parametrize("library", ["numpy", "torch"])
def test_complex_numbers(library):
    wrap = pytest.importorskip(library).asarray
    z = np.random.default_rng(1).standard_normal((33, 40)).view(complex)
    scale = weft.kernel("kernel scale(Z: T[M,N], by: T) -> (Y: T[M,N]) { Y[i,j] = Z[i,j] * by }")
    for by in (2, 0.5 - 3j, np.complex64(1j), wrap(np.array(1 + 1j))):
        np.testing.assert_allclose(scale(wrap(z).T[::3, 1:], by), z.T[::3, 1:] * complex(by), atol=1e-14)
    product = weft.einsum("ij,kj,k->ki", wrap(z), wrap(z.astype(np.complex64)), wrap(z.real)[:, 0])
    np.testing.assert_allclose(product, (z.astype(np.complex64) * z.real[:, :1]) @ z.T, atol=1e-12)
    with pytest.raises(weft.ArgumentError, match="by is f64, so it takes a real number"):
        scale(wrap(z.real), 1j)


def test_the_tuner_takes_complex_views_and_scalars():
    z = np.random.default_rng(1).standard_normal((64, 128), np.float32).view(np.complex64)
    update, c = weft.load(ROOT / "tests/users/exported.weft").blend, z.copy()
    assert update.tune(z.T, z[::-1], c, 2j, 1 - 1j, budget=1).verified
    np.testing.assert_allclose(update(z.T, z[::-1], c, 2j, 1 - 1j), 2j * z.T @ z[::-1] + (1 - 1j) * z, atol=1e-3)


@pytest.mark.parametrize(
    ("subscript", "places"),
    [("2*i", 2 * STEPS), ("3*i", 3 * STEPS), ("4*i", 4 * STEPS), ("i/2", STEPS // 2), ("63-i", 63 - STEPS)],
)
def test_a_vector_of_scattered_reads_stays_within_its_array(subscript, places):
    """The array touches a page that may not be read, at one end and then at the other."""
    page = mmap.PAGESIZE
    memory = np.frombuffer(mmap.mmap(-1, 3 * page), np.uint8)
    memory[:] = np.arange(3 * page)
    for start in (0, 2 * page):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0) == 0
    kernel = weft.kernel(f"kernel k(X: u8[N]) -> (Y: i32[64]) {{ Y[i] = X[{subscript}] }}")
    for start in (page, 2 * page - places.max() - 1):
        x = memory[start : start + places.max() + 1]
        np.testing.assert_array_equal(kernel(x), x[places])


def test_an_unrolled_sum_of_a_reversed_view():
    """GCC 12 adds the wrong elements if it vectorises this loop itself."""
    source = "kernel k(x: f32[N]) -> (y: f32[N]) { let all = sum[i](x[i])\n y[i] = x[i] - all }"
    x = np.arange(127, dtype=np.float32)[::-1]
    kernel = weft.kernel(source, schedule="weft-schedule 2\nstage unroll=2")
    np.testing.assert_array_equal(kernel(x), x - x.sum())


def test_a_bound_call_sees_its_arrays_change():
    table, at = np.float32([1, 2, 3]), np.int32([2, 0])
    gather = weft.kernel("kernel k(table: f32[N], at: i32[M]) -> (y: f32[M]) { y[i] = table[at[i]] }").bind(table, at)
    first = gather()
    assert first.tolist() == [3, 1]
    table *= 2
    assert gather() is first
    assert first.tolist() == [6, 2]
    at[0] = 3
    with pytest.raises(weft.BoundsError):
        gather()


def test_nothing_is_read_beside_an_array():
    page = mmap.PAGESIZE
    pages = np.frombuffer(mmap.mmap(-1, 3 * page), np.float32).reshape(3, -1)
    for fence in pages[::2]:
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(fence.ctypes.data), ctypes.c_size_t(page), 0) == 0
    pages[1] = 1
    source = "kernel k(X: f32[N] zero) -> (Y: f32[N]) { Y[i] = X[i-3] + X[i+5] }"
    assert weft.kernel(source, untuned=True)(pages[1]).sum() == 2 * len(pages[1]) - 8


def test_outputs_come_in_their_declared_order():
    kernel = weft.kernel("kernel k(a: i64, b: i64) -> (b, c: i64, a) { c = 3\n a = a + 10\n b = b + 20 }")
    assert kernel(np.array(1), np.array(2)) == (22, 3, 11)
    assert repr(kernel).endswith("-> (b: i64, c: i64, a: i64)")


def test_errors_are_exceptions():
    gather = weft.kernel("kernel k(table: f32[N], at: i32[M]) -> (y: f32[M]) { y[i] = table[at[i]] }")
    with pytest.raises(weft.BoundsError, match="table"):
        gather(np.ones(3, np.float32), np.int32([3]))
    with pytest.raises(weft.SourceError, match="unknown name"):
        weft.kernel("kernel k(x: f32) -> (y: f32) { y = z }")


@pytest.mark.parametrize("dynamic", ["", "N"])
def test_past_31_bits_on_the_cpu(dynamic):
    x = np.zeros(PAST_31_BITS, np.uint8)
    x[-2] = 7
    y, at = weft.kernel(LARGE, dynamic=dynamic)(x)
    assert (at, y[-3:].tolist(), y.min()) == (PAST_31_BITS - 2, [1, 8, 1], 1)


@pytest.mark.parametrize("dynamic", ["", "N"])
def test_past_31_bits_on_the_gpu(dynamic):
    need("cuda")
    torch = pytest.importorskip("torch")
    x = torch.zeros(PAST_31_BITS, dtype=torch.uint8, device="cuda")
    x[-2] = 7
    y, at = weft.kernel(LARGE, dynamic=dynamic)(x)
    assert at.item() == PAST_31_BITS - 2
    assert torch.equal(y, x + 1)


def test_a_product_past_31_bits_on_the_gpu():
    need("cuda")
    torch = pytest.importorskip("torch")
    a, b = (torch.randint(-3, 4, shape, device="cuda").half() for shape in ((50000, 64), (64, 48000)))
    assert torch.equal(weft.library("linalg").gemm(a, b), a @ b)
