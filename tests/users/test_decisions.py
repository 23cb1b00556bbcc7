"""The decisions that the default takes for kernels as people write them, and what Weft says about them."""

import re

import numpy as np
import pytest
from conftest import defines, normal, outputs_of, schedule_of, weft

STAGED = "tests/property/staged.weft"
STENCIL = [STAGED, "coarsen", *defines(T="f32", H=300, W=400), "--arch", "sm_90a"]
N_BODY = """kernel k(P: f32[N,3], m: f32[N]) -> (A: f32[N,3]) {
  let d[i,j,c] = P[j,c] - P[i,c]
  let s[i,j] = m[j] * pow(sum[c](d[i,j,c] * d[i,j,c]) + 0.01, -1.5)
  A[i,c] = sum[j](d[i,j,c] * s[i,j])
}"""


def with_schedule(tmp_path, *lines):
    (tmp_path / "k.schedule").write_text("\n".join(["weft-schedule 2", *lines]))
    return ["--schedule", tmp_path / "k.schedule"]


def explained(*options):
    return weft("explain", *options, "--no-roofline").stdout


def workspace_of(plan):
    return int(re.search(r"^workspace +(\d+)", plan, re.MULTILINE)[1])


@pytest.mark.parametrize("arch", ["sm_90a", "sm_80", "avx2"])
@pytest.mark.parametrize(
    ("kernel", "sizes"),
    [
        ("uncast", {"T": "f16", "B": 64, "S": 4096, "D": 64}),
        ("head", {"T": "bf16", "M": 8192, "V": 50000, "K": 1024}),
        (None, {"N": 200000}),
    ],
)
def test_no_default_stores_every_pair(tmp_path, arch, kernel, sizes):
    (tmp_path / "k.weft").write_text(N_BODY)
    source = [STAGED, kernel] if kernel else [tmp_path / "k.weft"]
    assert workspace_of(explained(*source, *defines(**sizes), "--arch", arch)) < 1 << 28


@pytest.mark.parametrize("kernel", ["scaled_product", "two_products", "wide_factor", "nibbles"])
def test_a_product_reaches_the_tensor_cores_however_it_is_written(kernel):
    plan = explained(STAGED, kernel, *defines(T="f16", M=2048, N=2048, K=1024), "--arch", "sm_90a")
    assert "unit=wgmma" in plan
    assert "not on the matrix units" not in plan
    assert ("a cast, as in T(w)" in plan) == (kernel == "wide_factor")


def test_explain_says_why_a_plan_is_slow(tmp_path):
    stored = explained(*STENCIL, *with_schedule(tmp_path))
    assert re.search(r"line \d+: r is stored \(1.831 MiB\): `recompute r` in the schedule would change that", stored)
    assert "is stored" not in explained(*STENCIL, *with_schedule(tmp_path, "keep r"))
    plan = explained("kernels/linalg.weft", "gemm", *defines(T="f32", M=999, N=999, K=999), "--arch", "sm_80")
    assert "not on the matrix units: an f32 product needs --math tf32" in plan


def test_temporaries_that_are_never_alive_at_once_share_the_workspace(tmp_path):
    sweeps = "\n".join(f"let t{k + 1}[i in 0..N] = sum[j in 0..i+1](t{k}[N-1-j])" for k in range(8))
    (tmp_path / "k.weft").write_text(f"kernel k(t0: f32[N]) -> (Y: f32[N]) {{\n{sweeps}\nY[i] = t8[N-1-i]\n}}")
    assert workspace_of(explained(tmp_path / "k.weft", "-DN=1000000", "--arch", "avx2")) < 3.1 * 4e6


@pytest.mark.parametrize("target", ["cpu", "opencl", "cuda"])
@pytest.mark.parametrize("lines", [[], ["recompute s"], ["recompute s", "unroll A"], ["slabs A 16"]], ids=str)
def test_each_decision_gives_the_same_forces(tmp_path, target, lines):
    p, m = normal(300, 3, dtype=np.float32), normal(300, dtype=np.float32)
    got = outputs_of(target, tmp_path, N_BODY, *with_schedule(tmp_path, *lines), P=p, m=m)["A"]
    d = p[None].astype(float) - p[:, None]
    np.testing.assert_allclose(got, np.einsum("ijc,ij,j->ic", d, ((d * d).sum(2) + 0.01) ** -1.5, m), atol=2e-3)


def test_the_printed_schedule_gives_the_same_plan(tmp_path):
    options = [STAGED, "uncast", *defines(T="f32", B=64, S=4096, D=64), "--arch", "sm_80"]
    text = schedule_of(*options)
    assert "slabs O" in text
    assert schedule_of(*options, *with_schedule(tmp_path, *text.splitlines()[1:])) == text


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["recompute U"], "the kernel has r"),
        (["keep r", "keep r"], "stands twice"),
        (["slabs C"], "a size from 1"),
        (["inline r"], "a decision such as"),
        (["stage tile=4,4"], "needs a name; the kernel has r, C"),
        (["stage X"], "there is no stage X"),
        (["keep r", "stage r"], "there is no stage r"),
        (["stage C", "stage C"], "has a line already"),
        (["stage r split_k=4"], "split_k does not apply here: it needs a reduction"),
        (["stage r roles=producer"], "it needs unit=wgmma"),
        (["stage r peel=1"], "takes off|on"),
        (["stage C depth=8"], "version 2 has tile_k"),
    ],
)
def test_what_cannot_apply_is_refused_with_the_reason(tmp_path, lines, cause):
    message = weft("explain", *STENCIL, *with_schedule(tmp_path, *lines), status=2).stderr
    assert cause in message
    assert f"line {len(lines) + 1}" in message


def test_dump_prints_each_pass():
    passes = re.findall(r"\w+", weft("explain", *STENCIL, "--dump", "x", status=2).stderr.partition("passes are")[2])
    dumps = {name: weft("explain", *STENCIL, "--dump", name).stdout for name in passes if name != "and"}
    assert "stage r " in dumps["translate"]
    assert "stage C " in dumps["unfold"]
    assert "__global__" in dumps["lower"]
    assert "launch coarsen_launch1" in dumps["tiles"]
