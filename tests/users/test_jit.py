"""Kernels in the functions that JAX compiles."""

import importlib
import os
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, need, run, stand_in

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
jax = pytest.importorskip("jax")
sys.path.insert(0, str(BUILD / "python"))
weft = importlib.import_module("weft")

program = weft.parse("""
kernel scale(X: T[N], by: T, start: i64) -> (Y: T[N]) { Y[i] = X[i] * by + T(start % 10) }
kernel by(X: T[N], by: T) -> (Y: T[N]) { Y[i] = X[i] * by }
kernel shift(by: T, X: T[N] wrap, W: T[N] wrap) -> (total: T, X) { X[i] = X[i+1] + by * W[i-1]
                                                                   total = sum[i](X[i]) }
kernel gather(table: f32[N], at: i32[M]) -> (y: f32[M]) { y[i] = table[at[i]] }
kernel pair(X: T[N], by: T) -> (A: T[N], B: T[N]) { A[i] = X[i] * X[i]
                                                    B[i] = X[i] * by }
kernel best(X: T[N]) -> (at: i64) { at = argmax[i](X[i]) }
""")


@pytest.fixture(params=["cpu", "cuda"])
def put(request):
    need(request.param)
    return lambda values, dtype="f4": jax.device_put(np.array(values, dtype), jax.devices(request.param)[0])


def test_a_kernel_is_a_custom_call(put):
    function = jax.jit(lambda x: program.scale(x + 1, 2, 2**40 + 1) - 1)
    assert function(put([1, 2, 3])).tolist() == [10, 12, 14]
    text = function.lower(put([1, 2, 3])).as_text()
    assert "custom_call @weft" in text
    assert "callback" not in text


def test_constants_and_traced_numbers(put):
    x = put([1, 2, 3], jax.numpy.bfloat16)
    assert jax.jit(lambda: program.by(x, 2))().tolist() == [2, 4, 6]
    for by in (3, 3.0):
        found = jax.jit(program.by)(x, by)
        assert (found.dtype, found.tolist()) == (x.dtype, [3, 6, 9])
    assert jax.jit(lambda at: program.gather(np.float32([5, 6]), at))(put([1, 0], "i4")).tolist() == [6, 5]


def test_an_update_in_place_changes_no_other_array(put):
    x = put([1, 2, 3])
    for function in (lambda x: (x, *program.shift(10, x, x + 0)), lambda x: (x, *program.shift(10, x, x))):
        assert [part.tolist() for part in jax.jit(function)(x)] == [[1, 2, 3], 66, [32, 13, 21]]
    same = jax.jit(lambda x: program.shift(10, *[x * x / x] * 2)[1])
    assert same(x).tolist() == [32, 13, 21]
    assert x.tolist() == [1, 2, 3]


def test_loops_and_batches(put):
    x = put([[1, 2, 3], [4, 5, 6]])
    assert jax.vmap(program.by)(x, put([2, 3])).tolist() == [[2, 4, 6], [12, 15, 18]]
    assert jax.lax.fori_loop(0, 4, lambda _, x: program.shift(0, x, x + 1)[1], x[0]).tolist() == [2, 3, 1]
    assert jax.jit(lambda x: weft.einsum("ij,kj", x, x))(x).tolist() == [[14, 32], [32, 77]]


def test_a_gradient_is_derived(put):
    x = put([1, 2, 3])
    for wrap in (jax.jit, lambda function: function):
        dx, dby = wrap(jax.grad(lambda x, by: (program.by(x, by) * x).sum(), (0, 1)))(x, 2.0)
        assert (dx.tolist(), dby) == ([4, 8, 12], 14)
    assert jax.grad(lambda x: program.gather(x, put([2, 2, 0], "i4")).sum())(x).tolist() == [1, 0, 2]
    assert jax.grad(lambda x: program.pair(x, 3)[1].sum())(x).tolist() == [3] * 3
    assert jax.jacrev(lambda x: weft.einsum("i,i->i", x, x))(x).tolist() == np.diag([2, 4, 6]).tolist()


def test_another_derivative_is_given_or_refused(put):
    x = put([1, 2, 3])
    with pytest.raises(weft.ArgumentError, match="in place"):
        jax.grad(lambda x: program.shift(1, x, x)[0])(x)
    with pytest.raises((TypeError, ValueError), match="forward-mode|cannot be differentiated"):
        jax.jvp(lambda x: program.by(x, 2), (x,), (x,))
    with pytest.raises(weft.Error):
        jax.jacrev(jax.grad(lambda x: weft.einsum("i,i", x, x)))(x)
    twice = jax.custom_vjp(lambda x: program.by(x, 2))
    twice.defvjp(lambda x: (twice(x), None), lambda _, dy: (program.by(dy, 2),))
    assert jax.jit(jax.grad(lambda x: twice(x).sum()))(x).tolist() == [2] * 3


def test_what_is_wrong_is_an_error(put):
    x = put([1, 2, 3])
    for function, message in (
        (lambda x: program.shift(1, x, x[1:]), "sizes disagree"),
        (lambda x: program.by(x, 2, Y=x), "Y: JAX's arrays cannot be written"),
        (lambda x: program.by(x, "two"), "by: it takes a number"),
        (lambda x: program.by(np.ones(3), x[0]), "X: .*jax_enable_x64"),
        (program.best, "jax_enable_x64"),
        (lambda x: program.by.check(x, 2), "tracing"),
    ):
        with pytest.raises(weft.ArgumentError, match=message):
            jax.jit(function)(x)
    gather = jax.jit(program.gather)
    with pytest.raises((jax.errors.JaxRuntimeError, weft.BoundsError), match="table"):
        gather(x, put([3], "i4")).block_until_ready()
        program.gather.synchronize()
    assert gather(x, put([2], "i4")).tolist() == [3]


ON_GPU = """
import ctypes, sys, numpy as np, weft
from ctypes import c_char_p, c_int64, c_void_p, py_object
kernel = weft.kernel("kernel k(X: f32[N], by: i32) -> (Y: f32[N]) { Y[i] = X[i + by] }")
pointer_in = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))
call = ctypes.CFUNCTYPE(c_char_p, *[c_void_p] * 6, c_int64)(("call_handler", ctypes.CDLL(sys.argv[1])))
x, y = np.float32([1, 2, 3]), np.zeros(3, "f4")

def launch(key, by):
    parameters = weft._core.xla_outline(kernel, 0, [(weft._native.TYPE_NAMES.index("f32"), 3), by])
    words = np.int64(key).tobytes() + b"".join(record for *_, record in parameters)
    return call(pointer_in(weft._core.xla_handler(True), None), 16, words, len(words) // 8, x.ctypes, y.ctypes, 3)

weft._core.xla_offer(kernel, 0, 7)
assert b"has not traced" in launch(8, 0)
assert launch(7, 0) is None and not y.any()
kernel.synchronize()
assert y.tolist() == [1, 2, 3]
assert launch(7, 1) is None
ctypes.CDLL("libcuda.so.1").finish_queue()
assert b"outside" in launch(7, 0)
"""


def test_the_handler_for_gpus_only_enqueues_on_the_stand_in(tmp_path):
    source, caller = Path(__file__).with_name("xla_on_gpu.h"), tmp_path / "caller.so"
    run("cc", "-shared", "-fPIC", "-I", jax.ffi.include_dir(), "-xc", source, "-o", caller)
    environment = stand_in(tmp_path, cuda="sm_86", lazy=1) | {"PYTHONPATH": str(BUILD / "python")}
    run(sys.executable, "-c", ON_GPU, caller, env=environment)
