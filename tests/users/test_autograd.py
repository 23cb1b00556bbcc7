"""PyTorch: each derivative is right or refused, a bound call is safe, and autocast and pickles work."""

import copy
import importlib
import io
import os
import sys

import pytest
from conftest import BUILD, need, run

torch = pytest.importorskip("torch")
forward_ad = torch.autograd.forward_ad
sys.path.insert(0, str(BUILD / "python"))
weft = importlib.import_module("weft")
register = importlib.import_module("weft.torch").register

TEXT = """
kernel times(X: T[N], W: T[N]) -> (Y: T[N]) { Y[i] = X[i] * W[i] }
kernel times_gradient(X: T[N], W: T[N], dY: T[N]) -> (dX: T[N], dW: T[N]) {
  dX[i] = dY[i] * W[i]
  dW[i] = dY[i] * X[i]
}
kernel x_gradient(W: T[N], dY: T[N]) -> (dX: T[N]) { dX[i] = dY[i] * W[i] }
kernel pair(X: T[N]) -> (A: T[N], B: T[N], at: i64) {
  A[i] = 2 * X[i]
  B[i] = 3 * X[i]
  at = argmax[i](X[i])
}
kernel a_gradient(dA: T[N]) -> (dX: T[N]) { dX[i] = 2 * dA[i] }
kernel pair_gradient(dA: T[N], dB: T[N]) -> (dX: T[N]) { dX[i] = 2 * dA[i] + 3 * dB[i] }
kernel add_to(X: T[N], W: T[N]) -> (X) { X[i] = X[i] + W[i] }
"""
program = weft.parse(TEXT)
times = register("autograd::times", program.times, backward=program.times_gradient)
add_to = register("autograd::add_to", program.add_to)
CALLS = {
    "kernel": program.times,
    "einsum": lambda x, w: weft.einsum("i,i->i", x, w),
    "operator": times,
    "torch.ops": torch.ops.autograd.times,
}


@pytest.fixture(params=["cpu", "cuda"])
def full(request):
    need(request.param)
    return lambda value, **options: torch.full((3,), float(value), device=request.param, **options)


def compiled(function):
    torch.compiler.reset()
    return torch.compile(function, fullgraph=True, backend="aot_eager")


# Derivatives


@pytest.mark.parametrize("call", ["kernel", "einsum"])
def test_a_plain_call_refuses_to_lose_a_gradient(full, call):
    w = full(2, requires_grad=True)
    with pytest.raises(weft.ArgumentError, match="gradient"):
        CALLS[call](full(3), w)
    with pytest.raises(weft.ArgumentError, match="gradient"):
        torch.func.grad(lambda x: CALLS[call](x, x).sum())(full(3))
    with pytest.raises(weft.ArgumentError, match="vmap"):
        torch.vmap(CALLS[call])(full(3)[None], full(2)[None])
    with torch.no_grad():
        assert CALLS[call](full(3), w).tolist() == [6] * 3


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
@pytest.mark.parametrize("mode", [torch.enable_grad, torch.no_grad])
def test_a_tangent_is_refused(full, call, mode):
    x = full(3)
    with mode(), pytest.raises(weft.ArgumentError, match="tangent"):
        torch.func.jvp(lambda w: call(x, w), (x,), (x,))
    with mode(), forward_ad.dual_level():
        with pytest.raises(weft.ArgumentError, match="tangent"):
            call(x, forward_ad.make_dual(full(2), x))
        assert call(x, full(2)).tolist() == [6] * 3


def test_an_operator_without_a_tangent_works_within_a_transform(full):
    x = full(3)
    assert torch.func.jvp(lambda w: w * times(x, x), (x,), (full(1),))[1].tolist() == [9] * 3
    assert torch.func.grad(lambda w: (w * times(x, x)).sum())(x).tolist() == [9] * 3


@pytest.mark.filterwarnings("ignore:There is a performance drop")
def test_an_operator_under_vmap_has_its_gradient(full):
    x, w = torch.stack([full(1), full(2)]), full(3, requires_grad=True)
    torch.vmap(times, (0, None))(x, w).sum().backward()
    assert w.grad.tolist() == [3] * 3
    with pytest.raises(weft.ArgumentError, match="torch.func"):
        torch.func.grad(lambda w: times(x[0], w).sum())(w)


def test_a_traced_graph_does_not_leave_a_kernel_out(full):
    make_fx = importlib.import_module("torch.fx.experimental.proxy_tensor").make_fx
    with pytest.raises(weft.ArgumentError, match="tracing"):
        make_fx(lambda x: program.times(x, x))(full(1))
    assert make_fx(lambda x: times(x, x))(full(1))(full(3)).tolist() == [9] * 3


def test_a_second_derivative_is_refused(full):
    x = full(3, requires_grad=True)
    (first,) = torch.autograd.grad(times(x, x).sum(), x, create_graph=True)
    assert first.tolist() == [6] * 3
    with pytest.raises(weft.ArgumentError, match="second derivative"):
        (first + x).sum().backward()
    with forward_ad.dual_level(), pytest.raises(weft.ArgumentError, match="tangent"):
        torch.autograd.grad(times(x, x), x, forward_ad.make_dual(full(1), full(1)))


def test_a_gradient_that_the_backward_kernel_lacks_is_an_error(full):
    x, w = full(3, requires_grad=True), full(2, requires_grad=True)
    partly = register("autograd::partly", program.times, backward=program.x_gradient)
    with pytest.raises(weft.ArgumentError, match="no dW"):
        partly(x, w).sum().backward()
    assert torch.autograd.grad(partly(x, w.detach()).sum(), x)[0].tolist() == [2] * 3


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_an_output_that_the_backward_kernel_ignores_may_only_go_unused(full, wrap):
    x = full(1, requires_grad=True)
    pair = register("autograd::pair", program.pair, backward=program.a_gradient)
    assert torch.autograd.grad(wrap(lambda x: pair(x)[0].sum())(x), x)[0].tolist() == [2] * 3
    with pytest.raises((weft.ArgumentError, RuntimeError), match="takes no dB"):
        wrap(lambda x: sum(pair(x)).sum())(x).backward()
    both = register("autograd::both", program.pair, backward=program.pair_gradient)
    assert torch.autograd.grad(wrap(lambda x: both(x)[1].sum())(x), x)[0].tolist() == [3] * 3


def test_an_update_in_place_refuses_to_lose_a_gradient(full):
    w = full(2, requires_grad=True)
    for arguments in ((full(1), w), (w * 1, full(1))):
        with pytest.raises(weft.ArgumentError, match="in place"):
            add_to(*arguments)
    with torch.no_grad():
        add_to(w, full(1))
    assert w.tolist() == [3] * 3


# Bound calls


@pytest.mark.parametrize("made", [False, True], ids=["in place", "output"])
def test_autograd_hears_of_each_write(full, made):
    step = (program.times if made else program.add_to).bind(full(1), full(1))
    y = (step() * full(1, requires_grad=True)).sum()
    step()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


def test_what_only_looks_at_a_call_is_no_write(full):
    x = full(1)
    y = (x * full(1, requires_grad=True)).sum()
    program.add_to.bind(x, full(1))
    program.add_to.explain(x, full(1))
    y.backward()
    assert x._version == 0


CHANGES = {
    "data": lambda x: setattr(x, "data", x.clone()),
    "retyped": lambda x: setattr(x, "data", x.view(torch.int32)),
    "negated": lambda x: setattr(x, "data", torch._neg_view(x)),
    "grown": lambda x: x.resize_(1 << 20),
    "shrunk": lambda x: x.resize_(2),
    "set": lambda x: x.set_(x.clone()),
    "strided": lambda x: x.as_strided_((3,), (0,)),
    "freed": lambda x: x.untyped_storage().resize_(0),
    "swapped": lambda x: torch.utils.swap_tensors(x, x.clone()),
    "tracked": lambda x: x.requires_grad_(),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.parametrize("name", ["X", "W", "Y"])
def test_a_bound_call_refuses_a_tensor_that_has_changed(full, change, name):
    tensors = {"X": full(2), "W": full(3), "Y": full(0)}
    step = program.times.bind(**tensors)
    assert step().tolist() == [6] * 3
    change(tensors[name])
    with pytest.raises(weft.ArgumentError, match=f"^{name}: "):
        step()


def test_a_view_of_storage_that_has_shrunk_is_refused(full):
    x = full(1)
    view = x[1:]
    x.untyped_storage().resize_(11)
    with pytest.raises(weft.ArgumentError, match="X: its storage"):
        program.times.bind(view, view)


def test_a_bound_call_refuses_a_tangent_that_comes_later(full):
    x = full(1)
    step = program.times.bind(x, x)
    with forward_ad.dual_level(), pytest.raises(weft.ArgumentError, match="tangent"):
        x.copy_(forward_ad.make_dual(full(1), full(1)))
        step()


def test_a_lazily_negated_tensor_is_right_or_refused(full):
    x = torch.complex(full(0), full(2)).conj().imag
    with pytest.raises(weft.ArgumentError, match="negated"):
        program.times(x, full(3))
    assert times(x, full(3)).tolist() == [-6] * 3


# Autocast


@pytest.mark.parametrize("wrap", [lambda function: function, compiled], ids=["eager", "compiled"])
def test_autocast_promotes_what_shares_a_type(full, wrap):
    x, w = full(3, dtype=torch.bfloat16, requires_grad=True), full(1 + 2**-20, requires_grad=True)
    with torch.autocast(x.device.type, torch.bfloat16):
        y = wrap(lambda x, w: times(x, w))(x, w)
        assert times(x, x).dtype == torch.bfloat16
    y.sum().backward()
    assert torch.equal(y, x * w)
    assert (x.grad.tolist(), w.grad.tolist()) == ([1] * 3, [3] * 3)
    with pytest.raises(weft.ArgumentError):
        times(x, w)


def test_autocast_keeps_a_type_that_is_defined_or_written(full):
    narrow, wide = full(3, dtype=torch.bfloat16), full(2)
    lowered = register("autograd::lowered", program.kernel("times", define={"T": torch.bfloat16}))
    with torch.autocast(wide.device.type, torch.bfloat16):
        assert lowered(wide, wide).dtype == torch.bfloat16
        assert program.times(narrow, wide).tolist() == [6] * 3
        add_to(narrow, wide)
        with pytest.raises(weft.ArgumentError):
            program.times.bind(narrow, wide)
    assert narrow.tolist() == [5] * 3


# Pickles


def test_a_module_with_an_operator_is_copied_and_saved(tmp_path):
    module = torch.nn.Linear(3, 1)
    module.times, module.kernel = times, program.times
    assert copy.deepcopy(module).times is times
    torch.save(module, tmp_path / "module.pt")
    code = """if True:
        import sys, torch
        module = torch.load(sys.argv[1], weights_only=False)
        x = torch.full((3,), 3.0, requires_grad=True)
        module.times(x, x).sum().backward()
        print(x.grad[0].item(), module.kernel(x.data, x.data)[0].item())"""
    environment = os.environ | {"PYTHONPATH": str(BUILD / "python")}
    assert run(sys.executable, "-c", code, tmp_path / "module.pt", env=environment) == "6.0 9.0\n"


def test_an_unpickled_operator_does_not_replace_another_of_its_name():
    saved, x = io.BytesIO(), torch.full((3,), 3.0)
    torch.save(register("autograd::changing", program.times), saved)
    plus = register("autograd::changing", weft.parse(TEXT.replace("X[i] * W[i]", "X[i] + W[i]")).times)
    saved.seek(0)
    assert torch.load(saved, weights_only=False)(x, x).tolist() == [9] * 3
    assert plus(x, x).tolist() == [6] * 3
