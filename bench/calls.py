"""What a call from Python costs the host, beside PyTorch's sum of two short vectors: python -m bench.calls [cuda]."""

from __future__ import annotations

import importlib
import sys
import time
from collections.abc import Callable
from pathlib import Path

import torch

ROUNDS, CALLS = 40, 200  # A round is shorter than the driver's queue, so the host never waits.
TEXT = """
kernel add(A: T[N], B: T[N]) -> (C: T[N]) { C[i] = A[i] + B[i] }
kernel add_gradient(dC: T[N]) -> (dA: T[N], dB: T[N]) {
  dA[i] = dC[i]
  dB[i] = dC[i]
}"""


def best_times(calls: dict[str, Callable[[], object]], wait: Callable[[], None]) -> dict[str, float]:
    """In microseconds: the best of many rounds, which are taken in turns."""
    best = dict.fromkeys(calls, float("inf"))
    for _ in range(ROUNDS):
        for name, call in calls.items():
            started = time.perf_counter()
            for _ in range(CALLS):
                call()
            best[name] = min(best[name], 1e6 * (time.perf_counter() - started) / CALLS)
            wait()
    return best


def main(device: str = "cpu") -> None:
    sys.path.append(str(Path(__file__).parents[1] / "build" / "python"))
    weft = importlib.import_module("weft")
    program = weft.parse(TEXT)
    add = program.add
    operator = importlib.import_module("weft.torch").register("bench::add", add, backward=program.add_gradient)
    a, b, c = (torch.ones(256, device=device) for _ in range(3))
    tracked, dispatched = a.clone().requires_grad_(), torch.ops.bench.add.default
    calls = {
        "a + b": lambda: a + b,
        "add(a, b)": lambda: add(a, b),
        "add(a, b, C=c)": lambda: add(a, b, C=c),
        "a bound call": add.bind(a, b, C=c),
        "an operator": lambda: operator(a, b),
        "the same through torch.ops": lambda: dispatched(a, b),
        "a + b, for a gradient": lambda: tracked + b,
        "an operator, for a gradient": lambda: operator(tracked, b),
        "torch.einsum": lambda: torch.einsum("i,i->i", a, b),
        "weft.einsum": lambda: weft.einsum("i,i->i", a, b),
    }
    times = best_times(calls, torch.cpu.synchronize if device == "cpu" else torch.cuda.synchronize)
    print(f"PyTorch {torch.__version__} on {device}")
    for name, microseconds in times.items():
        print(f"{name:<28} {microseconds:6.2f} us {microseconds / times['a + b']:6.2f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
