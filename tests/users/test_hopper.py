"""Plans for wgmma and TMA, and chains on mma.sync, against the interpreter. The stand-in driver runs them too."""

import subprocess

import numpy as np
import pytest
from conftest import normal, outputs_of, scheduled, stand_in, tool, weft

DEVICES = pytest.mark.parametrize("device", ["stand_in", "cuda"])
CHAIN = "unit=wgmma fuse=back_to_back persistent=1"
RANGES = "range faults\nrange top\nrange checks"
OVERLAPPED = f"{CHAIN} tile=64 tile_k=64 stages=2 warps_m=2 roles=ping_pong overlap=on"
ON_MMA = "unit=mma fuse=back_to_back"


def attention(parameters, keys, steps, heads="h", rows="i,", score="j"):
    at = f"b,h,{rows}"
    return f"""kernel k({parameters}) -> (O: f16[B,H,{"S," if rows else ""}D]) {{
      let score[{at}{score}] = sum[d](Q[{at}d] * K[{keys.format(heads)},d]) * rsqrt(D)
      let top[{at[:-1]}] = max[j in {steps}](score[{at}j])
      let w[{at}j] = exp(score[{at}j] - top[{at[:-1]}])
      O[{at}d] = sum[j in {steps}](f16(w[{at}j]) * V[{keys.format(heads)},d]) / sum[j in {steps}](w[{at}j])
    }}"""


QKV = "Q: f16[B,H,S,D], K: f16[B,H,S,D], V: f16[B,H,S,D]"
PACKED = attention(f"{QKV}, first: i32[S]", "b,{},j", "first[i]..i+1")
DECODE = attention(
    "Q: f16[B,H,D], K: f16[B,G,S,D], V: f16[B,G,S,D], n: i32[B]", "b,{},j", "0..n[b]", "h/(H/G)", rows=""
)
PAGED = attention(
    "Q: f16[B,H,D], K: f16[N,P,G,D], V: f16[N,P,G,D], table: i32[B,L], n: i32[B]",
    "table[b,j/P],j%P,{}",
    "0..n[b]",
    "h/(H/G)",
    rows="",
    score="j in 0..L*P",
)
BACKWARD = """kernel k(Q: f16[S,D], K: f16[S,D], V: f16[S,D], O: f16[S,D], L: f32[S], dO: f16[S,D])
    -> (dQ: f16[S,D], dK: f16[S,D], dV: f16[S,D]) {
  let p[i,j] = exp(sum[d](Q[i,d] * K[j,d]) * rsqrt(D) - L[i] - 3)
  let delta[i] = sum[d](O[i,d] * dO[i,d])
  let ds[i,j] = p[i,j] * (sum[d](dO[i,d] * V[j,d]) - delta[i]) / 8
  dV[j,d] = sum[i in j..S](f16(p[i,j]) * dO[i,d])
  dQ[i,d] = sum[j in 0..i+1](f16(ds[i,j]) * K[j,d]) * rsqrt(D)
  dK[j,d] = sum[i in j..S](f16(ds[i,j]) * Q[i,d]) * rsqrt(D)
}"""


class Run:
    def __init__(self, tmp_path, device):
        self.folder, self.env = tmp_path, stand_in(tmp_path, cuda="sm_90") if device == "stand_in" else None

    def __call__(self, source, *lines, status=0, options=(), **inputs):
        (self.folder / "s").write_text("\n".join(["weft-schedule 2", *lines]))
        words = [*options, "--schedule", self.folder / "s"]
        return outputs_of("cuda", self.folder, source, *words, status=status, env=self.env, **inputs)

    def check(self, source, *lines, options=(), **inputs):
        found = self(source, *lines, options=options, **inputs)
        for name, exact in outputs_of("ref", self.folder, source, **inputs).items():
            scale = np.abs(exact[np.isfinite(exact)].astype(float)).max()
            np.testing.assert_allclose(found[name], exact, rtol=2e-3, atol=1e-3 * scale, err_msg=name)


@pytest.fixture
def run(tmp_path, device):
    return Run(tmp_path, device)


def qkv(*shape):
    return dict(zip("QKV", normal(3, *shape), strict=True))


@DEVICES
@pytest.mark.parametrize(
    "fields",
    [
        OVERLAPPED,
        f"{CHAIN} tile=64 tile_k=128 stages=2 warps_m=3 split_k=2",
        f"{ON_MMA} tile=128,16 warps_m=4 tile_k=32 stages=2 copy=cp.async persistent=1",
        f"{ON_MMA} tile=32,16 warps_m=2 tile_k=48 stages=2 split_k=2",
    ],
)
def test_a_range_from_data_may_fall(run, fields):
    first = np.repeat(np.int32([0, 150, 20, 290]), [150, 70, 60, 20])
    first[40], first[200] = 41, 3
    run.check(PACKED, RANGES, f"stage O {fields}", **qkv(1, 1, 300, 16), first=first)


@DEVICES
def test_an_absurd_range_is_a_bounds_error(run):
    first = np.zeros(100, np.int32)
    first[70] = -1000
    assert "outside" in run(PACKED, RANGES, f"stage O {OVERLAPPED}", status=1, **qkv(1, 1, 100, 16), first=first)


@DEVICES
@pytest.mark.parametrize(("groups", "parts"), [(2, 1), (6, 3)])
def test_the_heads_of_a_group_share_their_keys(run, groups, parts):
    k, v = normal(2, 3, groups, 200, 24)
    v[0, :, 77:], k[2, 0, :64] = np.nan, -np.inf
    q = np.abs(normal(3, 6, 24))
    fields = f"{CHAIN} tile=64,64 tile_k=64 stages=2 overlap=on split_k={parts}"
    run.check(DECODE, RANGES, f"stage O {fields}", Q=q, K=k, V=v, n=np.int32([77, 0, 200]))


def pages(page):
    k, v = normal(2, 24, page, 2, 64)
    table = np.random.default_rng(1).permutation(24).astype(np.int32).reshape(2, 12)
    table[0, 3:] = -1
    return {"Q": normal(2, 8, 64), "K": k, "V": v, "table": table, "n": np.int32([3 * page - 5, 12 * page])}


@DEVICES
@pytest.mark.parametrize(
    ("page", "unit"),
    [
        (8, f"{CHAIN} tile=64 overlap=on"),
        (64, f"{CHAIN} tile=64 overlap=on"),
        (6, f"{ON_MMA} tile=16,64 copy=cp.async"),
    ],
)
def test_keys_come_in_pages(run, page, unit):
    run.check(PAGED, RANGES, f"stage O {unit} tile_k=128 stages=2 split_k=2", **pages(page))


@DEVICES
def test_a_bad_page_is_a_bounds_error(run):
    given = pages(8)
    given["table"][1, 2] = 1 << 30
    assert "outside" in run(PAGED, RANGES, f"stage O {CHAIN} tile=64 tile_k=64 stages=2", status=1, **given)


@DEVICES
@pytest.mark.parametrize(
    ("width", "fields"),
    [
        (64, f"{OVERLAPPED} epilogue=tma balance=on"),
        (72, ""),
        (40, f"{ON_MMA} tile=64,48 warps_m=2 tile_k=32 balance=on"),
    ],
)
def test_gradients_share_their_tiles(run, width, fields):
    given = dict(zip(["Q", "K", "V", "O", "dO"], normal(5, 150, width), strict=True))
    lines = [f"stage {name} {fields or f'{CHAIN} tile=128 tile_k=64 stages=2'}" for name in ("dQ", "dK")]
    run.check(BACKWARD, *lines, **given, L=normal(150, dtype=np.float32))


def test_chains_that_share_a_stage_fuse_together_or_not_at_all(tmp_path):
    (tmp_path / "k.weft").write_text(BACKWARD)
    (tmp_path / "s").write_text(f"weft-schedule 2\nstage dQ {OVERLAPPED}\nstage dK unit=scalar")
    words = ["--arch=sm_90a", "-DS=256", "-DD=64", "--to=cuda", "--schedule", tmp_path / "s"]
    assert "must fuse it too" in weft("emit", tmp_path / "k.weft", *words, status=2).stderr


ADDENDS = """kernel k(X: f16[M,K], W: f16[N,K], U: f16[M,R], V: f16[N,R], s: f32[N]) -> (Y: f32[M,N]) {
  Y[i,j] = max(s[j] * sum[r](U[i,r] * V[j,r]) - 3 * sum[k](X[i,k] * W[j,k]) + s[j], -20)
}"""


@DEVICES
@pytest.mark.parametrize(
    ("depth", "rank", "fields"),
    [(136, 13, "warps_m=2 roles=producer cluster=2 epilogue=tma"), (0, 72, "roles=ping_pong persistent=1")],
)
def test_products_that_are_added_share_accumulators(run, depth, rank, fields):
    given = {"X": normal(300, depth), "W": normal(72, depth), "U": normal(300, rank), "V": normal(72, rank)}
    line = f"stage Y unit=wgmma fuse=sum tile=128,64 stages=3 {fields}"
    run.check(ADDENDS, line, options=["--dynamic=K"], **given, s=normal(72, dtype=np.float32))


@DEVICES
@pytest.mark.parametrize(
    ("element", "value", "fields"),
    [
        (
            "i8",
            "sum[g](sum[k in 0..128](A[i,128*g+k] * B[j,128*g+k]) * a[i,g] * b[j/32,g])",
            "tile=128,64 overlap=on persistent=1",
        ),
        ("f16", "sum[k](A[i,k] * a[i,k/128] * (B[j,k] * b[j/32,k/128]))", "tile=48,128 swap=on"),
    ],
)
def test_each_group_of_steps_has_its_scale(run, element, value, fields):
    source = f"kernel k(A: {element}[M,K], B: {element}[N,K], a: f32[M,K/128], b: f32[N/32,K/128]) -> (Y: f32[M,N])"
    a, b = (30 * normal(rows, 384) for rows in (140, 96))
    given = {"A": a.astype(np.int8), "B": b.astype(np.int8)} if element == "i8" else {"A": a, "B": b}
    scales = {"a": normal(140, 3, dtype=np.float32), "b": normal(3, 3, dtype=np.float32)}
    line = f"stage Y unit=wgmma fuse=scaled warps_m=2 stages=2 roles=producer {fields}"
    run.check(f"{source} {{ Y[i,j] = {value} }}", line, **given, **scales)


def product(element, result, b="j,k"):
    shape = b.upper().replace("J", "N")
    return f"""kernel k(A: {element}[M,K], B: {element}[{shape}], c: f32[N]) -> (Y: {result}[M,N]) {{
      Y[i,j] = sum[k](A[i,k] * B[{b}]) + c[j]
    }}"""


@DEVICES
@pytest.mark.parametrize(
    ("result", "b", "fields"),
    [
        ("f16", "k,j", "tile=112,64 roles=producer cluster=2 epilogue=tma"),
        ("f16", "j,k", "tile=160,128 warps_m=2 roles=producer epilogue=tma"),
        ("f32", "j,k", "tile=208,64 epilogue=tma split_k=2"),
        ("f32", "k,j", "tile=16,128 roles=producer stream_k=1"),
    ],
)
def test_the_rows_of_a_product_may_be_the_columns_of_wgmma(run, result, b, fields):
    given = {"A": normal(200, 200), "B": normal(136, 200) if b == "j,k" else normal(200, 136)}
    line = f"stage Y unit=wgmma swap=on stages=3 {fields}"
    run.check(product("f16", result, b), line, **given, c=normal(136, dtype=np.float32))


@pytest.mark.parametrize("fields", ["tile=48,64 swap=on epilogue=tma", "tile=64,128"])
def test_ptxas_lets_the_instructions_overlap(tmp_path, fields):
    source = "kernel k(A: bf16[40,4096], B: bf16[4096,4096]) -> (Y: bf16[40,4096]) { Y[i,j] = sum[k](A[i,k] * B[k,j]) }"
    file, _, _, *schedule = scheduled(tmp_path, source, f"unit=wgmma stages=5 roles=producer persistent=1 {fields}")
    (tmp_path / "k.cu").write_text(weft("emit", file, "--arch", "sm_90a", "--to", "cuda", *schedule).stdout)
    command = [tool("nvcc"), "-arch=sm_90a", "-cubin", "-Xptxas=-v", "k.cu"]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert "registers" in report
    assert "serialized" not in report


@DEVICES
@pytest.mark.parametrize(
    ("element", "b", "fields"),
    [
        ("f64", "k,j", "tile=64,32 tile_k=16 stages=4 overlap=on"),
        ("f64", "j,k", "tile=32,32 tile_k=8 stages=3 stream_k=1"),
        ("f16", "k,j", "tile=32,64 tile_k=32 stages=2 persistent=1"),
    ],
)
def test_tma_feeds_mma_sync(run, element, b, fields):
    dtype = {"f16": np.float16, "f64": np.float64}[element]
    given = {"A": normal(70, 104, dtype=dtype), "B": normal(*((40, 104) if b == "j,k" else (104, 40)), dtype=dtype)}
    line = f"stage Y unit=mma copy=tma warps_m=2 warps_n=2 {fields}"
    run.check(product(element, "f32", b), line, options=["--dynamic=M"], **given, c=normal(40, dtype=np.float32))


@DEVICES
@pytest.mark.parametrize("copy", ["cp.async", "tma"])
def test_the_axes_of_a_packed_side_are_tiled_as_one(run, copy):
    source = """kernel k(X: f64[G,V,V,O,O], W: f64[O,V,G,V,O]) -> (R: f64[V,G,V,O,O]) {
      R[a,g,b,i,j] = sum[m, e](X[g,a,e,i,m] * W[m,b,g,e,j])
    }"""
    line = f"stage R unit=mma tile=4,1,4,8,8 tile_k=16 stages=3 copy={copy} warps_m=2 pack=both"
    run.check(source, line, X=normal(2, 9, 9, 5, 5, dtype=float), W=normal(5, 9, 2, 9, 5, dtype=float))
    options = [run.folder / "k.weft", "--arch", "sm_90a", "-DG=2", "-DV=9", "-DO=5", "--schedule", run.folder / "s"]
    assert "8 blocks of 64" in weft("explain", *options).stdout


EXPERTS = """kernel k(X: f16[M,K], W: f16[E,N,K], expert: i32[M]) -> (Y: f32[M,N]) {
  Y[i,j] = sum[k](X[i,k] * W[expert[i],j,k])
}"""
SEGMENTS = ["runs Y", "stage Y unit=wgmma tile=128,64 warps_m=2 stages=2 roles=producer persistent=1"]


@DEVICES
def test_any_table_may_choose_the_weights(run):
    expert = np.repeat(np.int32([0, 2, 1, 2, 0, 1]), [1, 256, 131, 1, 2, 20])
    given = {"X": normal(411, 72), "W": normal(3, 40, 72), "expert": expert}
    run.check(EXPERTS, *SEGMENTS, options=["--dynamic=M"], **given)
    expert[300] = 3
    assert "outside" in run(EXPERTS, *SEGMENTS, status=1, **given)


@DEVICES
def test_the_gradient_of_grouped_weights_takes_ranges_from_data(run):
    source = """kernel k(X: f16[M,K], dY: f16[M,N], start: i32[E+1], dW0: f32[E]) -> (dW: f32[E,N,K]) {
      dW[e,j,k] = sum[i in start[e]..start[e+1]](dY[i,j] * X[i,k]) + dW0[e]
    }"""
    given = {"X": normal(200, 72), "dY": normal(200, 40), "start": np.int32([0, 37, 37, 190])}
    given["X"][190:] = np.nan
    line = "stage dW unit=mma tile=32,64 warps_m=2 tile_k=32 stages=3 copy=cp.async"
    run.check(source, "range dW", line, **given, dW0=normal(3, dtype=np.float32))


@DEVICES
def test_a_balanced_triangle_updates_each_tile_once(run):
    source = "kernel k(A: f16[M,M], B: f16[M,N], Y: f32[M,N]) -> (Y) { Y[i,j] += sum[k in 0..i+1](A[i,k] * B[k,j]) }"
    (run.folder / "update.weft").write_text(source)
    (run.folder / "s").write_text("weft-schedule 2\nstage unit=wgmma tile=64,64 stages=2 roles=producer balance=on")
    a, b, y = normal(320, 320), normal(320, 64), normal(320, 64, dtype=np.float32)
    words = [str(run.folder / "update.weft"), "--schedule", run.folder / "s"]
    found = outputs_of("cuda", run.folder, *words, wanted=["Y"], env=run.env, A=a, B=b, Y=y)["Y"]
    np.testing.assert_allclose(found, y + np.tril(a).astype(float) @ b, atol=1e-3)
