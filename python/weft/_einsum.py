"""NumPy's einsum, as a Weft kernel that is written for the subscripts."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from ._arrays import DTYPE_NAMES, ML_DTYPES, TYPE_OF_DTYPE_NAME, library_of
from ._kernel import Kernel
from ._native import ArgumentError
from ._program import kernel

Labels = tuple[str, ...]


def labels_of(term: str, rank: int) -> Labels:
    """A label for each axis. Those under the dots are numbered from the last, since that is how they broadcast."""
    match = re.fullmatch(r"([a-zA-Z]*)(\.\.\.)?([a-zA-Z]*)", term)
    if not match:
        raise ArgumentError(f"the subscripts {term!r} may hold only letters, and '...' once")
    before, dots, after = match.groups()
    unnamed = rank - len(before) - len(after)
    if unnamed < 0 or (unnamed and not dots):
        raise ArgumentError(f"the subscripts {term!r} do not fit an array of {rank} axes")
    return (*before, *map(str, reversed(range(unnamed))), *after)


def result_labels(term: str | None, operands: Sequence[Labels]) -> Labels:
    counts = Counter(label for labels in operands for label in labels)
    if term is None:
        term = "..." + "".join(sorted(label for label, count in counts.items() if count == 1 and label.isalpha()))
    unnamed = sum(label.isdigit() for label in counts)
    if unnamed and "..." not in term:
        raise ArgumentError("the result's subscripts need '...', since the operands have axes under theirs")
    labels = labels_of(term, len(term.replace("...", "")) + unnamed)
    for label in labels:
        if label not in counts or labels.count(label) > 1:
            raise ArgumentError(f"the result's subscript {label!r} is repeated, or is in no operand")
    return labels


def extents_of(operands: Sequence[Labels], shapes: Sequence[tuple[int, ...]]) -> dict[str, int]:
    extents: dict[str, int] = {}
    for labels, shape in zip(operands, shapes, strict=True):
        own: dict[str, int] = {}
        for label, size in zip(labels, shape, strict=True):
            known = own.setdefault(label, size)  # A diagonal does not broadcast.
            if known == size and size != 1 and extents.get(label, 1) != 1:
                known = extents[label]
            if known != size:
                raise ArgumentError(
                    f"the axes of {label if label.isalpha() else '...'!r} have {known} and {size} elements"
                )
            if extents.get(label, 1) == 1:
                extents[label] = size
    return extents


def result_type(types: Sequence[str]) -> str:
    if len(set(types)) == 1:
        return types[0]
    return TYPE_OF_DTYPE_NAME[
        np.result_type(*(DTYPE_NAMES["f32" if name in ML_DTYPES else name] for name in types)).name
    ]


def bracket(items: Sequence[object]) -> str:
    return f"[{','.join(map(str, items))}]" if items else ""


@functools.lru_cache(4096)
def einsum_kernel(
    subscripts: str, types: tuple[str, ...], shapes: tuple[tuple[int, ...], ...], math: str, arch: str | None
) -> Kernel:
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(shapes):
        raise ArgumentError(f"{subscripts!r} is for {len(terms)} operands, not {len(shapes)}")
    operands = [labels_of(term, len(shape)) for term, shape in zip(terms, shapes, strict=True)]
    kept = result_labels(right if arrow else None, operands)
    extents, result = extents_of(operands, shapes), result_type(types)

    inputs, factors = [], []
    for number, (labels, shape) in enumerate(zip(operands, shapes, strict=True)):
        places = [f"i{label}" if size == extents[label] else 0 for label, size in zip(labels, shape, strict=True)]
        read = f"x{number}{bracket(places)}"
        inputs.append(f"x{number}: {types[number]}{bracket(shape)}")
        factors.append(read if types[number] == result else f"{result}({read})")
    value = " * ".join(factors)
    if summed := [f"i{label}" for label in extents if label not in kept]:
        value = f"sum{bracket(summed)}({value})"
    output = f"y: {result}{bracket([extents[label] for label in kept])}"
    statement = f"y{bracket([f'i{label}' for label in kept])} = {value}"
    return kernel(f"kernel einsum({', '.join(inputs)}) -> ({output}) {{\n  {statement}\n}}", math=math, arch=arch)


def einsum(subscripts: str, /, *operands: Any, out: Any = None, math: str = "", arch: str | None = None) -> Any:
    """As numpy.einsum, for the arrays of any library. The compiler picks the order of the contractions."""
    arrays, views = [], []
    for operand in operands:
        array = operand if library_of(type(operand)) else np.asarray(operand)  # type: ignore[arg-type]
        library = library_of(type(array))  # type: ignore[arg-type]
        assert library
        arrays.append(array)
        views.append(library.view(array, False))
    types, shapes = tuple(view.type for view in views), tuple(tuple(view.shape) for view in views)
    return einsum_kernel(subscripts, types, shapes, math, arch)(*arrays, y=out)
