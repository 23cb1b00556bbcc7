"""A contraction as a Weft kernel, or as several where it is past the limits of one."""

from __future__ import annotations

import functools
import math
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from ._arrays import Library, library_of
from ._kernel import Kernel
from ._native import MAX_RANK, ArgumentError
from ._program import kernel
from ._subscripts import Contraction, Labels, Shape, extents_of

MAX_SUMMED = 16  # The indices of one reduction.
MAX_FACTORS = 8  # The compiler orders the contraction of so many.
WIDE_TYPES = {"f8e4m3": "f32", "f8e5m2": "f32", "f16": "f32", "bf16": "f32"}  # What a read widens to by itself.

Facts = tuple[tuple[str, Shape], ...]  # Each operand's type and shape.
Path = Sequence[Sequence[int]]  # For each step, the operands that it takes. Its result goes to the end of the list.


class Settings(NamedTuple):
    type: str  # That of the arithmetic.
    result_type: str
    math: str
    arch: str | None


def library_for(array: Any) -> Library:
    library = library_of(array.__class__)
    assert library
    return library


def facts_of(operands: Sequence[Any], number_type: str) -> Facts:
    return tuple(
        library.type_and_shape(operand) if (library := library_of(operand.__class__)) else (number_type, ())
        for operand in operands
    )


def bracket(items: Sequence[object]) -> str:
    return f"[{','.join(map(str, items))}]" if items else ""


def converted(value: str, given: str, wanted: str) -> str:
    if wanted in (given, WIDE_TYPES.get(given)):
        return value
    if given[0] == "c" and wanted[0] != "c":
        return f"({value} != 0)" if wanted == "bool" else f"{wanted}(real({value}))"
    return f"{wanted}({value})"


@functools.lru_cache(1024)
def kernel_of(text: str, math_modes: str, arch: str | None) -> Kernel:
    return kernel(text, math=math_modes, arch=arch)


@functools.lru_cache(4096)
def kernel_for(contraction: Contraction, facts: Facts, settings: Settings) -> Kernel | None:
    """None if one kernel cannot do it well. Its sizes have names, so that those which keep changing become dynamic."""
    extents = extents_of(contraction.operands, [shape for _, shape in facts])
    numbers = {label: number for number, label in enumerate(extents)}
    summed = [f"i{numbers[label]}" for label in extents if label not in contraction.result]
    ranks = map(len, (*contraction.operands, contraction.result))
    if max(ranks) > MAX_RANK or len(summed) > MAX_SUMMED or len(facts) > MAX_FACTORS:
        return None
    inputs, factors = [], []
    for number, (labels, (type_name, shape)) in enumerate(zip(contraction.operands, facts, strict=True)):
        axes = [numbers[label] if size == extents[label] else None for label, size in zip(labels, shape, strict=True)]
        inputs.append(f"x{number}: {type_name}{bracket([1 if axis is None else f'N{axis}' for axis in axes])}")
        read = f"x{number}{bracket([0 if axis is None else f'i{axis}' for axis in axes])}"
        factors.append(converted(read, type_name, settings.type))
    value = f"sum{bracket(summed)}({' * '.join(factors)})" if summed else " * ".join(factors)
    if settings.result_type != settings.type:
        value = converted(f"{settings.type}({value})", settings.type, settings.result_type)
    kept = [numbers[label] for label in contraction.result]
    output = f"y: {settings.result_type}{bracket([f'N{axis}' for axis in kept])}"
    statement = f"y{bracket([f'i{axis}' for axis in kept])} = {value}"
    text = f"kernel einsum({', '.join(inputs)}) -> ({output}) {{\n  {statement}\n}}"
    return kernel_of(text, settings.math, settings.arch)


def greedy_path(contraction: Contraction, shapes: Sequence[Shape]) -> Path:
    """Each step takes the pair whose result frees the most memory, and an outer product only if there is no other."""
    extents, operands, path = extents_of(contraction.operands, shapes), list(map(set, contraction.operands)), []
    while len(operands) > 1:
        uses = Counter(label for labels in (*operands, contraction.result) for label in labels)
        choices = []
        for second, b in enumerate(operands):
            for first, a in enumerate(operands[:second]):
                kept = {label for label in a | b if uses[label] > (label in a) + (label in b)}
                made, *taken = (math.prod(extents[label] for label in labels) for labels in (kept, a, b))
                choices.append((a.isdisjoint(b), made - sum(taken), first, second, kept))
        *_, first, second, kept = min(choices)
        path.append((first, second))
        operands = [*(labels for place, labels in enumerate(operands) if place not in (first, second)), kept]
    return path


def follow(path: Path, contraction: Contraction, operands: Sequence[Any], settings: Settings, out: Any = None) -> Any:
    extents_of(contraction.operands, [shape for _, shape in facts_of(operands, settings.type)])
    waiting = list(zip(contraction.operands, operands, strict=True))
    for count, step in enumerate(path, 1):
        if not step or len(set(step)) < len(step) or not all(0 <= place < len(waiting) for place in step):
            raise ArgumentError(f"the step {tuple(step)} of the path does not fit {len(waiting)} operands")
        terms, taken = zip(*(waiting[place] for place in step), strict=True)
        waiting = [pair for place, pair in enumerate(waiting) if place not in step]
        if count == len(path) and not waiting:
            return contract(Contraction(terms, contraction.result), taken, settings, out)
        needed = {*contraction.result, *(label for labels, _ in waiting for label in labels)}
        kept = tuple(dict.fromkeys(label for labels in terms for label in labels if label in needed))
        if any(library_of(operand.__class__) for operand in taken):
            made = contract(Contraction(terms, kept), taken, settings._replace(result_type=settings.type))
        else:  # Numbers have no device, so they stay numbers.
            made = np.prod(taken).item()
        waiting.append((kept, made))
    raise ArgumentError(f"the path leaves {len(waiting)} operands")


def with_merged_axes(contraction: Contraction, operands: Sequence[Any], facts: Facts, settings: Settings) -> Any:
    """Labels that always occur together become one. The arrays' library copies an operand if its strides need that."""
    extents = extents_of(contraction.operands, [shape for _, shape in facts])
    terms = [
        tuple(label if size == extents[label] else "" for label, size in zip(labels, shape, strict=True))
        for labels, (_, shape) in zip(contraction.operands, facts, strict=True)
    ]
    groups: dict[tuple[int, ...], list[str]] = {}
    for label in dict.fromkeys((*contraction.result, *extents)):
        groups.setdefault(tuple(labels.count(label) for labels in (*terms, contraction.result)), []).append(label)
    merged: list[Labels] = []
    arrays = []
    for number, (labels, operand) in enumerate(zip(terms, operands, strict=True)):
        places = {label: [axis for axis, own in enumerate(labels) if own == label] for label in ("", *labels)}
        runs = [(group, turn) for counts, group in groups.items() for turn in range(counts[number])]
        order = [*(places[label][turn] for group, turn in runs for label in group), *places[""]]
        shape = tuple(math.prod(extents[label] for label in group) for group, _ in runs)
        merged.append(tuple(group[0] for group, _ in runs))
        arrays.append(library_for(operand).permute(operand, order).reshape(shape) if labels else operand)
    kept = [group for counts, group in groups.items() if counts[-1]]
    simpler = Contraction(tuple(merged), tuple(group[0] for group in kept))
    if not (found := kernel_for(simpler, facts_of(arrays, settings.type), settings)):
        raise ArgumentError(f"its diagonals leave an operand with more than {MAX_RANK} axes")
    labels_made = [label for group in kept for label in group]
    result = found(*arrays).reshape(tuple(extents[label] for label in labels_made))
    return library_for(result).permute(result, [labels_made.index(label) for label in contraction.result])


def contract(contraction: Contraction, operands: Sequence[Any], settings: Settings, out: Any = None) -> Any:
    facts = facts_of(operands, settings.type)
    if found := kernel_for(contraction, facts, settings):
        try:
            return found(*operands, y=out)
        except ArgumentError as error:
            if out is None or "may not overlap" not in str(error):
                raise
        result = found(*operands)
    elif len(operands) > 2:
        return follow(greedy_path(contraction, [shape for _, shape in facts]), contraction, operands, settings, out)
    else:
        result = with_merged_axes(contraction, operands, facts, settings)
    if out is None:
        return result
    if tuple(out.shape) != tuple(result.shape):
        raise ArgumentError(f"out must have the shape {tuple(result.shape)}, not {tuple(out.shape)}")
    out[...] = result
    return out
