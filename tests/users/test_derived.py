"""`weft grad`, and PyTorch operators with derived gradients. tests/grad has the finite differences."""

import importlib
import itertools
import os
import pickle
import re
import sys

import numpy as np
import pytest
from conftest import BUILD, ROOT, defines, need, needs_library, normal, outputs_of, run, stand_in
from conftest import weft as command

KERNELS = ROOT / "kernels"
_numbers = itertools.count()

if "ASAN_OPTIONS" not in os.environ:
    sys.path.insert(0, str(BUILD / "python"))
    weft = importlib.import_module("weft")


@pytest.fixture(scope="module")
def torch():
    if "ASAN_OPTIONS" in os.environ:
        pytest.skip("Python cannot load a sanitized library")
    return pytest.importorskip("torch")


def operator(kernel, **options):
    kernel = weft.kernel(kernel, **options) if isinstance(kernel, str) else kernel
    return importlib.import_module("weft.torch").register(f"derived::op{next(_numbers)}", kernel)


def grad(tmp_path, source, *words, status=0):
    (tmp_path / "k.weft").write_text(source)
    done = command("grad", tmp_path / "k.weft", *words, status=status)
    return done.stderr if status else done.stdout


# The command


def test_the_text_keeps_names_types_and_sizes():
    assert command("grad", KERNELS / "linalg.weft", "gemm").stdout == (
        "kernel gemm_grad(A: T[M,K], B: T[K,N], dC: T[M,N]) -> (dA: T[M,K], dB: T[K,N]) {\n"
        "  dA[i,k] = sum[j](dC[i,j] * B[k,j])\n"
        "  dB[k,j] = sum[i](dC[i,j] * A[i,k])\n"
        "}\n"
    )


@pytest.mark.parametrize(
    ("source", "words", "signature"),
    [
        (
            "(A: T[M,K], x: T[K]) -> (y: T[M]) { y[i] = sum[k](A[i,k] * x[k]) }",
            ["--wrt", "A"],
            "(x: T[K], dy: T[M]) -> (dA: T[M,K])",
        ),
        ("(x: T[N]) -> (y: T[N]) { y[i] = exp(x[i]) }", [], "(y: T[N], dy: T[N]) -> (dx: T[N])"),
        ("(x: T[N]) -> (s: T) { s = sum[i](x[i]) }", [], "(x: T[N], ds: T) -> (dx: T[N])"),
        ("(x: T[N], c: f32) -> (x) { x[i] = c * x[i] }", ["--wrt=x"], "(c: f32, dx: T[N]) -> (dx)"),
    ],
)
def test_it_takes_only_what_it_needs(tmp_path, source, words, signature):
    assert f"kernel k_grad{signature} {{" in grad(tmp_path, f"kernel k{source}", *words)


@pytest.mark.parametrize(
    ("source", "words", "message"),
    [
        (
            "(x: f32[N]) -> (y: f32[N]) {\n y[i] = bitcast(f32, bitcast(u32, x[i]) & 255) }",
            [],
            ":2:2: error: a bitcast",
        ),
        ("(x: f32[N]) -> (y: f32[N]) {\n y[i] = abs(complex(x[i], 1)) }", [], ":2:2: error: the gradient of complex"),
        (
            "(x: T, n: i64) -> (y: T) {\n\n y = sum[t in 0..n](max[k in 0..2](x * t + k)) }",
            [],
            ":3:2: error: the gradient must store",
        ),
        ("(x: T[N],\n dx: T) -> (y: T[N]) { y[i] = x[i] / dx }", [], ":2:2: error: the gradient of 'x' is called 'dx'"),
        ("(x: T[N]) -> (at: i64) { at = argmax[i](x[i]) }", [], ":1:8: error: 'k' has no float output"),
        ("(x: T[N], n: i32) -> (y: T) { y = x[n] }", ["--wrt", "x,n"], "'n' is no float input of k, which has x"),
        ("(x: T[N]) -> (y: T) { y = x[0] }", ["--save", "i8"], "saved as f32 or f64"),
        ("(x: T[N]) -> (y: T) { y = z }", [], "unknown name 'z'"),
    ],
)
def test_a_refusal_has_its_line(tmp_path, source, words, message):
    assert message in grad(tmp_path, f"kernel k{source}", *words, status=2)


def stages(*options):
    source = command("emit", *options, "--to", "cuda").stdout
    return sorted(re.findall(r"stage \S+ (unit=wgmma[\w=,. ]*\w)", source))


def test_attention_gets_the_plan_of_the_written_backward_pass(tmp_path):
    options = ["--arch", "sm_90a", *defines(T="bf16", B=1, H=32, S=4096, D=128)]
    (tmp_path / "k.weft").write_text(command("grad", KERNELS / "transformer.weft", "attention_forward").stdout)
    written = stages(KERNELS / "transformer.weft", "attention_backward", *options)
    assert stages(tmp_path / "k.weft", *options) == written
    assert len(written) == 2


@pytest.mark.parametrize(
    ("library", "name", "words", "sizes", "chains"),
    [
        ("learning", "causal_attention", [], {"B": 32}, 3),
        ("learning", "causal_attention", ["--save", "f32"], {"B": 32}, 2),
        ("transformer", "grouped_attention", ["--save", "f32"], {"B": 1, "H": 32, "G": 8}, 2),
        ("transformer", "packed_attention", ["--save", "f32"], {"B": 1, "H": 16}, 2),
    ],
)
def test_no_score_is_stored(tmp_path, library, name, words, sizes, chains):
    (tmp_path / "k.weft").write_text(command("grad", KERNELS / f"{library}.weft", name, *words).stdout)
    options = ["--to", "cuda", "--arch", "sm_90a", *defines(T="bf16", S=4096, D=128, **sizes)]
    source = command("emit", tmp_path / "k.weft", f"{name}_grad", *options).stdout
    assert source.count("unit=wgmma") == source.count("fuse=back_to_back") == chains


@pytest.mark.parametrize("device", ["stand_in", "cuda"])
@pytest.mark.parametrize("fields", ["tile=128,64 warps_m=2 roles=ping_pong", "tile=64,128 roles=producer"])
def test_tma_stores_a_gated_layer_s_saved_products(tmp_path, device, fields):
    text = command("grad", ROOT / "bench" / "others.weft", "swiglu", "--save", "f32").stdout
    forward, env = text.partition("kernel swiglu_grad")[0], stand_in(tmp_path, cuda="sm_90")
    (tmp_path / "s").write_text(
        f"weft-schedule 2\nstage Y unit=wgmma fuse=dual epilogue=tma stages=3 persistent=1 {fields}"
    )
    inputs = {"X": normal(300, 72), "U": normal(136, 72), "V": -normal(136, 72)[::-1]}
    found = outputs_of(
        "cuda", tmp_path, forward, "--schedule", tmp_path / "s", env=env if device == "stand_in" else None, **inputs
    )
    assert len(found) == 3
    for name, exact in outputs_of("ref", tmp_path, forward, **inputs).items():
        np.testing.assert_allclose(found[name], exact, rtol=2e-3, atol=2e-3, err_msg=name)


def workspace(tmp_path, steps):
    source = """kernel k(U: f32[N]) -> (U) {
      for t in 0..STEPS { U[i] = sin(U[(i+1)%N]) * U[i] }
    }"""
    (tmp_path / "grad.weft").write_text(grad(tmp_path, source))
    text = command("explain", tmp_path / "grad.weft", "--arch", "avx2", *defines(N=1 << 20, STEPS=steps)).stdout
    return int(re.search(r"workspace +(\d+)", text)[1])


def test_a_loop_s_memory_does_not_grow_with_its_steps(tmp_path):
    assert workspace(tmp_path, 100) == workspace(tmp_path, 100000) < 30 * 4 << 20


def test_a_linear_loop_needs_no_checkpoints(tmp_path):
    text = grad(tmp_path, "kernel k(U: T[N] zero, steps: i64) -> (U) { for t in 0..steps { U[i] = U[i-1] + U[i] } }")
    assert text.count("for ") == 1
    assert "saved" not in text


# Python


@needs_library
def test_a_kernel_s_gradient_keeps_its_options():
    source = "kernel k(x: T[N], y: T[N]) -> (z: T[N]) { z[i] = SCALE * x[i] * y[i] + SHIFT }"
    gradient = weft.kernel(source, define={"SCALE": 3, "SHIFT": 1}, dynamic="N").grad("x")
    assert "SCALE * " in gradient.text or "* SCALE" in gradient.text
    assert pickle.loads(pickle.dumps(gradient))(y=np.arange(3.0), dz=np.ones(3)).tolist() == [0, 3, 6]


@needs_library
def test_the_wave_speed_is_recovered():
    example = ROOT / "examples" / "python" / "wave_speed.py"
    assert "error of the speed fell" in run(
        sys.executable, example, env=os.environ | {"PYTHONPATH": str(BUILD / "python")}
    )


GRADCHECKED = [
    ("learning", "layernorm", [(3, 5), (5,), (5,)]),
    ("learning", "causal_attention", [(2, 4, 3)] * 3),
    ("learning", "conv_stride2", [(1, 5, 6, 2), (2, 3, 2, 2)]),
    ("transformer", "grouped_attention", [(1, 4, 3, 2), (1, 2, 3, 2), (1, 2, 3, 2)]),
    ("grids", "cumsum", [(6,)]),
    ("linalg", "dot", [(4,), (4,)]),
]


@pytest.mark.parametrize("device", ["cpu", "cuda"])
@pytest.mark.parametrize(("library", "name", "shapes"), GRADCHECKED, ids=[case[1] for case in GRADCHECKED])
def test_gradcheck(torch, device, library, name, shapes):
    need(device)
    torch.manual_seed(1)
    inputs = [torch.randn(shape, dtype=torch.float64, device=device, requires_grad=True) for shape in shapes]
    assert torch.autograd.gradcheck(operator(weft.library(library).kernel(name)), inputs)


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_gradcheck_of_a_loop(torch, device):
    need(device)
    advance = operator("""kernel k(start: T[N], rate: T[N] clamp, steps: i64) -> (U: T[N]) {
      U[i] = start[i]
      for t in 0..steps { U[i] += 0.1 * sin(U[(i+1)%N] * rate[i-1]) }
    }""")
    inputs = [torch.linspace(0, k, 5, dtype=torch.float64, device=device, requires_grad=True) for k in (1, 2)]
    assert torch.autograd.gradcheck(advance, (*inputs, 50))


KINKS = {
    "abs(x[i])": lambda torch, x, y: x.abs(),
    "max(x[i], y[i])": lambda torch, x, y: torch.maximum(x, y),
    "max(x[i], 0)": lambda torch, x, y: x.relu(),
    "clamp(x[i], 0, 2)": lambda torch, x, y: torch.nn.functional.hardtanh(x, 0, 2),
    "clamp(x[i], y[i] - 1, y[i])": lambda torch, x, y: x.maximum(y - 1).minimum(y),
    "pow(abs(x[i]), 2 * y[i] * y[i])": lambda torch, x, y: x.abs() ** (2 * y * y),
    "atan2(x[i], y[i])": lambda torch, x, y: torch.atan2(x, y),
    "copysign(x[i], y[i])": lambda torch, x, y: torch.copysign(x, y),
    "max[j](x[j]) + min[j](y[j])": lambda torch, x, y: (x.amax() + y.amin()).expand(6),
    "prod[j](x[j]) + prod[j in 0..3](x[j])": lambda torch, x, y: (x.prod() + x[:3].prod()).expand(6),
    "prod[j in 0..i+1](x[j])": lambda torch, x, y: x.cumprod(0),
    "max[j in 0..i+1](x[j])": lambda torch, x, y: x.cummax(0).values,
}


@pytest.mark.parametrize("formula", KINKS)
def test_kinks_and_ties_follow_pytorch(torch, formula):
    ours = operator(f"kernel k(x: T[N], y: T[N]) -> (z: T[N]) {{ z[i] = {formula} }}", interpret=True)
    x, y = torch.tensor([[1.0, 1, 0, 2, 0, 2], [1, 0, 0, 0, 1, 2]], dtype=torch.float64).requires_grad_()
    weights = torch.arange(1.0, 7, dtype=torch.float64)
    found, wanted = (
        torch.autograd.grad(z, (x, y), weights, materialize_grads=True)
        for z in (ours(x, y), KINKS[formula](torch, x, y))
    )
    torch.testing.assert_close(found, wanted)


def test_a_sigmoid_that_is_written_out_stays_finite(torch):
    source = """fn silu(x) = x / (1 + exp(-x))
    kernel k(x: T[N]) -> (y: T[N]) { y[i] = silu(x[i]) + 1 / (exp(x[i]) + 1) }"""
    x = torch.tensor([-200.0, 0, 200], requires_grad=True)
    assert torch.autograd.grad(operator(source, interpret=True)(x).sum(), x)[0].tolist() == [0, 0.25, 1]


def test_only_statistics_and_needed_arrays_are_saved(torch):
    norm = operator(weft.library("learning").layernorm)
    x, gain, bias = torch.randn(3, 8, requires_grad=True), torch.randn(8), torch.randn(8)
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: saved.append(tuple(t.shape)) or t, lambda t: t):
        y = norm(x, gain, bias)
    assert sorted(saved) == [(3,), (3,), (3, 8), (8,)]
    wanted = torch.nn.functional.layer_norm(x, (8,), gain, bias)
    torch.testing.assert_close(torch.autograd.grad(y, x, y), torch.autograd.grad(wanted, x, wanted))


@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_16_bit_attention_under_torch_compile(torch, device):
    need(device)
    torch.manual_seed(1)
    attend = operator(weft.library("learning").causal_attention)
    inputs = [torch.randn(2, 200, 64, device=device, dtype=torch.bfloat16, requires_grad=True) for _ in range(3)]
    wide = [x.detach().double().requires_grad_() for x in inputs]
    wanted = torch.nn.functional.scaled_dot_product_attention(*wide, is_causal=True).square().sum()
    torch.compiler.reset()
    loss = torch.compile(lambda *x: attend(*x).float().square().sum(), fullgraph=True, backend="aot_eager")(*inputs)
    for found, exact in zip(torch.autograd.grad(loss, inputs), torch.autograd.grad(wanted, wide), strict=True):
        assert (found - exact).norm() < 0.01 * exact.norm()


def test_an_edited_kernel_does_not_get_the_graph_of_the_old_one(torch):
    register = importlib.import_module("weft.torch").register
    x = torch.tensor([0.5], requires_grad=True)
    for function in ("sin", "exp"):  # One's gradient takes x, and the other's y.
        made = register("derived::edited", weft.kernel(f"kernel k(x: T[N]) -> (y: T[N]) {{ y[i] = {function}(x[i]) }}"))
        torch.compiler.reset()
        found = torch.autograd.grad(torch.compile(lambda x, made=made: made(x), fullgraph=True)(x), x)
        torch.testing.assert_close(found, torch.autograd.grad(getattr(torch, function)(x), x))


def test_what_cannot_be_derived_is_refused_when_it_is_asked_for(torch):
    low_bits = operator("kernel k(x: f32[N]) -> (y: f32[N]) {\n y[i] = bitcast(f32, bitcast(u32, x[i]) >> 8 << 8) }")
    y = low_bits(torch.ones(3, requires_grad=True))
    assert y.tolist() == [1, 1, 1]
    with pytest.raises(weft.SourceError, match="bitcast") as refusal:
        y.sum().backward()
    assert refusal.value.line == 2
    square = operator("kernel k(x: T[N]) -> (y: T[N]) { y[i] = x[i] * x[i] }")
    with pytest.raises(weft.ArgumentError, match="complex"):
        square(torch.ones(3, dtype=torch.complex64, requires_grad=True)).abs().sum().backward()
