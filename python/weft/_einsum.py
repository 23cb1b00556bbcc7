"""NumPy's einsum, tensordot and transpose, for the arrays of any library. opt_einsum asks these of a back end."""

from __future__ import annotations

import functools
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal

import numpy as np

from ._arrays import DTYPE_NAMES, ML_DTYPES, known_type, library_of
from ._contract import Path, Settings, contract, follow, library_for
from ._native import ArgumentError
from ._subscripts import Contraction, parse, separate

Casting = Literal["no", "equiv", "safe", "same_kind", "unsafe"]
CASTINGS = ("no", "equiv", "safe", "same_kind", "unsafe")


class CastingError(ArgumentError, TypeError):
    """NumPy raises a TypeError for this."""


def numpy_name(type_name: str) -> str:
    return DTYPE_NAMES["f32" if type_name in ML_DTYPES else type_name]


def promote(types: Iterable[str]) -> str:
    distinct = set(types)
    return distinct.pop() if len(distinct) == 1 else known_type(np.result_type(*map(numpy_name, distinct)).name)


def check_cast(given: str, wanted: str, casting: Casting) -> None:
    if given == wanted:
        return
    if wanted in ML_DTYPES or (given in ML_DTYPES and casting in ("no", "equiv")):
        allowed = casting == "unsafe" or (casting == "same_kind" and given[0] != "c")
    else:
        allowed = np.can_cast(numpy_name(given), numpy_name(wanted), casting)
    if not allowed:
        raise CastingError(f"{DTYPE_NAMES[given]} cannot become {DTYPE_NAMES[wanted]} with casting={casting!r}")


def type_named(dtype: Any) -> str:
    name = str(dtype).removeprefix("torch.")
    return known_type(name if name in DTYPE_NAMES.values() else np.dtype(dtype).name)


@functools.lru_cache(4096)
def settle_types(
    types: tuple[str, ...], numbers: tuple[type, ...], out_type: str | None, dtype: Any, casting: Casting
) -> tuple[str, str]:
    """Those of the arithmetic and of the result. A number counts only if it is of a higher kind than the arrays."""
    if casting not in CASTINGS:
        raise ArgumentError(f"casting is one of {', '.join(CASTINGS)}, not {casting!r}")
    common = promote((*types, out_type) if out_type else types)
    for number in numbers:
        if not np.can_cast(number, numpy_name(common), "same_kind") and (number, common[0]) != (int, "u"):
            common = promote((common, "c64" if number is complex else "f32" if number is float else "i32"))
    if dtype is not None:
        common = type_named(dtype)
    for type_name in types:
        check_cast(type_name, common, casting)
    check_cast(common, out_type or common, casting)
    return common, out_type or common


def prepare(operands: Sequence[Any]) -> tuple[list[Any], tuple[str, ...], tuple[type, ...], tuple[int, ...]]:
    """The operands, the types of those that are arrays and of the numbers, and the ranks.

    Beside another library's arrays a number stays one, since it has no device.
    """
    libraries = [library_of(operand.__class__) for operand in operands]
    keeps_numbers = not all(libraries) and any(library and not library.is_numpy for library in libraries)
    prepared, types, numbers, ranks = [], [], [], []
    for operand, library in zip(operands, libraries, strict=True):
        if not library and keeps_numbers and np.isscalar(operand):
            prepared.append(np.asarray(operand).item())
            numbers.append(type(prepared[-1]))
            ranks.append(0)
        else:
            prepared.append(operand if library else np.asarray(operand))
            type_name, shape = (library or library_for(prepared[-1])).type_and_shape(prepared[-1])
            types.append(type_name)
            ranks.append(len(shape))
    return prepared, tuple(types), tuple(numbers), tuple(ranks)


def given_path(optimize: Any) -> Path | None:
    """None leaves the order to Weft, whichever way of searching is named."""
    if isinstance(optimize, (list, tuple)) and optimize:
        if optimize[0] == "einsum_path":
            return optimize[1:]
        optimize = optimize[0] if len(optimize) == 2 else optimize  # The second is a limit on memory.
    if optimize not in (False, True, None, "greedy", "optimal"):
        raise ArgumentError(f"optimize is a bool, 'greedy', 'optimal' or what einsum_path gives, not {optimize!r}")
    return None


def is_fortran_order(order: str | None, operands: Sequence[Any]) -> bool:
    if order is not None and order.upper() not in ("C", "F", "A", "K"):
        raise ArgumentError(f"order is 'C', 'F', 'A' or 'K', not {order!r}")
    if order in ("A", "a"):
        return all(isinstance(operand, np.ndarray) and operand.flags.f_contiguous for operand in operands)
    return order in ("F", "f")


def einsum(
    *arguments: Any,
    out: Any = None,
    dtype: Any = None,
    order: str | None = "K",
    casting: Casting = "safe",
    optimize: Any = False,
    math: str = "",
    arch: str | None = None,
) -> Any:
    """As numpy.einsum, for the arrays of any library. The compiler picks the order of the contractions."""
    subscripts, given = separate(arguments)
    operands, types, numbers, ranks = prepare(given)
    contraction = parse(subscripts, ranks)
    out_type = None
    if out is not None:
        if not (library := library_of(out.__class__)):
            raise CastingError(f"out takes an array, not {type(out).__name__}")
        out_type = library.type_and_shape(out)[0]
    settings = Settings(*settle_types(types, numbers, out_type, dtype, casting), math, arch)
    if is_reversed := order != "K" and is_fortran_order(order, operands) and out is None:
        contraction = contraction._replace(result=contraction.result[::-1])
    if path := optimize is not False and given_path(optimize):
        result = follow(path, contraction, operands, settings, out)
    else:
        result = contract(contraction, operands, settings, out)
    if out is None and not contraction.result and isinstance(result, np.ndarray):
        return result[()]
    return transpose(result) if is_reversed else result


def axes_within(axes: int | Iterable[int], rank: int) -> list[int]:
    listed = [operator.index(axis) for axis in (axes if isinstance(axes, Iterable) else (axes,))]
    if not all(-rank <= axis < rank for axis in listed) or len({axis % rank for axis in listed}) < len(listed):
        raise ArgumentError(f"{listed} are not distinct axes of an array of {rank}")
    return [axis % rank for axis in listed]


def tensordot(a: Any, b: Any, axes: Any = 2, *, math: str = "", arch: str | None = None) -> Any:
    """As numpy.tensordot."""
    (a, b), types, numbers, (a_rank, b_rank) = prepare((a, b))
    pairs = axes if isinstance(axes, Iterable) else (range(-axes, 0), range(axes))
    a_axes, b_axes = (axes_within(own, rank) for own, rank in zip(pairs, (a_rank, b_rank), strict=True))
    if (a_sizes := [a.shape[axis] for axis in a_axes]) != (b_sizes := [b.shape[axis] for axis in b_axes]):
        raise ArgumentError(f"the axes to sum over have {a_sizes} and {b_sizes} elements")
    a_labels = tuple(f"a{axis}" for axis in range(a_rank))
    b_labels = tuple(a_labels[a_axes[b_axes.index(axis)]] if axis in b_axes else f"b{axis}" for axis in range(b_rank))
    kept = tuple(label for label in (*a_labels, *b_labels) if (label in a_labels) != (label in b_labels))
    settings = Settings(*settle_types(types, numbers, None, None, "safe"), math, arch)
    return contract(Contraction((a_labels, b_labels), kept), (a, b), settings)


def transpose(a: Any, axes: Iterable[int] | None = None) -> Any:
    """As numpy.transpose. It gives a view, which a kernel takes without a copy."""
    (a,), _, _, (rank,) = prepare((a,))
    return library_for(a).permute(a, list(reversed(range(rank))) if axes is None else axes_within(axes, rank))
