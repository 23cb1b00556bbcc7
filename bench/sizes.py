"""What a kernel loses once it has made a size dynamic by itself: python -m bench.sizes [cuda] [seconds] [kernel...].

The ratio is the speed of a kernel that has met other sizes first, to that of one which has met only this one.
"""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

Shapes = Callable[[int], list[tuple[int, ...]]]

# A program, its kernel, the inputs' shapes for a size, and two sizes on the CPU and on the GPU.
CASES: list[tuple[str, str, Shapes, tuple[int, int], tuple[int, int]]] = [
    ("linalg", "vecadd", lambda n: [(n,), (n,)], (50001, 800000), (20000001, 4000000)),
    ("linalg", "dot", lambda n: [(n,), (n,)], (50001, 800000), (20000001, 4000000)),
    ("linalg", "gemm", lambda n: [(n, 512), (512, 1024)], (99, 384), (7001, 1280)),
    ("linalg", "gemm", lambda n: [(n, n), (n, n)], (301, 384), (1500, 3072)),
    ("linalg", "gemv", lambda n: [(2048, n), (n,)], (101, 768), (5001, 3072)),
    ("linalg", "transpose", lambda n: [(n, n)], (301, 768), (3001, 3072)),
    ("learning", "softmax", lambda n: [(2048, n)], (101, 768), (3001, 768)),
    ("learning", "layernorm", lambda n: [(n, 1024), (1024,), (1024,)], (101, 384), (7001, 3072)),
    ("learning", "layernorm", lambda n: [(2048, n), (n,), (n,)], (101, 768), (3001, 768)),
    ("learning", "causal_attention", lambda n: [(16, n, 64)] * 3, (101, 384), (1500, 3072)),
    ("grids", "jacobi", lambda n: [(n, n), (n, n), ()], (301, 768), (3001, 3072)),
    ("grids", "cumsum", lambda n: [(n,)], (50001, 800000), (20000001, 4000000)),
]
NARROW_ON_GPU = ("gemm", "causal_attention")
ROUNDS = 10  # The two kernels take turns.


def main(device: str = "cpu", seconds: str = "0.1", *names: str) -> None:
    sys.path.append(str(Path(__file__).parents[1] / "build" / "python"))
    weft = importlib.import_module("weft")
    for program, name, shapes, on_cpu, on_gpu in CASES:
        dtype = torch.float16 if device != "cpu" and name in NARROW_ON_GPU else torch.float32
        for size in (on_cpu if device == "cpu" else on_gpu) if name in names or not names else ():
            inputs = [
                [torch.randn(shape, dtype=dtype, device=device) for shape in shapes(n)]
                for n in (size - 1, size - 2, size - 3, size)
            ]
            kernels: list[Any] = [weft.library(program).kernel(name, untuned=True) for _ in range(2)]
            for earlier in inputs[:-1]:
                kernels[1].explain(*earlier)
            torch.testing.assert_close(*(kernel(*inputs[-1]) for kernel in kernels), rtol=0.01, atol=0.01 * size**0.5)
            times = [
                [k.time(*inputs[-1], seconds=float(seconds) / ROUNDS).min_us for k in kernels] for _ in range(ROUNDS)
            ]
            fixed, adapted = map(min, zip(*times, strict=True))
            is_dynamic = len({k.explain(*inputs[-1]).source for k in kernels}) > 1
            ratio = f"{fixed / adapted:.2f}" if is_dynamic else "stays fixed"
            print(f"{name:<17} {shapes(size)[0]!s:<17} {fixed:9.1f} us {adapted:9.1f} us  {ratio}", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
