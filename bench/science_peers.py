"""The kernels of science.weft, and the sparse product, as a user of PyTorch would write them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

LATTICE_SHARES = [1 / 3] + [1 / 18] * 6 + [1 / 36] * 12
FORWARD = [(0, 0, 1), (0, 1, 0), (1, 0, 0), (0, 1, 1), (0, -1, 1), (1, 0, 1), (-1, 0, 1), (1, 1, 0), (-1, 1, 0)]
VELOCITIES = [(0, 0, 0), *(v for z, y, x in FORWARD for v in ((z, y, x), (-z, -y, -x)))]
TAPS = [-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560]
AXES = (0, 1, 2)


def lbm(f: Any, solid: Any, omega: float) -> Any:
    opposite = [VELOCITIES.index((-z, -y, -x)) for z, y, x in VELOCITIES]
    pulled = [torch.where(solid.roll(v, AXES), f[opposite[q]], f[q].roll(v, AXES)) for q, v in enumerate(VELOCITIES)]
    rho = sum(pulled)
    u = [sum(v[axis] * g for v, g in zip(VELOCITIES, pulled, strict=True) if v[axis]) / rho for axis in AXES]
    rest = 1 - 1.5 * (u[0] * u[0] + u[1] * u[1] + u[2] * u[2])
    relaxed = []
    for v, g, share in zip(VELOCITIES, pulled, LATTICE_SHARES, strict=True):
        cu = v[0] * u[0] + v[1] * u[1] + v[2] * u[2]
        relaxed.append(g + omega * (share * rho * (rest + 3 * cu + 4.5 * cu * cu) - g))
    return torch.stack(relaxed)


def hdiff(u: Any, coeff: Any) -> Any:
    inner = u[:, 1:-1, 1:-1]
    lap = 4 * inner - (u[:, 2:, 1:-1] + u[:, :-2, 1:-1] + u[:, 1:-1, 2:] + u[:, 1:-1, :-2])
    fy, fx = (torch.where(lap.diff(dim=d) * inner.diff(dim=d) > 0, 0, lap.diff(dim=d)) for d in (1, 2))
    return u[:, 2:-2, 2:-2] - coeff * (fy[:, :, 1:-1].diff(dim=1) + fx[:, 1:-1].diff(dim=2))


def weno5(u: Any, cfl: float) -> Any:
    change = 0
    for axis in AXES:
        a, b, c, d, e = (u.roll(shift, axis) for shift in (2, 1, 0, -1, -2))
        w0 = 0.1 / (1e-6 + 13 / 12 * (a - 2 * b + c) ** 2 + 0.25 * (a - 4 * b + 3 * c) ** 2) ** 2
        w1 = 0.6 / (1e-6 + 13 / 12 * (b - 2 * c + d) ** 2 + 0.25 * (b - d) ** 2) ** 2
        w2 = 0.3 / (1e-6 + 13 / 12 * (c - 2 * d + e) ** 2 + 0.25 * (3 * c - 4 * d + e) ** 2) ** 2
        flux = w0 * (2 * a - 7 * b + 11 * c) + w1 * (5 * c - b + 2 * d) + w2 * (2 * c + 5 * d - e)
        flux = flux / (6 * (w0 + w1 + w2))
        change = change + (flux - flux.roll(1, axis))
    return u - cfl * change


def lennard_jones(pos: Any, near: Any, box: float) -> Any:
    d = pos[:, None] - pos[near]
    d = d - box * (d / box).round()
    r2 = (d * d).sum(2)
    s6 = r2**-3
    return (d * torch.where(r2 < 6.25, 48 * s6 * (s6 - 0.5) / r2, 0)[..., None]).sum(1)


def nbody(pos: Any, mass: Any, eps2: float) -> Any:
    parts = [pos[None] - part[:, None] for part in pos.split(4096)]
    return torch.cat([(d * (mass * ((d * d).sum(2) + eps2).rsqrt() ** 3)[..., None]).sum(1) for d in parts])


def spectral_element(u: Any, g: Any, d: Any) -> Any:
    r, s, t = (torch.einsum(f"{way}->ekji", d, u) for way in ("il,ekjl", "jl,ekli", "kl,elji"))
    weighted = (g[:, a] * r + g[:, b] * s + g[:, c] * t for a, b, c in ((0, 1, 2), (1, 3, 4), (2, 4, 5)))
    ways = ("li,ekjl", "lj,ekli", "lk,elji")
    return sum(torch.einsum(f"{way}->ekji", d, w) for way, w in zip(ways, weighted, strict=True))


def thomas(a: Any, b: Any, c: Any, d: Any) -> Any:
    cs, ds = [c[0] / b[0]], [d[0] / b[0]]
    for k in range(1, len(a)):
        pivot = 1 / (b[k] - a[k] * cs[-1])
        cs.append(c[k] * pivot)
        ds.append((d[k] - a[k] * ds[-1]) * pivot)
    for k in reversed(range(len(a) - 1)):
        ds[k] = ds[k] - cs[k] * ds[k + 1]
    return torch.stack(ds)


def neighbours_at(padded: Any, halo: int, distance: int) -> Any:
    """The sum of the six values at that distance, in a cube with such a halo."""
    n = len(padded) - 2 * halo
    steps = [[halo + sign * distance * (k == axis) for k in AXES] for axis in AXES for sign in (1, -1)]
    return sum(padded[z : z + n, y : y + n, x : x + n] for z, y, x in steps)


def acoustic8(u: Any, old: Any, v2: Any, damp: Any) -> Any:
    padded = functional.pad(u, (4,) * 6)
    lap = 3 * TAPS[0] * u + sum(TAPS[r] * neighbours_at(padded, 4, r) for r in range(1, 5))
    return (2 * u - (1 - damp) * old + v2 * lap) / (1 + damp)


def multigrid_down(u: Any, f: Any) -> tuple[Any, Any]:
    def residual(v: Any) -> Any:
        return f - 6 * v + neighbours_at(functional.pad(v, (1,) * 6), 1, 1)

    smoothed = u + residual(u) / 7
    return smoothed, functional.avg_pool3d(residual(smoothed)[None], 2)[0]


def spmv(start: Any, column: Any, value: Any, x: Any) -> Any:
    return torch.sparse_csr_tensor(start, column, value, (len(start) - 1, len(x)), check_invariants=False) @ x


def stress(vx: Any, vy: Any, vz: Any, lam: Any, mu: Any, *old: Any) -> tuple[Any, ...]:
    def slope(v: Any, axis: int, back: int = 0) -> Any:
        a, b, c, d = (v.roll(back - step, axis) if step != back else v for step in range(-1, 3))
        return 1.125 * (c - b) - (d - a) / 24

    strains = slope(vx, 2, 1), slope(vy, 1, 1), slope(vz, 0, 1)
    pressure = lam * sum(strains)
    shears = slope(vx, 1) + slope(vy, 2), slope(vx, 0) + slope(vz, 2), slope(vy, 0) + slope(vz, 1)
    changes = [pressure + 2 * mu * strain for strain in strains] + [mu * shear for shear in shears]
    return tuple(before + change for before, change in zip(old, changes, strict=True))


def deposit(pos: Any, charge: Any, side: int = 128) -> Any:
    cells, within, rho = pos.floor().long(), pos.frac(), charge.new_zeros(side**3)
    for corner in range(8):
        steps = [corner >> bit & 1 for bit in range(3)]
        z, y, x = ((cell + step) % side for cell, step in zip(cells, steps, strict=True))
        a, b, c = (part if step else 1 - part for part, step in zip(within, steps, strict=True))
        rho.index_add_(0, (z * side + y) * side + x, charge * a * b * c)
    return rho.view(side, side, side)


def merge(x: Any, y: Any) -> Any:
    return torch.einsum("apk,kqb->apqb", x, y)


PEERS: dict[str, Callable[..., Any]] = {
    "variance": lambda x: x.var(correction=0),
    "fock": lambda eri, p, core: core + 2 * torch.einsum("pqrs,rs->pq", eri, p) - (eri @ p[:, :, None]).sum(1)[..., 0],
    "lbm": lbm,
    "hdiff": hdiff,
    "weno5": weno5,
    "lennard_jones": lennard_jones,
    "nbody": nbody,
    "spectral_element": spectral_element,
    "thomas": thomas,
    "acoustic8": acoustic8,
    "multigrid_down": multigrid_down,
    "spmv": spmv,
    "stress": stress,
    "deposit": deposit,
    "ring": lambda t2, w: torch.einsum("imae,mbej->ijab", t2, w).contiguous(),
    "merge": merge,
    "merge_parts": lambda x, y: torch.view_as_real(merge(torch.view_as_complex(x), torch.view_as_complex(y))),
}
# The first would take minutes to compile, and the others call libraries.
UNCOMPILED = {"thomas", "spmv", "ring", "merge", "merge_parts"}
