"""The loops of solvers.weft as a user of PyTorch would write them: one compiled step, in a loop on the host."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch.nn import functional

from .measure import Work


def laplace(u: Any) -> Any:
    padded, inner = functional.pad(u, (1, 1) * u.ndim), (slice(1, -1),) * u.ndim
    ends = slice(None, -2), slice(2, None)
    return 2 * u.ndim * u - sum(padded[(*inner[:d], end, *inner[d + 1 :])] for d in range(u.ndim) for end in ends)


def heat(step: Callable[..., Any], u: Any, steps: int) -> Any:
    for _ in range(steps):
        u = step(u)
    return u


def copies(u: Any, steps: int) -> None:
    """No launch of one step could be faster."""
    v = torch.empty_like(u)
    for _ in range(steps):
        v.copy_(u)


def conjugate_step(u: Any, r: Any, p: Any, rr: Any) -> tuple[Any, ...]:
    q = laplace(p)
    alpha = rr / (p * q).sum()
    r = r - alpha * q
    following = (r * r).sum()
    return u + alpha * p, r, r + following / rr * p, following


def solve(step: Callable[..., Any], f: Any, tolerance: float) -> tuple[Any, Any]:
    state, steps = (torch.zeros_like(f), f, f.clone(), (f * f).sum()), 0
    while state[3].item() > tolerance**2 and steps < 10000:
        state, steps = step(*state), steps + 1
    return state[0], torch.tensor(steps)


PEERS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "heat": (heat, lambda u: u - 0.2 * laplace(u)),
    "heat_volume": (heat, lambda u: u - 0.1 * laplace(u)),
    "solve": (solve, conjugate_step),
}


def peers(kernel: str, inputs: list[Any], agrees: Callable[[Any], bool]) -> dict[str, Work]:
    loop, step = PEERS[kernel]
    found: dict[str, Work] = {"compiled": partial(loop, torch.compile(step, dynamic=False), *inputs)}
    if not agrees(found["compiled"]()):
        raise RuntimeError("compiled and Weft disagree")
    return found | ({"copies": partial(copies, *inputs)} if loop is heat else {})
