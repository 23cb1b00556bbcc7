"""Mechanisms for speed that could change a result: when they are chosen, and what they give for odd values."""

import numpy as np
import pytest
from conftest import defines, need, normal, run_on, weft

KINDS = "tests/property/kinds.weft"
LEARNING = "kernels/learning.weft"
ATTENTION = defines(T="bf16", B=8, S=1000, D=80)


@pytest.mark.parametrize(
    ("file", "kernel", "sizes"),
    [
        (LEARNING, "attention", ATTENTION),
        (LEARNING, "attention", [*ATTENTION, "--dynamic", "S"]),
        (LEARNING, "causal_attention", ATTENTION),
        (KINDS, "window_attention", defines(T="f16", H=4, S=1000, D=64, E=200)),
        (KINDS, "two_layers", defines(T="f16", M=8192, K=96, J=520, N=72)),
    ],
)
def test_a_chain_stores_no_weights(file, kernel, sizes):
    plan = weft("explain", file, kernel, "--arch", "sm_90a", *sizes).stdout
    assert "launch 1 of 1," in plan
    assert "workspace  0 bytes" in plan
    assert "cp.async" not in plan


def test_weights_that_are_wanted_elsewhere_are_stored(tmp_path):
    (tmp_path / "k.weft").write_text("""kernel k(X: f16[M,K], U: f16[J,K], V: f16[J,N]) -> (Y: f16[M,N], s: f32[J]) {
      let hidden[i,j] = sum[k](X[i,k] * U[j,k])
      Y[i,n] = sum[j](f16(hidden[i,j]) * V[j,n])
      s[j] = max[i](hidden[i,j])
    }""")
    plan = weft("explain", tmp_path / "k.weft", "--arch", "sm_90a", *defines(M=8192, K=64, J=512, N=64)).stdout
    assert "wgmma" in plan
    assert "chain" not in plan


def test_a_value_outside_the_range_spoils_no_row_on_cuda(tmp_path):
    q, k, v = normal(3, 2, 300, 64)
    clean = run_on("cuda", tmp_path, LEARNING, "causal_attention", "O", "--check", Q=q, K=k, V=v)
    v[0, 200], k[1, 170] = np.nan, np.nan
    spoilt = run_on("cuda", tmp_path, LEARNING, "causal_attention", "O", Q=q, K=k, V=v)
    for batch, first in enumerate((200, 170)):
        np.testing.assert_allclose(spoilt[batch, :first], clean[batch, :first], atol=3e-3)
        assert np.isnan(spoilt[batch, first:]).all()


def test_empty_void_and_huge_rows_on_cuda(tmp_path):
    bias = np.zeros(400, np.float32)
    bias[50:200], bias[250:] = -np.inf, -1e30
    given = {"Q": normal(400, 2, 64), "K": normal(2, 64, 400), "V": normal(2, 64, 400), "bias": bias}
    out = run_on("cuda", tmp_path, KINDS, "window_attention", "O", "--check", **given)
    assert (out[:, 0] == 0).all()
    assert np.isnan(out[:, 120:201]).all()
    assert np.isfinite(out[:, :120]).all()
    np.testing.assert_allclose(out[:, 399], given["V"][:, :, 329:399].astype(float).mean(2), atol=1e-3)


def test_halves_keep_the_accuracy_and_the_range_of_f32_on_cuda(tmp_path):
    a, b = normal(900, 1001, dtype=np.float32), normal(1001, 860, dtype=np.float32)
    sizes = defines(T="f32", M=900, K=1001, N=860)
    assert "halves" in weft("explain", "kernels/linalg.weft", "gemm", "--arch=sm_90a", "--math=split", *sizes).stdout
    b[5], b[7] = np.sign(b[5]), b[7] / 8
    a[0, 5], a[1, 6], a[2, 7], b[5, 9] = np.inf, np.nan, np.finfo(np.float32).max, -np.inf
    out = run_on("cuda", tmp_path, "kernels/linalg.weft", "gemm", "C", "--math", "split", A=a, B=b)
    with np.errstate(invalid="ignore"):
        exact = a.astype(float) @ b.astype(float)
    np.testing.assert_allclose(out, exact, rtol=1e-6, atol=1e-4)
    assert np.linalg.norm(out[3:, 10:] - exact[3:, 10:]) < 4e-7 * np.linalg.norm(exact[3:, 10:])


@pytest.mark.parametrize("dtype", [np.int32, np.int64, np.float32])
def test_a_scan_in_one_pass_on_cuda(tmp_path, dtype):
    (tmp_path / "small.schedule").write_text("weft-schedule 2\nstage fast=0 team=64 run=2 look_back=on\n")
    x = (normal(1_500_001, dtype=float) * (2**40 if dtype == np.int64 else 99)).astype(dtype)
    options = ["kernels/grids.weft", "cumsum", "Y", "--schedule", tmp_path / "small.schedule"]
    out = run_on("cuda", tmp_path, *options, X=x)
    assert np.array_equal(out, run_on("cuda", tmp_path, *options, X=x))
    np.testing.assert_allclose(out, x.cumsum(dtype=np.longdouble), rtol=0, atol=0.5)


@pytest.mark.parametrize("odd", [[], [np.inf], [np.nan], [np.inf, -np.inf]], ids=str)
@pytest.mark.parametrize(("reducer", "sign"), [("min", 1), ("max", -1)])
def test_a_tropical_product_keeps_nan_on_the_cpu(tmp_path, reducer, sign, odd):
    kernel = f"kernel k(A: f32[M,K], B: f32[K,N]) -> (C: f32[M,N]) {{ C[i,j] = {reducer}[k](A[i,k] + B[k,j]) }}"
    (tmp_path / "k.weft").write_text(kernel)
    a, b = normal(50, 600, dtype=np.float32), normal(600, 70, dtype=np.float32)
    for factor, value in zip((a.T, b), odd, strict=False):
        factor[9, 3] = sign * value
    with np.errstate(invalid="ignore"):
        exact = getattr(a[:, :, None] + b, reducer)(1)
    np.testing.assert_array_equal(run_on("cpu", tmp_path, tmp_path / "k.weft", "k", "C", A=a, B=b), exact)


CONVOLUTIONS = [("conv_same", 96), ("conv_same", 24), ("conv_same", 16), ("conv_stride2", 64), ("conv_stride2", 40)]


@pytest.mark.parametrize(("kernel", "channels"), CONVOLUTIONS)
def test_tma_fetches_a_convolution_where_it_lies(kernel, channels):
    sizes = defines(T="f16", B=16, H=57, W=45, C=channels, K=72, R=3, S=3)
    plan = weft("explain", LEARNING, kernel, "--arch", "sm_90a", *sizes).stdout
    assert "wgmma" in plan
    assert "packs" not in plan


@pytest.mark.parametrize(("kernel", "channels"), CONVOLUTIONS)
def test_such_a_convolution_is_right_on_cuda(kernel, channels):
    need("cuda")
    sizes = defines(T="f16", B=16, H=57, W=45, C=channels, K=72, R=3, S=3)
    assert "passed" in weft("run", LEARNING, kernel, "--target", "cuda", "--random", "--check", *sizes).stdout


@pytest.mark.parametrize(
    "fields",
    [
        "tile_k=64 stages=2",
        "tile_k=128 stages=2 warps_m=2 roles=ping_pong epilogue=tma persistent=1 balance=on",
        "tile_k=64 stages=3 warps_m=3 roles=ping_pong epilogue=rows balance=on",
    ],
)
@pytest.mark.parametrize(
    ("file", "kernel", "sizes"),
    [
        (LEARNING, "causal_attention", [*defines(T="bf16", B=70, S=610, D=80), "--dynamic", "S"]),
        (KINDS, "window_attention", defines(T="f16", H=40, S=840, D=40, E=72)),
        (KINDS, "two_layers", defines(T="f16", M=20008, K=136, J=200, N=72)),
    ],
)
def test_every_form_of_a_chain_is_right_on_cuda(tmp_path, file, kernel, sizes, fields):
    need("cuda")
    lines = weft("explain", file, kernel, "--arch", "sm_90a", *sizes).stdout.partition("Schedule:\n")[2].splitlines()
    (tmp_path / "s").write_text(
        f"weft-schedule 2\nstage {lines[-1].split()[1]} unit=wgmma fuse=back_to_back tile=64 {fields}"
    )
    done = weft("run", file, kernel, "--target", "cuda", "--random", "--check", "--schedule", tmp_path / "s", *sizes)
    assert "passed" in done.stdout


@pytest.mark.parametrize("target", ["sm_90a", "cuda"])
@pytest.mark.parametrize("channels", [128, 100])
def test_channels_that_come_first_are_turned(target, channels):
    options = [KINDS, "channels_first", *defines(T="f16", B=32, C=channels, H=56, W=56, K=256)]
    if target == "sm_90a":
        assert weft("explain", *options, "--arch", target).stdout.count("with its channels last") == 2
    else:
        need(target)
        assert "passed" in weft("run", *options, "--target", target, "--random", "--check").stdout


@pytest.mark.parametrize("target", ["sm_90a", "cuda"])
@pytest.mark.parametrize("layouts", ["U: T[N,K], V: T[N,K]", "U: T[K,N], V: T[K,N]"])
def test_twin_products_are_one(tmp_path, target, layouts):
    at = "j,k" if "[N,K]" in layouts else "k,j"
    value = f"max(sum[k](X[i,k] * U[{at}]), 0) * sum[k](V[{at}] * X[i,k])"
    (tmp_path / "k.weft").write_text(f"kernel k(X: T[M,K], {layouts}) -> (Y: T[M,N]) {{ Y[i,j] = {value} }}")
    options = [tmp_path / "k.weft", *defines(T="f16", M=2000, N=2904, K=520)]
    if target == "sm_90a":
        assert "launch 1 of 1," in weft("explain", *options, "--arch", target).stdout
    else:
        need(target)
        assert "passed" in weft("run", *options, "--target", target, "--random", "--check").stdout


TRIANGLES = [("triangle", defines(N=1100, K=904)), ("upper_triangles", defines(B=5, N=1500, K=1000))]


@pytest.mark.parametrize("target", ["sm_90a", "cuda"])
@pytest.mark.parametrize(("kernel", "sizes"), TRIANGLES)
def test_a_triangle_runs_on_the_matrix_units(target, kernel, sizes):
    options = [KINDS, kernel, *defines(T="f16"), *sizes]
    if target == "sm_90a":
        assert "wgmma" in weft("explain", *options, "--arch", target).stdout
    else:
        need(target)
        assert "passed" in weft("run", *options, "--dynamic", "N", "--target", target, "--random", "--check").stdout


def test_what_lies_outside_a_triangle_spoils_nothing_on_cuda(tmp_path):
    a, x = normal(1100, 1100), normal(1100, 904)
    exact = np.tril(a).astype(float) @ x.astype(float)
    a[np.triu_indices(1100, 1)], x[700, 5], x[333, 900] = np.nan, np.nan, np.inf
    exact[700:, 5], exact[333:, 900] = np.nan, np.copysign(np.inf, a[333:, 333])
    np.testing.assert_allclose(run_on("cuda", tmp_path, KINDS, "triangle", "Y", A=a, X=x), exact, rtol=2e-3, atol=2e-3)


@pytest.mark.parametrize(("threads", "depth"), [(2, 8), (2, 128), (3, 128)])
def test_long_tiles_are_handed_out_on_demand_on_the_cpu(tmp_path, threads, depth):
    kernel = "kernel k(A: f32[N,N], B: f32[N,N]) -> (C: f32[N,N]) { C[i,j] = sum[k in 0..i+1](A[i,k] * B[k,j]) }"
    (tmp_path / "k.weft").write_text(kernel)
    (tmp_path / "s").write_text(f"weft-schedule 2\nstage tile=96,128 threads=16,8 vector=1,8 tile_k={depth}\n")
    options = ["--schedule", tmp_path / "s", "--threads", str(threads)]
    source = weft("emit", tmp_path / "k.weft", "--to", "c", *options, *defines(N=450)).stdout
    assert ("schedule(dynamic)" in source) == (depth == 128)
    a, b = normal(2, 450, 450, dtype=np.float32).round()
    out = run_on("cpu", tmp_path, tmp_path / "k.weft", "k", "C", *options, A=a, B=b)
    np.testing.assert_array_equal(out, np.tril(a) @ b)


def test_a_part_without_steps_skips_its_barriers_on_opencl(tmp_path):
    (tmp_path / "s").write_text(
        "weft-schedule 2\nrecompute score\nslabs O 1\n"
        "stage O unit=scalar tile=2,6,3 threads=2,2,3 unroll=2 split_k=2 tile_k=1 stages=2\n"
    )
    q, k, v = normal(3, 5, 1, 17)
    out = run_on("opencl", tmp_path, LEARNING, "attention", "O", "--schedule", tmp_path / "s", Q=q, K=k, V=v)
    np.testing.assert_array_equal(out, v)
