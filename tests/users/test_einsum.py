"""weft.einsum beside NumPy's, and as a back end of opt_einsum."""

import importlib
import sys

import numpy as np
import pytest
from conftest import BUILD, need

sys.path.insert(0, str(BUILD / "python"))
weft = importlib.import_module("weft")


def array(*shape, dtype="f8"):
    parts = np.random.default_rng(shape).integers(-3, 4, (2, *shape))
    return (parts[0] + 1j * parts[1] if np.dtype(dtype).kind == "c" else parts[0]).astype(dtype)


def agrees(*arguments, **options):
    found, expected = (einsum(*arguments, **options) for einsum in (weft.einsum, np.einsum))
    assert (type(found), found.dtype, found.shape) == (type(expected), expected.dtype, expected.shape)
    np.testing.assert_array_equal(found, expected)
    return found


CHAIN = "ab,bc,cd,de,ef,fg,gh,hi,ij,jk"
CALLS = {
    "implicit": ("bA,Ac", array(2, 3), array(3, 4)),
    "trace": (b"ii", array(3, 3)),
    "diagonal": ("i...i->...i", array(3, 2, 3)),
    "ellipses": ("...ij,...jk", array(5, 1, 2, 3), array(4, 3, 2)),
    "named axes broadcast": ("ij,ij->j", array(1, 3), array(2, 1)),
    "numbers and lists": (",i,->i", 2, [1.5, 2], np.float32(3)),
    "empty": ("ij,jk", array(2, 0), array(0, 3)),
    "sublists": (array(2, 3), [27, 1], array(3, 4), (np.int8(1), 2)),
    "sublists with a result": (array(2, 3, 4), [..., 0], array(4), [0], [0, ...]),
    "bool": ("ij,jk", array(3, 2) > 1, array(2, 4) > 0),
    "bytes wrap": ("i,i", np.full(9, 100, "i1"), np.full(9, 99, "i1")),
    "mixed": ("i,i->i", array(4, dtype="u1"), array(4, dtype="f2")),
    "complex": ("ij,jk,k", array(2, 3, dtype="c8"), array(3, 4, dtype="f4"), array(4, dtype="c16")),
    "many operands": (CHAIN, *(array(2 + k % 2, 3 - k % 2) for k in range(10))),
    "many axes": ("abcdefghij,jkaclm->mbdlefghik", array(2, 3, *[2] * 7, 1), array(2, 2, 2, 2, 3, 2)),
    "many summed": ("abcdefgh,ijklmnop,q->", array(*[2] * 8), array(*[2] * 7, 3), array(3)),
    "long diagonal": ("abcdeabcde->ea", array(*[2] * 10)),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_subscripts(call):
    agrees(*call)


@pytest.mark.parametrize("optimize", [True, "optimal", ("greedy", 100), ["einsum_path", (1, 2), (0, 1)]], ids=str)
def test_optimize(optimize):
    agrees("ij,jk,kl", array(2, 3), array(3, 4), array(4, 5), optimize=optimize)


def test_a_path_is_followed():
    huge, tiny = np.float32([1e30]), np.float32([1e-30])
    results = [weft.einsum("i,i,i", huge, huge, tiny, optimize=["einsum_path", s, (0, 1)]) for s in ((0, 1), (1, 2))]
    assert results == [np.inf, pytest.approx(1e30)]


def test_dtype_and_order():
    a = np.full((2, 3), 100, "i1")
    assert agrees("ij,kj", a, a, dtype=int)[0, 0] == 30000
    agrees("ij->j", a / 8, dtype="i4", casting="unsafe")
    for operand, order in ((a, "F"), (a.T, "A")):
        assert agrees("ij->ij", operand, order=order).flags.f_contiguous


def test_out():
    a, wide = np.float32([[2**24, 1], [3, 4]]), np.zeros((2, 2))[:, 0]
    assert weft.einsum("ij->i", a, out=wide) is wide
    assert wide.tolist() == [2**24 + 1, 7]
    narrow = weft.einsum("ij->i", array(2, 3), out=np.zeros(2, "f4"), casting="same_kind")
    np.testing.assert_array_equal(narrow, array(2, 3).sum(1))
    square = array(3, 3)
    np.testing.assert_array_equal(weft.einsum("ij,jk", square, square, out=square), array(3, 3) @ array(3, 3))


@pytest.mark.parametrize(
    ("arguments", "options", "error"),
    [
        (("ij", array(2)), {}, ValueError),
        (("i,i", array(2), array(3)), {}, ValueError),
        (("i->ii", array(2)), {}, ValueError),
        (("...i->i", array(2, 2)), {}, ValueError),
        ((array(2), [52]), {}, ValueError),
        (("i",), {}, ValueError),
        (("i", array(2)), {"order": "X"}, ValueError),
        (("i", array(2)), {"casting": "any"}, ValueError),
        (("i->", array(2)), {"dtype": "f4"}, TypeError),
        (("i,i->i", array(2), array(2)), {"out": array(2, dtype="f4")}, TypeError),
        (("i,i->i", array(2), array(2)), {"out": array(3)}, ValueError),
        (("i,i,i", *[array(2)] * 3), {"optimize": ["einsum_path", (0, 5), (0, 1)]}, Exception),
        (("i,i,i", *[array(2)] * 3), {"optimize": "soon"}, Exception),
    ],
)
def test_what_numpy_refuses_is_refused(arguments, options, error):
    with pytest.raises(error):
        np.einsum(*arguments, **options)
    with pytest.raises(error) as raised:
        weft.einsum(*arguments, **options)
    assert isinstance(raised.value, weft.ArgumentError)


@pytest.mark.parametrize("axes", [0, 1, ([0, -1], [2, 0]), (1, 1)], ids=str)
def test_tensordot(axes):
    a, b = array(2, 3, 4), array(4, 3, 2)
    np.testing.assert_array_equal(weft.tensordot(a, b, axes), np.tensordot(a, b, axes))
    with pytest.raises(weft.ArgumentError, match="to sum over"):
        weft.tensordot(a, b[:1], 1)


@pytest.mark.parametrize("library", ["numpy", "jax", "cpu", "cuda"])
def test_opt_einsum(library):
    opt_einsum, convert = pytest.importorskip("opt_einsum"), np.asarray
    if library == "jax":
        convert = pytest.importorskip("jax.numpy").asarray
    elif library != "numpy":
        need(library)
        torch = pytest.importorskip("torch")
        convert = lambda x: torch.tensor(x, device=library)  # noqa: E731
    subscripts, operands = "abc,bd,ade,e->dca", [array(*s, dtype="f4") for s in ((2, 3, 4), (3, 5), (2, 5, 6), (6,))]
    found = opt_einsum.contract(subscripts, *map(convert, operands), backend="weft")
    assert type(found) is type(convert(operands[0]))
    assert found.tolist() == np.einsum(subscripts, *operands).tolist()
    assert weft.einsum("i,,", convert(operands[3]), 2, 0.25).tolist() == (operands[3] / 2).tolist()
