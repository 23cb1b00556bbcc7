"""Several turns of a stencil for each pass over memory, beside the same steps in NumPy."""

import numpy as np
import pytest
from conftest import normal, weft
from test_loops import SOLVERS, run

EDGES = {"zero": {}, "pad(2)": {"constant_values": 2}, "clamp": {"mode": "edge"}, "wrap": {"mode": "wrap"}}


def tiled(tmp_path, array, turns):
    (tmp_path / "k.sched").write_text(f"weft-schedule 2\ntime_tile {array} {turns}\n")
    return "--schedule", tmp_path / "k.sched"


@pytest.mark.parametrize("target", ["cpu", "cuda"])
@pytest.mark.parametrize(
    ("edge", "shape", "turns"),
    [
        ("zero", (70, 301), 4),
        ("pad(2)", (9, 13, 40), 2),
        ("clamp", (37, 132), 3),
        ("wrap", (21, 50), 3),
        ("zero", (900,), 5),
    ],
)
def test_edges(tmp_path, target, edge, shape, turns):
    axes = "zyx"[-len(shape) :]
    at = ",".join(axes)
    around = " + ".join(f"U[{at.replace(axis, axis + '-1')}] - U[{at.replace(axis, axis + '+1')}] / 2" for axis in axes)
    source = f"""kernel k(U: f32[{at.upper()}] {edge}, steps: i64) -> (U: f32[{at.upper()}]) {{
      for t in 0..steps {{ U[{at}] = ({around} + t) / 4 }}
    }}"""
    u, steps = normal(*shape, dtype=np.float32), 3 * turns + 1
    found = run(target, tmp_path, source, f"steps={steps}", *tiled(tmp_path, "U", turns), checks=False, U=u)["U"]
    for t in range(steps):
        padded = np.pad(u, 1, **EDGES[edge])
        total = sum(np.roll(padded, 1, d) - np.roll(padded, -1, d) / 2 for d in range(u.ndim))
        u = (total[(slice(1, -1),) * u.ndim] + t) / 4
    np.testing.assert_allclose(found, u, atol=1e-5)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_several_fields(tmp_path, target):
    fields = dict(zip(["Ex", "Ey", "Hz"], normal(3, 45, 150, dtype=np.float32), strict=True))
    drive = normal(11, dtype=np.float32)
    run(
        target,
        tmp_path,
        SOLVERS,
        "fdtd",
        "courant=0.5",
        *tiled(tmp_path, "Ey", 3),
        wanted=fields,
        drive=drive,
        **fields,
    )


@pytest.mark.parametrize("edge", ["zero", "clamp", "wrap"])
@pytest.mark.parametrize("size", [["-D", "N=8192"], ["--dynamic", "N"]])
def test_the_default_takes_all_the_turns_in_one_launch(tmp_path, edge, size):
    (tmp_path / "k.weft").write_text(
        f"kernel k(U: f32[N,N] {edge}) -> (U) {{ for t in 0..24 {{ U[y,x] = U[y-1,x] + U[y+1,x] + U[y,x-1] }} }}"
    )
    plan = weft("explain", tmp_path / "k.weft", *size, "--arch", "sm_90a", "--no-roofline").stdout
    assert "\ntime_tile U " in plan
    assert "launch 2 of 2" in plan  # That is the swap.
