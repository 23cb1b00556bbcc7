"""An NVIDIA GPU, with PyTorch as the peer: eager (cuBLAS, cuDNN, ATen) and compiled (Triton)."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from statistics import median
from typing import Any

import torch
from torch.nn import functional

from .measure import Work
from .rows import Row

TYPES = {"f16": torch.float16, "bf16": torch.bfloat16, "f32": torch.float32, "f64": torch.float64}
SAMPLES = 25
FLUSH_BYTES = 256 << 20
HEAD_START_CYCLES = 1_500_000  # The GPU spins while Python enqueues, so that only its own time is measured.


def neighbours(grid: Any) -> tuple[Any, Any, Any, Any]:
    padded = functional.pad(grid, (1, 1, 1, 1))
    return padded[:-2, 1:-1], padded[1:-1, :-2], padded[1:-1, 2:], padded[2:, 1:-1]


def reservoir(v: Any, up: Any, left: Any, centre: Any, right: Any, down: Any) -> Any:
    north, west, east, south = neighbours(v)
    return up * north + left * west + centre * v + right * east + down * south


def heat3d(u: Any) -> Any:
    m = slice(1, -1)
    return 0.4 * u[m, m, m] + 0.1 * (
        u[:-2, m, m] + u[2:, m, m] + u[m, :-2, m] + u[m, 2:, m] + u[m, m, :-2] + u[m, m, 2:]
    )


def convolve(x: Any, f: Any, **options: Any) -> Any:
    return functional.conv2d(x.permute(0, 3, 1, 2), f.permute(0, 3, 1, 2), **options)


PEERS: dict[str, Callable[..., Any]] = {
    "gemm": torch.mm,
    "bmm": torch.bmm,
    "gemv": torch.mv,
    "dot": torch.dot,
    "vecadd": torch.add,
    "conv_same": lambda x, f: convolve(x, f, padding="same"),
    "conv_stride2": lambda x, f: convolve(x, f, stride=2),
    "attention": lambda q, k, v: functional.scaled_dot_product_attention(q[None], k[None], v[None]),
    "matmul": lambda z, w: torch.einsum("ik,ijk->ij", z, w),
    "linear_gelu": lambda x, w, bias: functional.gelu(functional.linear(x, w, bias)),
    "ccsdt": lambda x, y: torch.einsum("gdab,efgc->abcdef", x, y).contiguous(),
    "minplus": lambda a, b: (a[:, :, None] + b[None]).amin(1),
    "nearest": lambda x, c: ((x[:, None] - c[None]) ** 2).sum(2).argmin(1),
    "transpose": lambda a: a.t().contiguous(),
    "softmax": lambda x: torch.softmax(x, 1),
    "layernorm": lambda x, gain, bias: functional.layer_norm(x, x.shape[1:], gain, bias),
    "jacobi": lambda u, f, h2: 0.25 * (sum(neighbours(u)) + h2 * f),
    "reservoir": reservoir,
    "heat3d": heat3d,
    "cumsum": lambda x: torch.cumsum(x, 0),
}
LIBRARY_CALLS = {"gemm", "bmm", "conv_same", "conv_stride2", "attention"}  # Compiling them calls the same library.
TOO_LARGE_EAGERLY = {"minplus", "nearest"}


class Gpu:
    def __init__(self, compiles: bool) -> None:
        self.name = f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}, PyTorch {torch.__version__}"
        self.compiles = compiles
        self.flush = torch.zeros(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
        torch.backends.cudnn.benchmark = True
        torch.manual_seed(1)

    def random(self, shape: tuple[int, ...], type_name: str) -> Any:
        return torch.randn(shape, dtype=TYPES[type_name], device="cuda")

    def peers(self, row: Row, inputs: list[Any], result: Any) -> dict[str, Work]:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = row.math == "tf32"
        peer = PEERS[row.kernel]
        found: dict[str, Work] = {} if row.kernel in TOO_LARGE_EAGERLY else {"eager": partial(peer, *inputs)}
        if not found or (self.compiles and row.kernel not in LIBRARY_CALLS):
            found["compiled"] = partial(torch.compile(lambda *given: peer(*given), dynamic=False), *inputs)
            found["compiled"]()
            torch.compiler.reset()
        return found

    def time_in_turns(self, works: dict[str, Work]) -> dict[str, float]:
        events: dict[str, list[tuple[Any, Any]]] = {name: [] for name in works}
        for _ in range(SAMPLES + 2):
            for name, work in works.items():
                start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
                self.flush.max()  # A read leaves no dirty lines for the work to write back.
                torch.cuda._sleep(HEAD_START_CYCLES)
                start.record()
                work()
                end.record()
                events[name].append((start, end))
        torch.cuda.synchronize()
        return {name: 1e3 * median(a.elapsed_time(b) for a, b in pairs[2:]) for name, pairs in events.items()}

    def copy_gbytes_per_s(self) -> float:
        source = torch.ones(1 << 28, device="cuda")
        target = torch.empty_like(source)
        return float(2 * source.nbytes / self.time_in_turns({"copy": lambda: target.copy_(source)})["copy"] / 1e3)
