"""The path of a call from Python: what it takes and keeps, and the sizes that it makes dynamic."""

import gc
import importlib
import os
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from conftest import BUILD, need, run

sys.path.insert(0, str(BUILD / "python"))
weft = importlib.import_module("weft")

AXPY = "kernel axpy(a: T, X: T[N], Y: T[N]) -> (Z: T[N]) { Z[i] = a * X[i] + Y[i] }"
ROWS = "kernel rows(A: T[M,N]) -> (s: T[M]) { s[i] = sum[j](A[i,j]) }"
X = np.ones(3)


@pytest.fixture(params=["cpu", "cuda"])
def ones(request):
    need(request.param)
    return pytest.importorskip("torch").ones(3, device=request.param)


def python_calls(function):
    """The names of the functions written in Python that it enters."""
    names = []
    sys.setprofile(lambda frame, event, _: event == "call" and names.append(frame.f_code.co_name))
    try:
        function()
    finally:
        sys.setprofile(None)
    return [name for name in names if name != "<lambda>"]


def test_a_call_on_tensors_runs_no_python(ones):
    axpy, out = weft.kernel(AXPY), ones.clone()
    operator = importlib.import_module("weft.torch").register("calls::axpy", axpy)
    for call in (lambda: axpy(2, ones, ones), lambda: axpy(2, ones, Y=ones, Z=out), axpy.bind(2, ones, ones)):
        assert call().tolist() == [3] * 3
        assert python_calls(call) == []
    assert python_calls(lambda: operator(2, ones, ones)) == ["__call__", "is_dynamo_compiling", "directly"]


def test_what_watches_operators_sees_each_call(ones):
    torch, seen = sys.modules["torch"], []
    operator = importlib.import_module("weft.torch").register("calls::watched", weft.kernel(AXPY))

    class Dispatches(importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    class Functions(torch.overrides.TorchFunctionMode):
        __torch_function__ = Dispatches.__torch_dispatch__

    class Subclass(torch.Tensor):
        pass

    for mode in (Dispatches, Functions):
        with mode():
            assert operator(2, ones, ones).tolist() == [3] * 3
    assert seen.count(torch.ops.calls.watched.default) == 2
    assert type(operator(2, ones.as_subclass(Subclass), ones)) is Subclass
    assert operator(2, *[ones.to("meta")] * 2).is_meta
    assert operator(2, ones, x2=ones).tolist() == [3] * 3
    with torch.inference_mode():
        assert operator(2, ones, ones).is_inference()


def test_a_compiled_function_may_hold_a_plain_call(ones):
    axpy = weft.kernel(AXPY)
    assert sys.modules["torch"].compile(lambda x: axpy(2, x + 1, x) + 1, backend="eager")(ones).tolist() == [6] * 3


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda x: x.to_sparse(), "sparse"),
        (lambda x: x.to("meta"), "does not run on meta"),
        (lambda x: x.view(-1, *[1] * 8), "9 axes"),
        (lambda x: x.view(sys.modules["torch"].complex32), "no type complex32"),
        (lambda x: x.cfloat().conj(), "conjugated"),
        (lambda x: (x.untyped_storage().resize_(0), x)[1], "not in memory"),
    ],
)
@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_a_tensor_that_is_more_than_its_memory_is_refused(ones, change, message):
    with pytest.raises(weft.ArgumentError, match=f"^Y: .*{message}"):
        weft.kernel(AXPY)(2, ones, change(ones.clone()))


def test_a_bound_call_refuses_storage_that_has_come_back_shorter(ones):
    step = weft.kernel(AXPY).bind(2, ones, ones)
    for size in (0, 8):
        ones.untyped_storage().resize_(size)
    with pytest.raises(weft.ArgumentError, match="^X: "):
        step()


def test_a_release_of_torch_without_the_exchange_api():
    pytest.importorskip("torch")
    code = f"""if True:
        import pytest, torch, weft.torch
        del torch.Tensor.__dlpack_c_exchange_api__
        axpy, x, z = weft.kernel({AXPY!r}), torch.ones(3), torch.zeros(6)[::2]
        assert weft.torch.register("old::axpy", axpy)(2, x, x).tolist() == [3] * 3
        assert axpy.bind(3, x, x, Z=z)().tolist() == [4] * 3 and z._version == 1
        with pytest.raises(weft.ArgumentError, match="gradient"):
            axpy(2, x, x.requires_grad_())"""
    run(sys.executable, "-c", code, env=os.environ | {"PYTHONPATH": str(BUILD / "python")})


@pytest.mark.parametrize(
    ("ordered", "named", "message"),
    [
        ((1, X, X, X), {}, "takes 3 inputs, not 4"),
        ((1, X), {}, "the input Y of kernel axpy.* is missing"),
        ((1, X, X), {"X": X}, "X is given twice"),
        ((1, X, X), {"N": 3}, "no parameter N"),
        ((1, X, [1, 2, 3]), {}, "^Y: it takes an array, not list"),
        (("1", X, X), {}, "^a: it takes a number"),
        ((1, X, X.astype(">f8")), {}, "^Y: its bytes"),
        ((1, X, X.astype(object)), {}, "^Y: Weft has no type object"),
        ((1, X, np.zeros(3, "f8,i1")["f0"]), {}, "^Y: its strides"),
        ((1, X, np.ma.array(X)), {}, "^Y: its mask"),
        ((1, X, X), {"Z": np.broadcast_to(X, 3)}, "^Z: .* read-only"),
        ((1, X, X), {"Z": X}, "may not overlap"),
        ((2**63, X.astype(int), X.astype(int)), {}, "a is i64, which cannot hold 9223372036854775808"),
        ((-1, X.astype("u8"), X.astype("u8")), {}, "a is u64, which cannot hold -1"),
        ((0.5, X.astype(int), X.astype(int)), {}, "takes an integer"),
    ],
)
def test_a_wrong_call_is_refused_and_keeps_nothing(ordered, named, message):
    axpy, references = weft.kernel(AXPY, interpret=True), sys.getrefcount(X)
    with pytest.raises(weft.ArgumentError, match=message):
        axpy(*ordered, **named)
    gc.collect()
    assert sys.getrefcount(X) == references


def test_numbers_of_every_kind():
    axpy = weft.kernel(AXPY, interpret=True)
    assert [axpy(a, X, X)[0] for a in (True, np.bool_(1), np.int8(2), np.float32(0.5), 2**70)] == [2, 2, 3, 1.5, 2**70]
    assert axpy(2**64 - 2, X.astype("u8"), X.astype("u8"))[0] == 2**64 - 1


def test_a_call_keeps_neither_its_arrays_nor_its_kernel():
    axpy, x = weft.kernel(AXPY), np.ones(3)
    axpy.step = axpy.bind(2, x, x)
    references = [weakref.ref(each) for each in (axpy, x, axpy(2, x, x), axpy.step())]
    del axpy, x
    gc.collect()
    assert [reference() for reference in references] == [None] * 4


def test_threads_share_the_code_for_sizes_that_keep_changing():
    rows = weft.kernel(ROWS, untuned=True, threads=1)

    def source_for(height):
        a = np.arange(height * 5).reshape(5, height).T
        np.testing.assert_array_equal(rows(a), a.sum(1))
        return rows.explain(a).source

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(source_for, range(513, 1024)))) <= 5


def test_a_tuned_shape_keeps_its_own_code(tmp_path, monkeypatch):
    monkeypatch.setenv("WEFT_CACHE", str(tmp_path))
    first, later = weft.kernel(ROWS), weft.kernel(ROWS)
    for height in range(600, 605):
        for rows in (first, later):
            assert rows.explain(np.ones((height, 5))).origin == "default"
    first.tune(np.ones((604, 5)), budget=0.1)
    first.tune(np.ones((700, 5)), budget=0.1)
    assert first.explain(np.ones((604, 5))).origin == later.explain(np.ones((700, 5))).origin == "tuned"
