"""Kernels that would take far too many steps, or too few blocks, if they were run as they are written."""

import numpy as np
import pytest
from conftest import defines, normal, outputs_of, schedule_of, stand_in, weft

STAGED = "tests/property/staged.weft"
FUSED = "stage O unit=mma tile=64,64 tile_k=64 stages=2 warps_m=4 copy=cp.async fuse=back_to_back"
BINS = """kernel k(X: f32[N,D], label: i32[N]) -> (total: f32[K,D], top: f32[K,D], count: i64[K]) {
  total[k,d] = sum[n](X[n,d] * (label[n] == k))
  top[k,d] = max[n](label[n] == k ? X[n,d] : -inf)
  count[k] = sum[n](label[n] == k)
}"""
RANGES = """kernel k(Q: f32[S,D], K: f32[S,D], first: i32[S], end: i32[S]) -> (O: f32[S,D]) {
  let w[i,j] = exp(sum[d](Q[i,d] * K[j,d]) / D)
  O[i,d] = sum[j in first[i]..end[i]](w[i,j] * K[j,d]) / (1 + sum[j in first[i]..end[i]](w[i,j]))
}"""
SINKS = """kernel k(Q: f16[S,D], K: f16[S,D], V: f16[S,D], sink: f32[S], open: bool[S]) -> (O: f16[S,D]) {
  let s[i,j] = open[i] ? sum[d](Q[i,d] * K[j,d]) / 8 : -inf
  let m[i] = max(max[j](s[i,j]), sink[i])
  let z[i] = exp(sink[i] - m[i]) + sum[j](exp(s[i,j] - m[i]))
  O[i,d] = sum[j](f16(exp(s[i,j] - m[i]) / z[i]) * V[j,d])
}"""


def plan_of(tmp_path, source, *options, **sizes):
    (tmp_path / "k.weft").write_text(source)
    return weft("explain", tmp_path / "k.weft", *options, *defines(**sizes), "--no-roofline").stdout


def deciding(tmp_path, *lines):
    (tmp_path / "k.schedule").write_text("\n".join(["weft-schedule 2", *lines]))
    return ["--schedule", tmp_path / "k.schedule"]


@pytest.mark.parametrize(("target", "bins"), [("cpu", 7), ("cpu", 256), ("cpu", 70000), ("cuda", 255)])
def test_each_bin_takes_its_own_steps(tmp_path, target, bins):
    x = normal(5000, 3, dtype=np.float32)
    label = np.random.default_rng(bins).integers(-2, bins + 2, 5000).astype(np.int32)
    label[::3] = bins - 1
    options = [*defines(K=bins), *deciding(tmp_path, "bins total", "bins top", "bins count", "pieces total")]
    env = stand_in(tmp_path, cuda="sm_90") if target == "cuda" else None
    got = outputs_of(target, tmp_path, BINS, *options, env=env, X=x, label=label)
    inside = (label >= 0) & (label < bins)
    total, top = np.zeros((bins, 3)), np.full((bins, 3), -np.inf)
    np.add.at(total, label[inside], x[inside])
    np.maximum.at(top, label[inside], x[inside])
    np.testing.assert_allclose(got["total"], total, atol=1e-3)
    np.testing.assert_array_equal(got["top"], top)
    np.testing.assert_array_equal(got["count"], np.bincount(label[inside], minlength=bins))


@pytest.mark.parametrize("arch", ["sm_90a", "avx2"])
def test_many_bins_are_sorted_once(tmp_path, arch):
    plan = plan_of(tmp_path, BINS, "--dump", "share", "--arch", arch, N=1000000, D=64, K=200)
    assert "in 0..1000000](" not in plan
    assert plan.count("stage sorted") == 1


def test_products_that_one_table_chooses_share_its_runs():
    schedule = schedule_of(STAGED, "gated_experts", *defines(T="bf16", M=8192, E=8, N=1024, K=1024), "--arch", "sm_90a")
    assert schedule.count("unit=wgmma") == 2
    assert schedule.count("stage runs") == schedule.count("stage segments") == 1


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_several_experts_for_each_token_are_sorted(tmp_path, target):
    x, w, p = normal(150, 64), normal(5, 24, 64), normal(150, 3, dtype=np.float32)
    expert = np.random.default_rng(0).integers(0, 4, (150, 3)).astype(np.int32)
    options = [STAGED, "routed", *deciding(tmp_path, "runs h")]
    env = stand_in(tmp_path, cuda="sm_90") if target == "cuda" else None
    got = outputs_of(target, tmp_path, *options, wanted="Y", env=env, X=x, W=w, expert=expert, p=p)["Y"]
    h = np.einsum("ik,icjk->icj", x.astype(float), w[expert])
    np.testing.assert_allclose(got, np.einsum("ic,icj->ij", p, h) - h[:, 1], rtol=2e-3, atol=1e-3)


@pytest.mark.parametrize(
    ("kernel", "sizes", "lines"),
    [
        ("routed", {"M": 8192, "E": 8, "N": 1024, "K": 1024}, ["stage sorted", "unit=wgmma"]),
        ("masked_product", {"M": 2048, "N": 2048, "K": 2048}, ["stage C unit=wgmma"]),
        ("gathered_steps", {"M": 2048, "N": 2048, "K": 2048, "L": 9000}, ["stage Y unit=wgmma"]),
        ("dense_blocks", {"M": 8192, "N": 2048, "K": 512, "L": 9000}, ["groups Y", "mma "]),
        ("sparse_blocks", {"S": 32768, "D": 64, "N": 512}, ["fuse=back_to_back"]),
        ("transposed", {"H": 256, "W": 256, "C": 256, "K": 128}, ["phases Y", "stage Y.6 unit=wgmma"]),
        ("interleaved", {"H": 65536, "C": 256, "K": 128}, ["phases t", "stage t.2 unit=wgmma"]),
        ("blocks", {"S": 32768, "D": 64}, ["range O", "fuse=back_to_back"]),
    ],
)
def test_it_reaches_the_tensor_cores(kernel, sizes, lines):
    schedule = schedule_of(STAGED, kernel, *defines(T="bf16", **sizes), "--arch", "sm_90a")
    assert all(line in schedule for line in lines), schedule


def test_equal_stages_stay_apart_if_their_input_changes(tmp_path):
    source = """kernel k(U: f32[N]) -> (V: f32[N], Y: f32[N]) {
      V[i] = U[i]
      let a[i in 0..N] = sum[j in 0..i+1](V[j])
      V[i] = a[N-1-i]
      let b[i in 0..N] = sum[j in 0..i+1](V[j])
      Y[i] = b[N-1-i] + a[i/2]
    }"""
    u = np.arange(50, dtype=np.float32)
    a = u.cumsum()
    np.testing.assert_array_equal(
        outputs_of("cpu", tmp_path, source, U=u)["Y"], a[::-1].cumsum()[::-1] + a.repeat(2)[:50]
    )


@pytest.mark.parametrize("lines", [[], ["slabs O 512"]], ids=str)
def test_the_cpu_scores_only_the_keys_in_range(tmp_path, lines):
    q, k = normal(700, 8, dtype=np.float32), normal(700, 8, dtype=np.float32)[::-1].copy()
    first = np.minimum(np.arange(700) // 150 * 170, 650).astype(np.int32)
    end = np.clip(first + np.random.default_rng(1).integers(-5, 60, 700), 0, 700).astype(np.int32)
    got = outputs_of("cpu", tmp_path, RANGES, *deciding(tmp_path, *lines), Q=q, K=k, first=first, end=end)["O"]
    w = np.exp(q @ k.T / 8) * ((np.arange(700) >= first[:, None]) & (np.arange(700) < end[:, None]))
    np.testing.assert_allclose(got, w @ k / (1 + w.sum(1, keepdims=True)), atol=1e-4)
    assert "need only j in" in plan_of(tmp_path, RANGES, *deciding(tmp_path, *lines), "--arch", "avx2", S=700, D=8)


def test_attention_with_sinks_is_one_launch(tmp_path):
    q, k, v = (normal(3, 128, 64)[n] for n in range(3))
    sink, is_open = 4 * normal(128, dtype=np.float32), np.arange(128) % 5 > 0
    fused = deciding(tmp_path, FUSED)
    env = stand_in(tmp_path, cuda="sm_80")
    got = outputs_of("cuda", tmp_path, SINKS, *fused, env=env, Q=q, K=k, V=v, sink=sink, open=is_open)["O"]
    w = np.exp(q.astype(float) @ k.T / 8) * is_open[:, None]
    np.testing.assert_allclose(got, w @ v / (w.sum(1) + np.exp(sink))[:, None], atol=4e-3)
    assert "launches   1\n" in plan_of(tmp_path, SINKS, "--arch", "sm_90a", S=32768, D=64)


def test_weights_against_a_log_sum_exp_are_fused(tmp_path):
    q, k, v = (normal(3, 100, 64)[n] for n in range(3))
    options = [STAGED, "blocks", *deciding(tmp_path, "range m", "range l", "range O", FUSED)]
    got = outputs_of("cuda", tmp_path, *options, wanted="O", env=stand_in(tmp_path, cuda="sm_80"), Q=q, K=k, V=v)["O"]
    w = np.exp(q.astype(float) @ k.T / 64) * (np.arange(100) // 24 == np.arange(100)[:, None] // 24)
    np.testing.assert_allclose(got, w @ v / w.sum(1, keepdims=True), atol=4e-3)


def test_fused_attention_checks_its_table_of_blocks(tmp_path):
    q, k, v = normal(100, 64), normal(3, 64, 64), normal(3, 64, 64)[::-1].copy()
    table = np.array([[2, 0], [1, 2]], np.int32)
    options = [STAGED, "sparse_blocks", *deciding(tmp_path, FUSED)]
    given = {"wanted": "O", "env": stand_in(tmp_path, cuda="sm_80"), "Q": q, "K": k, "V": v}
    keys, values = (x[table[np.arange(100) // 64]].reshape(100, 128, 64).astype(float) for x in (k, v))
    s = np.einsum("id,ijd->ij", q, keys) / 64
    expected = np.einsum("ij,ijd->id", np.exp(s - s.max(1, keepdims=True)), values)
    np.testing.assert_allclose(outputs_of("cuda", tmp_path, *options, **given, table=table)["O"], expected, atol=0.04)
    table[1, 1] = 3
    assert "outside" in outputs_of("cuda", tmp_path, *options, **given, table=table, status=1)


def test_a_mean_over_long_rows_reaches_every_multiprocessor():
    assert "hoist y" in schedule_of(STAGED, "mean_of_rows", *defines(T="f32", M=4096, N=8192), "--arch", "sm_90a")


def test_rows_and_columns_are_reduced_apart(tmp_path):
    source = "kernel k(A: f32[N,N]) -> (r: f32[N], c: f32[N]) {\n r[i] = max[j](A[i,j])\n c[j] = max[i](A[i,j])\n}"
    assert "apart c" in plan_of(tmp_path, source, "--arch", "sm_90a", N=8192)


def test_named_scores_without_a_softmax_take_linear_time():
    options = [*defines(T="f32", S=65536, D=64), "--arch", "avx2", "--dump", "tidy"]
    assert "i in 0..65536, j in" not in weft("explain", STAGED, "linear_attention", *options).stdout
    assert "regroup O" in schedule_of(STAGED, "linear_attention", *options[:-2])
