"""Rows that are read once: in a cluster's registers, with sums down their columns, and with a scan's states shared."""

import numpy as np
import pytest
from conftest import defines, normal, outputs_of, stand_in, weft

DEVICES = pytest.mark.parametrize("device", ["cpu", "opencl", "stand_in", "cuda"])
SOFTMAX = """kernel k(X: f32[M,N]) -> (best: i64[M], Y: f32[M,N]) {
  let top[i] = max[j](X[i,j])
  best[i] = argmax[j](X[i,j])
  Y[i,j] = exp(X[i,j] - top[i]) / sum[l](exp(X[i,l] - top[i]))
}"""
COLUMNS = """kernel k(X: f32[B,M,N]) -> (Y: f32[B,M,N]) {
  let top[b,j] = max[i](X[b,i,j])
  let total[b,j] = sum[i](exp(X[b,i,j] - top[b,j]))
  Y[b,i,j] = exp(X[b,i,j] - top[b,j]) / total[b,j]
}"""
NORM_GRADIENT = """kernel k(X: f32[B,S,N], dY: f32[B,S,N]) -> (dX: f32[B,S,N], dgain: f32[N], dbias: f32[N]) {
  let r[b,s] = rsqrt(sum[j](X[b,s,j] * X[b,s,j]) / N)
  dX[b,s,j] = r[b,s] * dY[b,s,j]
  dgain[j] = sum[b, s](dY[b,s,j] * X[b,s,j] * r[b,s])
  dbias[j] = sum[b, s](dY[b,s,j])
}"""
BIAS_FIRST = """kernel k(X: i32[M,N]) -> (total: i64[N], Y: i32[M,N]) {
  total[j] = sum[i](X[i,j])
  Y[i,j] = X[i,j] * 3
}"""
STATES = """kernel k(u: f32[L,D], A: f32[D,N], C: f32[L,N]) -> (y: f32[L,D], z: i64[L,D]) {
  let h[t in 0..L, d, n] = fold[s in 0..t+1](x = f32(0), tanh(A[d,n]) * x + u[s,d] * C[s,n])
  y[t,d] = sum[n](h[t,d,n] * C[t,n]) + u[t,d]
  z[t,d] = argmax[n](h[t,d,n])
}"""


def check(tmp_path, device, source, schedule, **inputs):
    (tmp_path / "s").write_text(f"weft-schedule 2\n{schedule}\n")
    target, env = ("cuda", stand_in(tmp_path, cuda="sm_90")) if device == "stand_in" else (device, None)
    found = outputs_of(target, tmp_path, source, "--schedule", tmp_path / "s", env=env, **inputs)
    for name, exact in outputs_of("ref", tmp_path, source, **inputs).items():
        scale = np.abs(exact).max() if exact.dtype.kind == "f" else 0
        np.testing.assert_allclose(found[name], exact, rtol=0, atol=1e-5 * scale, err_msg=name)


def floats(*shape):
    return normal(*shape, dtype=np.float32)


@pytest.mark.parametrize("device", ["stand_in", "cuda"])
@pytest.mark.parametrize(
    "fields", ["team=64 run=4 unroll=2 cluster=4", "tile=2,1 threads=2,1 team=8 cluster=8 persistent=1"]
)
def test_a_team_spans_a_cluster(tmp_path, device, fields):
    check(tmp_path, device, SOFTMAX, f"stage fast=0 {fields}", X=floats(37 if "tile" in fields else 3, 2000))


@pytest.mark.parametrize("device", ["opencl", "stand_in", "cuda"])
@pytest.mark.parametrize("fields", ["", "\nstage top tile=1,8 threads=1,8 team=4 split_k=3"])
def test_a_softmax_down_the_columns_is_online(tmp_path, device, fields):
    x = 20 * floats(2, 300, 24)
    x[0, :170] = x[1, 290:] = -np.inf
    check(tmp_path, device, COLUMNS, f"online top{fields}", X=x)


def test_a_long_row_is_read_once(tmp_path):
    (tmp_path / "k.weft").write_text(SOFTMAX)
    plan = weft("explain", tmp_path / "k.weft", "--arch", "sm_90a", *defines(M=4096, N=50000)).stdout
    assert "blocks make one team" in plan


@DEVICES
@pytest.mark.parametrize("fields", ["", "\nstage dX run=2"])
def test_sums_down_the_columns_begin_with_the_rows(tmp_path, device, fields):
    check(tmp_path, device, NORM_GRADIENT, f"accumulate dgain{fields}", X=floats(3, 101, 40), dY=floats(3, 101, 40) + 1)


@DEVICES
def test_the_sum_may_come_before_the_rows(tmp_path, device):
    x = np.random.default_rng(1).integers(-(2**29), 2**29, (301, 44), np.int32)
    check(tmp_path, device, BIAS_FIRST, "accumulate total", X=x)


def test_a_gain_s_gradient_takes_no_second_pass(tmp_path):
    (tmp_path / "k.weft").write_text(NORM_GRADIENT)
    plan = weft("explain", tmp_path / "k.weft", "--arch", "sm_90a", *defines(B=8, S=2000, N=2048)).stdout
    assert "\naccumulate dgain\n" in plan


@DEVICES
@pytest.mark.parametrize("states", [5, 72])
def test_threads_share_the_states_of_a_fold(tmp_path, device, states):
    check(tmp_path, device, STATES, "consume h", u=floats(19, 9), A=floats(9, states), C=floats(19, states))
