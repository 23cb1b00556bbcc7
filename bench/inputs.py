"""Inputs that normal random values would not suit: tables, lengths, and values that a formula needs in some range."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch

from .science_peers import LATTICE_SHARES
from .transformer_peers import attention_forward

Sizes = dict[str, int]
Arrays = dict[str, Any]

DOCUMENT_STARTS = [0, 700, 2900, 3200, 4300, 4400, 6100, 7600]


def uniform(like: Any, low: float, high: float) -> Any:
    return torch.empty_like(like).uniform_(low, high)


def near_equilibrium(_: Sizes, given: Arrays) -> Arrays:
    shares = torch.tensor(LATTICE_SHARES, device="cuda").view(-1, 1, 1, 1)
    solid = torch.rand(given["solid"].shape, device="cuda") < 0.05
    return {"F": shares * uniform(given["F"], 0.95, 1.05), "solid": solid, "omega": 1.7}


def crystal(sizes: Sizes, given: Arrays) -> Arrays:
    """Atoms near the points of a cubic lattice, each with its nearest neighbours."""
    side, spacing = round(sizes["N"] ** (1 / 3)), 1.1
    points = torch.cartesian_prod(*[torch.arange(side, device="cuda")] * 3)
    steps = torch.cartesian_prod(*[torch.arange(-3, 4, device="cuda")] * 3)
    nearest = steps[steps.square().sum(1).argsort(stable=True)][1 : sizes["K"] + 1]
    near = ((points[:, None] + nearest) % side * torch.tensor([side * side, side, 1], device="cuda")).sum(2)
    return {"pos": spacing * points + uniform(given["pos"], -0.05, 0.05), "near": near.int(), "box": spacing * side}


def skewed_rows(sizes: Sizes, _: Arrays) -> Arrays:
    """Row lengths follow a power law, up to a tenth of the columns. Each row's columns are spread out, in order."""
    m, n, nonzeros = sizes["M1"] - 1, sizes["N"], sizes["NZ"]
    ends = (4 * (1 - torch.rand(m, dtype=torch.float64, device="cuda")) ** (-1 / 1.3)).clamp(max=n // 10).cumsum(0)
    start = torch.cat([ends.new_zeros(1), ends * (nonzeros / ends[-1])]).round().long()
    rows = torch.arange(m, device="cuda").repeat_interleave(start.diff())
    place = torch.arange(nonzeros, device="cuda") - start[rows] + torch.rand(nonzeros, dtype=ends.dtype, device="cuda")
    return {"start": start.int(), "column": (place * n / start.diff()[rows]).int().clamp(max=n - 1)}


def forward_results(_: Sizes, given: Arrays) -> Arrays:
    output, level = attention_forward(given["Q"], given["K"], given["V"])
    return {"O": output.contiguous(), "L": level.contiguous()}


def documents(sizes: Sizes, _: Arrays) -> Arrays:
    starts = torch.tensor(DOCUMENT_STARTS, dtype=torch.int32, device="cuda")
    return {"first": starts[torch.bucketize(torch.arange(sizes["S"], device="cuda"), starts, right=True) - 1]}


def lengths(count: int, most: int) -> Any:
    return torch.randint(most * 3 // 4, most + 1, (count,), dtype=torch.int32, device="cuda")


def pages(sizes: Sizes, _: Arrays) -> Arrays:
    table = torch.randperm(sizes["N"], dtype=torch.int32, device="cuda").view(sizes["B"], sizes["NB"])
    return {"table": table, "length": lengths(sizes["B"], sizes["NB"] * sizes["P"])}


def scaled_down(*names: str) -> Callable[[Sizes, Arrays], Arrays]:
    return lambda sizes, given: {name: given[name] * sizes["K"] ** -0.5 for name in names}


ARRANGEMENTS: dict[str, Callable[[Sizes, Arrays], Arrays]] = {
    "lbm": near_equilibrium,
    "lennard_jones": crystal,
    "nbody": lambda _, given: {"mass": given["mass"].abs(), "eps2": 0.01},
    "thomas": lambda _, given: {name: uniform(given[name], -1, 1) + 4 * (name == "b") for name in "abc"},
    "acoustic8": lambda _, given: {name: uniform(given[name], 0.01, 0.1) for name in ("v2", "damp")},
    "deposit": lambda sizes, given: {"pos": uniform(given["pos"], 0, sizes["G"])},
    "spmv": skewed_rows,
    "attention_backward": forward_results,
    "packed_attention": documents,
    "decode": lambda sizes, _: {"length": lengths(sizes["B"], sizes["S"])},
    "paged_decode": pages,
    "grouped_gemm": lambda sizes, given: {"expert": (given["expert"] % sizes["E"]).sort().values},
    "lora": scaled_down("W", "A"),
    "linear_cross_entropy": scaled_down("W"),
    "selective_scan": lambda _, given: {"dt": uniform(given["dt"], 0, 0.1), "A": uniform(given["A"], -8.5, -0.5)},
}
