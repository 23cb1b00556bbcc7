"""Work whose shape comes from data: skewed rows, experts chosen by row, and states that are never stored."""

from itertools import pairwise

import numpy as np
import pytest
from conftest import defines, normal, outputs_of, run_on, weft

TARGETS = ["cpu", "opencl", "cuda"]
TRANSFORMER = "kernels/transformer.weft"
SEGMENTS = """kernel k(start: i64[M], X: i32[N]) -> (total: i64[M-1], best: i64[M-1]) {
  total[i] = sum[p in start[i]..start[i+1]](X[p])
  best[i] = argmax[p in start[i]..start[i+1]](X[p])
}"""


def test_long_rows_are_cut_into_pieces():
    sizes = defines(T="f64", M1=2**21 + 1, N=2**21, NZ=2**25)
    assert "\npieces y\n" in weft("explain", "kernels/linalg.weft", "spmv", "--arch", "sm_90a", *sizes).stdout


@pytest.mark.parametrize("target", ["opencl", "cuda"])
@pytest.mark.parametrize("overlap", [False, True])
def test_pieces_give_the_sums_of_any_ranges(tmp_path, target, overlap):
    """Ranges that overlap make more pieces than there is room for."""
    rng = np.random.default_rng(1)
    x = rng.integers(-1000, 1000, 9000, np.int32)
    cuts = np.array([k % 2 * 9000 for k in range(40)] if overlap else [0, 0, 1, 64, 129, 385, 642, 642, 8000, 9000])
    (tmp_path / "s").write_text("weft-schedule 2\npieces total\n")
    got = outputs_of(target, tmp_path, SEGMENTS, "--schedule", tmp_path / "s", start=cuts, X=x)
    for k, (a, b) in enumerate(pairwise(cuts)):
        assert got["total"][k] == x[a:b].sum()
        assert a >= b or got["best"][k] == a + x[a:b].argmax()


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("end", [9001, 2**62])
def test_a_range_past_the_array_is_an_error(tmp_path, target, end):
    given = {"start": np.array([0, 5, end]), "X": np.ones(9000, np.int32)}
    assert "outside 'X'" in outputs_of(target, tmp_path, SEGMENTS, status=1, **given)


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("order", [np.sort, np.asarray])
def test_any_table_of_experts_is_right(tmp_path, target, order):
    x, w = normal(600, 64), normal(5, 128, 64)
    expert = order(np.random.default_rng(2).choice([0, 1, 3, 4], 600).astype(np.int32))
    got = run_on(target, tmp_path, TRANSFORMER, "grouped_gemm", "Y", X=x, W=w, expert=expert)
    np.testing.assert_allclose(got, np.einsum("ik,ijk->ij", x, w[expert], dtype="f8"), rtol=2e-3, atol=2e-3)


def test_a_scan_that_is_summed_stores_no_states():
    sizes = defines(T="bf16", B=8, L=2048, D=2048, N=16)
    plan = weft("explain", TRANSFORMER, "selective_scan", "--arch", "sm_90a", *sizes).stdout
    assert "workspace  0 bytes" in plan


@pytest.mark.parametrize("target", TARGETS)
def test_a_reduction_within_a_fold(tmp_path, target):
    source = """kernel k(X: f32[B,V]) -> (y: f32[B]) {
      y[b] = fold[n in 0..20](last = f32(inf), max[v](X[b,v] < last ? X[b,v] : -inf))
    }"""
    x = normal(3, 20000, dtype=np.float32)
    np.testing.assert_array_equal(outputs_of(target, tmp_path, source, X=x)["y"], np.sort(x)[:, -20])
