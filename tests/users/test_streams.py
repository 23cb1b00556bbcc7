"""Stream K, which shares the steps of the last tiles among all blocks, and stencils that march."""

import numpy as np
import pytest
from conftest import defines, normal, run_on, weft

LINALG = "kernels/linalg.weft"
WGMMA = "unit=wgmma tile=128,128 warps_m=2 stages=4"
REGISTERS = "tile=64,64 threads=16,16 vector=4,4 tile_k=8"
UNITS = {
    "clusters": ("f16", f"{WGMMA} roles=producer cluster=2 epilogue=tma"),
    "no producer": ("f16", WGMMA),
    "mma": ("f16", "unit=mma tile=128,64 warps_m=2 warps_n=2 tile_k=32 stages=3 copy=cp.async peel=on"),
    "registers": ("f32", f"{REGISTERS} stages=2"),
    "more blocks than fit": ("f32", f"{REGISTERS} persistent=20"),
}


def schedule(tmp_path, fields):
    (tmp_path / "s").write_text(f"weft-schedule 2\nstage {fields}\n")
    return ["--schedule", tmp_path / "s"]


@pytest.mark.parametrize(("rows", "streams"), [(1400, True), (4096, False)])
def test_stream_k_is_the_default_for_a_ragged_last_wave(rows, streams):
    sizes = defines(T="bf16", M=rows, N=2200 if streams else 4096, K=9000 if streams else 4096)
    assert ("stream-K" in weft("explain", LINALG, "gemm", "--arch", "sm_90a", *sizes).stdout) == streams


@pytest.mark.parametrize("unit", UNITS)
@pytest.mark.parametrize(("waves", "m", "k"), [(1, 2100, 1000), (2, 4500, 200), (1, 72, 5000), (2, 300, 0)])
def test_stream_k_adds_each_step_once_on_cuda(tmp_path, unit, waves, m, k):
    dtype = {"f16": np.float16, "f32": np.float32}[UNITS[unit][0]]
    a, b = (normal(*shape).round().clip(-1, 1).astype(dtype) for shape in ((m, k), (k, 1096)))
    options = [*schedule(tmp_path, f"{UNITS[unit][1]} stream_k={waves}"), *(["--dynamic", "K"] if waves == 2 else [])]
    out = run_on("cuda", tmp_path, LINALG, "gemm", "C", *options, A=a, B=b)
    np.testing.assert_array_equal(out, a.astype(np.float32) @ b.astype(np.float32))


def test_stream_k_keeps_the_first_of_equal_terms_on_cuda(tmp_path):
    kernel = "kernel k(A: f32[M,K], B: f32[K,N]) -> (at: i64[M,N]) { at[i,j] = argmin[k](A[i,k] + B[k,j]) }"
    (tmp_path / "k.weft").write_text(kernel)
    a, b = normal(70, 3000, dtype=np.float32).round(), normal(3000, 90, dtype=np.float32).round()
    options = schedule(tmp_path, f"{REGISTERS} stream_k=1")
    out = run_on("cuda", tmp_path, tmp_path / "k.weft", "k", "at", *options, A=a, B=b)
    np.testing.assert_array_equal(out, (a[:, :, None] + b).argmin(1))


def test_stream_k_is_refused_where_blocks_may_not_wait(tmp_path):
    options = [*schedule(tmp_path, f"{REGISTERS} stream_k=1"), *defines(T="f32", M=99, N=99, K=999)]
    assert "stream-K" in weft("explain", LINALG, "gemm", "--arch", "sm_80", *options).stdout
    assert "stream_k does not apply" in weft("emit", LINALG, "gemm", "--to", "hip", *options, status=2).stderr


@pytest.mark.parametrize(("kernel", "axis"), [("box_blur", "y"), ("depthwise", "y")])
def test_a_wide_stencil_marches_by_default(kernel, axis):
    sizes = defines(T="f32", H=900, W=1000, **({"B": 2, "C": 64} if kernel == "depthwise" else {}))
    plan = weft("explain", "bench/others.weft", kernel, "--arch", "sm_90a", *sizes).stdout
    assert f"tiles along {axis}, and keeps the rows that they share" in plan


@pytest.mark.parametrize("target", ["opencl", "cuda"])
@pytest.mark.parametrize(("edge", "mode"), [("zero", "constant"), ("clamp", "edge"), ("mirror", "reflect")])
@pytest.mark.parametrize("fields", ["tile=1,16 vector=1,4 window=50", "tile=3,16 vector=1,2 window=2 peel=on"])
def test_a_march_reads_the_right_rows(tmp_path, target, edge, mode, fields):
    value = "sum[r, s](X[y+r-3,x+s-1] * F[r,s])"
    (tmp_path / "k.weft").write_text(
        f"kernel k(X: i32[H,W] {edge}, F: i32[5,4]) -> (Y: i32[H,W]) {{ Y[y,x] = {value} }}"
    )
    x, f = ((99 * normal(*shape)).astype(np.int32) for shape in ((37, 60), (5, 4)))
    out = run_on(
        target, tmp_path, tmp_path / "k.weft", "k", "Y", *schedule(tmp_path, f"{fields} threads=1,4"), X=x, F=f
    )
    windows = np.lib.stride_tricks.sliding_window_view(np.pad(x, ((3, 1), (1, 2)), mode), f.shape)
    np.testing.assert_array_equal(out, (windows * f).sum((2, 3)))


def test_a_march_packs_nothing(tmp_path):
    options = [*schedule(tmp_path, "window=4 pack=m"), *defines(T="f32", B=2, H=9, W=9, C=4, K=8, R=3, S=3)]
    done = weft("explain", "kernels/learning.weft", "conv_same", "--arch", "sm_90a", *options, status=2)
    assert "pack does not apply" in done.stderr


def test_a_march_needs_one_thread_along_its_axis(tmp_path):
    options = [*schedule(tmp_path, "tile=4,32 threads=2,32 window=4"), *defines(T="f32", H=99, W=99)]
    done = weft("explain", "kernels/grids.weft", "jacobi", "--arch", "sm_90a", *options, status=2)
    assert "slides along i, so the block must have one thread there" in done.stderr
