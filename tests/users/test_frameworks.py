"""PyTorch, CuPy and JAX, where they are installed."""

import importlib
import os
import re
import sys

import numpy as np
import pytest
from conftest import BUILD, ROOT, need, run

sys.path.insert(0, str(BUILD / "python"))
os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
weft = importlib.import_module("weft")

A = np.random.default_rng(1).standard_normal((70, 45)).astype(np.float32)
BUMP_AND_DOUBLE = "kernel k(X: T[N]) -> (X, Y: T[N]) { X[i] = X[i] + 1\n Y[i] = 2 * X[i] }"
SCALED = """
kernel scaled(X: T[M,N], gain: T[N], power: T) -> (Y: T[M-1]) { Y[i] = power * sum[j](X[i+1,j] * X[i+1,j] * gain[j]) }
kernel gradient(X: T[M,N], gain: T[N], power: T, dY: T[M-1] zero) -> (dX: T[M,N], dgain: T[N]) {
  dX[i,j] = 2 * power * dY[i-1] * X[i,j] * gain[j]
  dgain[j] = power * sum[i](dY[i] * X[i+1,j] * X[i+1,j])
}"""


@pytest.fixture(params=["cpu", "cuda"])
def device(request):
    need(request.param)
    return request.param


@pytest.fixture(scope="module")
def torch():
    return pytest.importorskip("torch")


@pytest.fixture(scope="module")
def scaled(torch):
    program = weft.parse(SCALED)
    return importlib.import_module("weft.torch").register("tests::scaled", program.scaled, backward=program.gradient)


def test_torch_views_are_written_in_place(torch, device):
    a, whole = torch.tensor(A, device=device), torch.zeros(45, 90, device=device)
    weft.library("linalg").gemm(a.T, a, C=whole[:, 1::2])
    np.testing.assert_allclose(whole[:, 1::2].cpu(), A.T @ A, atol=1e-4)
    assert not whole[:, ::2].any()


class Exported:
    """An array that is known only through DLPack."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


@pytest.mark.parametrize("name", ["float8_e4m3fn", "float8_e5m2"])
def test_the_8_bit_floats_are_those_of_torch(torch, device, name):
    dtype, scale = getattr(torch, name), weft.kernel("kernel k(X: T[N], by: f32) -> (Y: T[N]) { Y[i] = X[i] * by }")
    x, limit = torch.arange(256, dtype=torch.uint8, device=device).view(dtype), torch.finfo(dtype).max
    expected = (x.float() * 1.5).clamp(-limit, limit).to(dtype)
    scale(Exported(x), 1.5, Y=Exported(y := torch.empty_like(x)))
    for found in (scale(x, 1.5), y):
        assert found.dtype == dtype
        torch.testing.assert_close(found.float(), expected.float(), rtol=0, atol=0, equal_nan=True)


def test_an_operator_differentiates_and_compiles(torch, scaled, device):
    x, gain = (torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in ((4, 3), (3,)))
    assert torch.autograd.gradcheck(scaled, (x, gain, 1.5))
    torch.library.opcheck(scaled, (x, gain, 1.5))
    compiled = torch.compile(lambda x: scaled(x, gain, 1.5) + 1, fullgraph=True, dynamic=True, backend="aot_eager")
    for rows in (x, x[1:].detach()):
        torch.testing.assert_close(compiled(rows), 1.5 * (rows[1:] ** 2) @ gain + 1)


def test_an_operator_updates_in_place(torch, device):
    kernel = weft.kernel("kernel bump(X: T[N], by: T) -> (X) { X[i] = X[i] + by }")
    bump, x = importlib.import_module("weft.torch").register(f"tests::bump_{device}", kernel), torch.ones(5).to(device)
    torch.compile(lambda x: bump(x, 2), fullgraph=True, backend="aot_eager")(x)
    assert x.tolist() == [3] * 5


def test_a_cuda_graph_replays_an_operator(torch, scaled):
    need("cuda")
    x, gain, graph = torch.ones(3, 100000, device="cuda"), torch.ones(100000, device="cuda"), torch.cuda.CUDAGraph()
    scaled(x, gain, 1.0)
    with torch.cuda.graph(graph):
        y = scaled(x, gain, 1.0)
    x.fill_(2)
    graph.replay()
    assert y.tolist() == [400000] * 2


def test_torch_on_its_own_cuda_stream(torch):
    need("cuda")
    x, add = torch.zeros(1000, device="cuda"), weft.library("linalg").vecadd
    add(x, x)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        assert add(x.fill_(1), x).sum().item() == 2000


def test_the_network_trains(torch, device):
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    printed = run(sys.executable, ROOT / "examples" / "python" / "train.py", device, env=environment)
    assert re.search("example(::|_)dense", printed)
    assert ("dense_launch1" in printed) == (device == "cuda")


def test_cupy_on_its_own_cuda_stream():
    need("cuda")
    cupy = pytest.importorskip("cupy")
    with cupy.cuda.Stream(non_blocking=True):
        a = cupy.asarray(A)
        product = weft.einsum("ki,kj->ij", a, a[:, ::2])
        assert isinstance(product, cupy.ndarray)
        np.testing.assert_allclose(product.get(), A.T @ A[:, ::2], atol=1e-4)


def test_jax_arrays_stay_as_they_were(device):
    jax = pytest.importorskip("jax")
    a, c = (jax.device_put(x, jax.devices(device)[0]) for x in (A, np.ones((70, 70), np.float32)))
    updated = weft.library("linalg").gemm_update(a, a.T, c, 1, 2)
    np.testing.assert_allclose(updated, A @ A.T + 2, atol=1e-4)
    np.testing.assert_allclose(weft.library("linalg").transpose(a), A.T)
    assert updated.device == a.device
    assert (np.asarray(c) == 1).all()


def test_a_bound_call_changes_no_jax_array(device):
    jax = pytest.importorskip("jax")
    host, kernel = np.ones(3, np.float32), weft.kernel(BUMP_AND_DOUBLE)
    x = jax.device_put(host, jax.devices(device)[0])
    step = kernel.bind(x)
    first, second = step(), step()
    assert [array.tolist() for array in (x, *first, *second)] == [[1] * 3, *[[2] * 3, [4] * 3] * 2]
    assert len({array.unsafe_buffer_pointer() for array in (x, *first, *second)}) == 5
    assert host.tolist() == [1] * 3
    jax.jit(lambda x: x + 1, donate_argnums=0)(x)
    x.delete()
    with pytest.raises(weft.ArgumentError, match="deleted"):
        step()
