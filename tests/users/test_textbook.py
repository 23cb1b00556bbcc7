"""The plans that kernels get as textbooks write them, and their results under those plans."""

import re

import numpy as np
import pytest
from conftest import defines, need, normal, outputs_of, schedule_of, stand_in, weft

FILE = "tests/users/textbook.weft"
FOR_LARGE_SIZES = r" (persistent|balance|cluster)=\w+|(slabs|stage counts|stage starts|stage sorted) .*\n"

# The kernel, large sizes, what its plan for an H100 has then, and small sizes at which that plan is checked.
CASES = [
    ("documents", "T=bf16 H=16 S=8192 D=128", "trim m.*fuse=back_to_back", "T=bf16 H=4 S=300 D=128"),
    ("dropout", "T=f16 H=32 S=4096 D=64", "range O.*fuse=back_to_back", "T=f16 H=1 S=260 D=64"),
    ("few_queries", "T=bf16 L=3 G=256 S=8192 D=64", "fuse=back_to_back", "T=bf16 L=3 G=2 S=150 D=64"),
    ("shared_keys_gradient", "T=f16 G=8 S=4096 D=16", "hoist dV.*fuse=back_to_back", "T=f16 G=1 S=264 D=16"),
    ("linear_attention", "T=f32 B=64 S=4096 D=40", "consume state", "T=f32 B=1 S=300 D=40"),
    ("zero_points", "M=4096 N=4096 K=4096", "regroup Y.*unit=wgmma", "M=70 N=48 K=144"),
    ("by_expert", "T=f16 M=16384 N=1024 K=1024", "bins dW.*sorted_factor", "T=f16 M=1100 N=64 K=64"),
    ("batch_last", "T=f16 N=384 K=384 C=128", "hoist Y.*apart Y", "T=f16 N=24 K=40 C=8"),
    ("three_tensors", "T=f64 N=256", "regroup y.*unit=mma", "T=f64 N=256"),
    ("interpolate", "T=f64 E=65536", "regroup v.*keep sum", "T=f64 E=7"),
    ("rotate", "T=f16 S=8192 H=64 D=128", "precompute Y", "T=f16 S=33 H=64 D=128"),
    ("channels_last", "T=f32 M=200000 C=256", r"apart variance.*split_k.*split_k", "T=f32 M=3000 C=256"),
    ("positive", "T=f32 N=30000000", "look_back=on", "T=f32 N=9000"),
    ("gaussian", "T=f32 H=4096 W=4096", "regroup Y.*hoist Y", "T=f32 H=21 W=1040"),
    ("fir", "T=f32 N=16000000 K=99", "vector=4 run=4", "T=f32 N=1900 K=99"),
    ("pool", "T=f16 H=8192 W=8192", r"vector=\S*8", "T=f16 H=10 W=96"),
    ("returns", "T=f32 B=16384 L=8192", "run=4", "T=f32 B=37 L=76"),
    ("congruence", "T=f64 N=4000000", "epilogue=rows", "T=f64 N=301"),
    ("two_laplacians", "T=f32 N=384", "keep mu.*window=", "T=f32 N=20"),
    ("add_and_normalise", "T=bf16 M=8192 N=4096", r"recompute H\nstage Y .*team", "T=f32 M=9 N=520"),
    ("scale_groups", "T=bf16 M=8192 N=64", r"2\nstage s [^\n]*team[^\n]*$", "T=f32 M=19 N=3"),
]


def sized(sizes):
    return [f"-D{each}" for each in sizes.split()]


def on_gpu(kind, tmp_path):
    if kind == "cuda":
        need("cuda")
    return stand_in(tmp_path, cuda="sm_90") if kind == "stand_in" else None


@pytest.mark.parametrize("kind", ["stand_in", "cuda"])
@pytest.mark.parametrize(("kernel", "large", "has", "small"), CASES, ids=[case[0] for case in CASES])
def test_the_default_plan_is_the_fast_one_and_is_right(tmp_path, kind, kernel, large, has, small):
    env = on_gpu(kind, tmp_path)
    text = weft("emit", FILE, kernel, *sized(large), "--to", "cuda", "--arch", "sm_90a").stdout.partition("*/")[0]
    text = text[text.index("weft-schedule") :].replace(" * ", "")
    assert re.search(has, text, re.DOTALL), text
    (tmp_path / "k.schedule").write_text(re.sub(FOR_LARGE_SIZES, "", text))
    if kind == "cuda" or not re.search("unit=(wg)?mma", text):  # The stand-in is slow at the tensor cores.
        options = ["--schedule", tmp_path / "k.schedule", "--target", "cuda", "--random", "--check"]
        assert "passed" in weft("run", FILE, kernel, *sized(small), *options, env=env).stdout


def test_a_product_within_a_triangle_is_not_repeated():
    text = schedule_of(FILE, "chunk", *defines(T="bf16", B=4096, C=128, D=64), "--arch", "sm_90a")
    assert text.count("unit=wgmma") >= 2
    assert "passed" in weft("run", FILE, "chunk", *defines(T="f32", B=2, C=50, D=24), "--random", "--check").stdout


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_trimmed_row_keeps_its_gaps_and_an_empty_one_is_nan(tmp_path, target):
    doc = np.repeat([5, -1, 2, 5, 7], 60).astype(np.int32)
    q, k, v = normal(3, 4, 300, 64)
    (tmp_path / "k.schedule").write_text("weft-schedule 2\nrange m\nrange O\ntrim m")
    options = ["documents", "--schedule", tmp_path / "k.schedule"]
    got = outputs_of(target, tmp_path, FILE, *options, wanted="O", Q=q, K=k, V=v, doc=doc)["O"]
    weights = np.exp(q.astype(float) @ k.astype(float).swapaxes(1, 2) / 8) * np.tril(doc[:, None] == doc)
    expected = weights @ v / weights.sum(2, keepdims=True)
    expected[:, doc < 0] = np.nan
    np.testing.assert_allclose(got, expected, atol=4e-3)


@pytest.mark.parametrize("target", ["cpu", "cuda"])
def test_a_push_gives_the_bits_of_a_pull(tmp_path, target):
    given = {"F": normal(9, 11, 40, dtype=np.float32), "solid": normal(11, 40) > 0.8}
    results = []
    for last in ("", "push G"):
        lines = ["weft-schedule 2", *(f"recompute {name}" for name in ("post", "v", "u", "rho")), "unroll G", last]
        (tmp_path / "k.schedule").write_text("\n".join(lines))
        options = ["stream", "--schedule", tmp_path / "k.schedule"]
        results.append(outputs_of(target, tmp_path, FILE, *options, wanted="G", **given)["G"])
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("kind", ["stand_in", "cuda"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_literal_power_is_right_at_the_edges_too(tmp_path, kind, dtype):
    exponents = [-14, -13, -8, -3.5, -2, -1.5, -1, -0.5, 0, 0.5, 1, 1.5, 3.5, 7, 14]
    edges = [0, -0.0, np.inf, -np.inf, np.nan, -2, 1e-30, 1e30, 1e-3, 700]
    x = np.concatenate([edges, np.exp(normal(500, dtype=float))]).astype(dtype)
    outputs = ", ".join(f"p{k}: T[N]" for k in range(len(exponents)))
    body = "\n".join(f"p{k}[i] = pow(x[i], {exponent})" for k, exponent in enumerate(exponents))
    got = outputs_of(
        "cuda", tmp_path, f"kernel k(x: T[N]) -> ({outputs}) {{\n{body}\n}}", env=on_gpu(kind, tmp_path), x=x
    )
    with np.errstate(all="ignore"):
        for k, exponent in enumerate(exponents):
            expected = np.power(x.astype(np.longdouble), np.full(x.shape, exponent, np.longdouble)).astype(dtype)
            tolerance = np.finfo(dtype)
            np.testing.assert_allclose(
                got[f"p{k}"], expected, rtol=8 * tolerance.eps, atol=8 * tolerance.smallest_subnormal
            )
