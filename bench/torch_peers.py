"""Each kernel as a user of PyTorch would write it."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional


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


def cg_step(x: Any, r: Any, p: Any, rho: float) -> tuple[Any, ...]:
    ap = 4 * p - sum(neighbours(p))
    alpha = rho / (p * ap).sum()
    r1 = r - alpha * ap
    rho1 = (r1 * r1).sum()
    return x + alpha * p, r1, r1 + rho1 / rho * p, rho1


def convolve(x: Any, f: Any, **options: Any) -> Any:
    return functional.conv2d(x.permute(0, 3, 1, 2), f.permute(0, 3, 1, 2), **options).permute(0, 2, 3, 1)


def gemv_int4(w: Any, scale: Any, x: Any) -> Any:
    weights = torch.stack((w & 15, w >> 4), 2).view(*scale.shape, -1).float() - 8
    return (weights * scale[:, :, None] * x.view(scale.shape[1], -1)).sum((1, 2)).to(x.dtype)


def box_blur(x: Any) -> Any:
    padded, (height, width) = functional.pad(x[None], (2, 2, 2, 2), mode="replicate")[0], x.shape
    return sum(padded[r : r + height, s : s + width] for r in range(5) for s in range(5)) / 25


def filter_gradient(x: Any, d: Any) -> Any:
    x, d = x.permute(0, 3, 1, 2), d.permute(0, 3, 1, 2)
    return torch.nn.grad.conv2d_weight(x, (d.shape[1], x.shape[1], 3, 3), d, padding=1).permute(0, 2, 3, 1)


def attend(*factors: Any, **options: Any) -> Any:
    return functional.scaled_dot_product_attention(*(factor[None] for factor in factors), **options)[0]


PEERS: dict[str, Callable[..., Any]] = {
    "gemm": torch.mm,
    "bmm": torch.bmm,
    "gemv": torch.mv,
    "dot": torch.dot,
    "vecadd": torch.add,
    "conv_same": lambda x, f: convolve(x, f, padding="same"),
    "conv_stride2": lambda x, f: convolve(x, f, stride=2),
    "attention": attend,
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
    "causal_attention": lambda q, k, v: attend(q, k, v, is_causal=True),
    "gemv_int4": gemv_int4,
    "histogram": lambda bins: torch.histc(bins, 1024, 0, 1024),
    "cg_step": cg_step,
    "residual_product": lambda a, b, r: torch.addmm(r, a.t(), b.t()).relu_(),
    "swiglu": lambda x, u, v: functional.silu(x @ u.t()) * (x @ v.t()),
    "gemm_int8": lambda a, b: torch._int_mm(a, b.t()),
    "attention_by_heads": lambda *factors: functional.scaled_dot_product_attention(
        *(factor.transpose(1, 2) for factor in factors)
    ).transpose(1, 2),
    "manhattan": lambda x, y: (x[:, None] - y[None]).abs().sum(2),
    "depthwise": lambda x, f: convolve(x, f.permute(2, 0, 1)[..., None], padding="same", groups=f.shape[2]),
    "box_blur": box_blur,
    "channels_last": lambda x: x.permute(0, 2, 3, 1).contiguous(),
    "column_moments": lambda x: (x.mean(0), (x * x).mean(0)),
    "log_sum_exp": lambda x: torch.logsumexp(x.float(), 1),
    "rms_norm": lambda x, r, gain: functional.rms_norm(x + r, gain.shape, gain, 1e-6),
    "row_scans": lambda x: torch.cumsum(x, 1),
    "best_score": lambda x, w: (x @ w.t()).amax(1),
    "mttkrp": lambda x, b, c: x.flatten(1) @ (b[:, None] * c[None]).flatten(0, 1),
    "filter_gradient": filter_gradient,
    "top_k": lambda x: torch.topk(x, 50),
    "threshold": lambda x: torch.topk(x, 50).values[:, -1],
    "sort": lambda x: torch.sort(x, stable=True),
    "middle_softmax": lambda x: torch.softmax(x, 1),
}
# Compiling these calls the same library.
LIBRARY_CALLS = {"gemm", "gemm_int8", "bmm", "conv_same", "conv_stride2", "depthwise", "filter_gradient", "histogram"}
LIBRARY_CALLS |= {"top_k", "threshold", "sort"} | {name for name in PEERS if "attention" in name}
TOO_LARGE_EAGERLY = {"minplus", "nearest", "manhattan"}
