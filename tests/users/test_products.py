"""Forms of a product: crews, short chunks, packed and mixed factors, and a reduction over its results."""

import numpy as np
import pytest
from conftest import defines, need, normal, run_on, scheduled, weft

GEMM = "kernel k(A: T[M,K], B: T[K,N]) -> (Y: T[M,N]) { Y[i,j] = sum[k](A[i,k] * B[k,j]) }"
BEST = "kernel k(A: T[M,K], B: T[N,K]) -> (Y: i64[M]) { Y[i] = argmax[j](sum[k](A[i,k] * B[j,k])) }"
EXPERTS = """kernel k(X: T[B,M,K], W: T[E,N,K], at: i64[B]) -> (Y: T[B,M,N]) {
  Y[b,i,j] = sum[k](X[b,i,k] * W[at[b],j,k])
}"""
WGMMA = "unit=wgmma roles=producer persistent=1 stages=3"


def signs(*shape, dtype=np.float16):
    """Their sums are exact in any order, and often equal."""
    return normal(*shape).round().clip(-1, 1).astype(dtype)


def plan_of(tmp_path, source, arch="sm_90a", **sizes):
    (tmp_path / "k.weft").write_text(source)
    return weft("explain", tmp_path / "k.weft", "--arch", arch, *defines(**sizes)).stdout


@pytest.mark.parametrize(("steps", "takes_turns"), [(512, True), (8192, False)])
def test_crews_are_the_default_for_a_short_product(tmp_path, steps, takes_turns):
    assert ("roles=ping_pong" in plan_of(tmp_path, GEMM, T="f16", M=8192, N=8192, K=steps)) == takes_turns


@pytest.mark.parametrize(("m", "k"), [(4000, 456), (100, 64), (3000, 0)])
@pytest.mark.parametrize(
    "fields",
    [
        "tile=128,128 roles=ping_pong epilogue=tma",
        "tile=128,128 roles=ping_pong warps_m=2 cluster=2 epilogue=rows",
        "tile=64,192 roles=ping_pong tile_k=32 cluster=2",
        "tile=256,64 warps_m=2 tile_k=16 cluster=2 epilogue=tma",
    ],
)
def test_crews_and_short_chunks_add_each_step_once_on_cuda(tmp_path, fields, m, k):
    a, b = signs(m, k), signs(k, 1608)
    out = run_on("cuda", tmp_path, *scheduled(tmp_path, GEMM, f"{WGMMA} {fields}"), "--dynamic", "K", A=a, B=b)
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32))


@pytest.mark.parametrize(("channels", "depth"), [(16, 16), (32, 32), (48, 64), (96, 32), (128, 64)])
def test_few_channels_get_short_chunks(channels, depth):
    sizes = defines(T="f16", B=64, H=56, W=56, C=channels, K=64, R=3, S=3)
    plan = weft("explain", "kernels/learning.weft", "conv_same", "--arch", "sm_90a", *sizes).stdout
    assert "unit=wgmma" in plan
    assert f"tile_k={depth} " in plan


@pytest.mark.parametrize(
    ("kernel", "sizes"), [("best_match", {}), ("misfit", {"T": "f16"}), ("farthest", {"T": "bf16", "B": 3})]
)
def test_a_reduction_over_a_product_runs_on_the_matrix_units(kernel, sizes):
    options = ["tests/property/kinds.weft", kernel, *defines(M=3000, N=2000, K=1024, **sizes)]
    assert "unfold=on" in weft("explain", *options, "--arch", "sm_90a").stdout.partition(" unit=wgmma")[2]


def test_the_norms_of_a_distance_are_not_taken_again_for_each_tile(tmp_path):
    distance = "sum[k](A[i,k] * A[i,k]) + sum[k](B[j,k] * B[j,k]) - 2 * sum[k](A[i,k] * B[j,k])"
    source = f"kernel k(A: T[M,K], B: T[N,K]) -> (Y: i64[M]) {{ Y[i] = argmin[j]({distance}) }}"
    stages = plan_of(tmp_path, source, T="f16", M=100000, N=1024, K=128).split(" unit=")[1:]
    assert ["unfold=on" in stage for stage in stages] == [False, False, True]


def test_an_index_of_both_factors_is_not_unfolded_on_the_matrix_units(tmp_path):
    source = "kernel k(A: f16[M,P,2,K], B: f16[N,P,2,K]) -> (Y: f32[M,N]) {\n"
    source += "Y[i,j] = max[p, q](sum[k](A[i,p,q,k] * B[j,p,q,k])) }"
    options = scheduled(tmp_path, source, "unit=mma tile=16,16,1,1 tile_k=16 unfold=on")
    done = weft("explain", *options[:2], *options[3:], "--arch", "sm_80", *defines(M=64, N=64, P=9, K=64), status=2)
    assert "only one factor may use the last axis" in done.stderr


def test_unfolding_takes_no_unbounded_workspace(tmp_path):
    assert "unfold" not in plan_of(tmp_path, BEST, T="f32", M=2**20, N=2**20, K=128)
    options = ["--arch", "sm_90a", "--dynamic", "M", *defines(T="f32", M=4096, N=4096, K=128)]
    assert "unfold" not in weft("explain", tmp_path / "k.weft", *options).stdout


@pytest.mark.parametrize(
    ("target", "fields"),
    [
        ("cpu", "tile=12,64 threads=2,4 vector=1,8 tile_k=16"),
        ("cpu", "tile=4,32 threads=2,2 vector=1,8"),
        ("opencl", "tile=16,32 threads=4,4 lanes=2,2 vector=2,2 tile_k=8"),
        ("cuda", "tile=64,128 threads=8,16 lanes=4,8 vector=4,4 tile_k=8 peel=on"),
        ("cuda", "unit=mma tile=64,128 warps_m=2 warps_n=2 tile_k=32"),
        ("cuda", f"{WGMMA} tile=128,192 roles=ping_pong"),
    ],
)
def test_an_unfolded_search_gives_the_first_of_equals_or_the_first_nan(tmp_path, target, fields):
    a, b = signs(301, 8), signs(411, 8)
    a[7, 3] = np.nan
    b[[30, 205], 5] = np.inf
    options = scheduled(tmp_path, BEST, f"{fields} unfold=on")
    with np.errstate(invalid="ignore"):
        for others in (b, b[206:]):
            exact = (a[:, None].astype(float) * others).sum(2).argmax(1)
            np.testing.assert_array_equal(run_on(target, tmp_path, *options, A=a, B=others), exact)


@pytest.mark.parametrize("target", ["sm_90a", "cuda"])
@pytest.mark.parametrize(("kernel", "types"), [("byte_weights", {"T": "bf16"}), ("mixed_bytes", {})])
def test_mixed_factors_run_on_the_matrix_units(target, kernel, types):
    options = ["tests/property/kinds.weft", kernel, *defines(M=2048, N=2048, K=2048, **types)]
    if target == "sm_90a":
        assert "unit=scalar" not in weft("explain", *options, "--arch", target).stdout
    else:
        need(target)
        assert "passed" in weft("run", *options, "--target", target, "--random", "--check").stdout


def test_weights_that_data_chooses_are_fetched_where_they_lie(tmp_path):
    plan = plan_of(tmp_path, EXPERTS, T="f16", B=32, M=256, N=2048, K=1024, E=8)
    assert "launch 1 of 1," in plan
    assert "wgmma" in plan


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_data_chooses_the_weights_and_a_wrong_choice_is_an_error(tmp_path, target):
    x, w, at = signs(6, 200, 264), signs(4, 520, 264), np.array([3, 0, 0, 2, 1, 3])
    options = scheduled(tmp_path, EXPERTS, f"{WGMMA} tile=128,128 warps_m=2 cluster=2" if target == "cuda" else "")
    out = run_on(target, tmp_path, *options, X=x, W=w, at=at)
    np.testing.assert_array_equal(out, x.astype(np.float32) @ w[at].transpose(0, 2, 1).astype(np.float32))
    np.save(tmp_path / "at.npy", at + 2**32 * (at == 2))
    given = [f"{name}={tmp_path / name}.npy" for name in ("X", "W", "at")]
    done = weft("run", *options[:2], *options[3:], "--target", target, *given, status=1)
    assert "a read falls outside 'W'" in done.stderr


@pytest.mark.parametrize(("rows", "packs"), [(2048, True), (32, False)])
def test_a_scattered_factor_is_packed_if_many_rows_use_it(rows, packs):
    sizes = defines(T="f32", M=rows, N=8192, E=48, F=48)
    plan = weft("explain", "tests/property/kinds.weft", "scattered_factor", "--arch", "sm_80", *sizes).stdout
    assert ("pack=n" in plan) == packs


def test_quotients_with_one_divisor_are_rounded_as_any_other_on_cuda(tmp_path):
    source = "kernel k(A: f32[M,N], B: f32[M]) -> (Y: f32[M,N]) { Y[i,j] = A[i,j] / B[i] }"
    options = scheduled(tmp_path, source, "tile=1,512 threads=1,32 vector=1,4")
    assert (
        "weft_divide_all<16>" in weft("emit", *options[:2], *options[3:], "--to", "cuda", *defines(M=9, N=512)).stdout
    )
    rng = np.random.default_rng(1)
    with np.errstate(all="ignore"):
        a = np.ldexp(normal(4096, 512, dtype=np.float32), rng.integers(-140, 127, (4096, 1), np.int32))
        b = np.ldexp(normal(4096, dtype=np.float32), rng.integers(-70, 70, 4096, np.int32))
        a[::5, :4], b[:5] = (0.0, -0.0, np.inf, np.nan), (0.0, -0.0, np.inf, np.nan, 1e-45)
        exact = a / b[:, None]
    out = run_on("cuda", tmp_path, *options, A=a, B=b)
    np.testing.assert_array_equal(out, exact)
    assert np.array_equal(np.signbit(out[exact == 0]), np.signbit(exact[exact == 0]))


def test_an_empty_batch_is_stored_by_rows(tmp_path):
    (tmp_path / "s").write_text(f"weft-schedule 2\nstage {WGMMA} tile=64,64 epilogue=rows\n")
    sizes = [*defines(T="bf16", B=0, H=1, W=257, C=1000, K=1, R=1, S=1), "--dynamic", "K"]
    options = ["--schedule", tmp_path / "s", "--to", "cuda", "--arch", "sm_90a"]
    assert "epilogue=rows" in weft("emit", "kernels/learning.weft", "conv_same", *options, *sizes).stdout
