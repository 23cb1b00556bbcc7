"""The subscripts of an einsum, in either of NumPy's forms, as a label for each axis."""

from __future__ import annotations

import functools
import operator
import re
import string
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from ._native import ArgumentError

LETTERS = string.ascii_uppercase + string.ascii_lowercase  # In the order of the numbers in a sublist.

Labels = tuple[str, ...]
Shape = tuple[int, ...]


class Contraction(NamedTuple):
    operands: tuple[Labels, ...]
    result: Labels


def spell_sublist(sublist: Iterable[Any]) -> str:
    try:
        labels = [label if label is Ellipsis else operator.index(label) for label in sublist]
    except TypeError:
        raise ArgumentError(f"a sublist holds integers and ..., which {sublist!r} does not") from None
    if not all(label is Ellipsis or 0 <= label < len(LETTERS) for label in labels):
        raise ArgumentError(f"the numbers of a sublist are from 0 to {len(LETTERS) - 1}, unlike those of {sublist!r}")
    return "".join("..." if label is Ellipsis else LETTERS[label] for label in labels)


def separate(arguments: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and the operands."""
    if len(arguments) < 2:
        raise ArgumentError("einsum takes subscripts and operands, or operands that are each followed by a sublist")
    if isinstance(arguments[0], (str, bytes)):
        return arguments[0] if isinstance(arguments[0], str) else arguments[0].decode("latin-1"), arguments[1:]
    terms = ",".join(map(spell_sublist, arguments[1::2]))
    return f"{terms}->{spell_sublist(arguments[-1])}" if len(arguments) % 2 else terms, arguments[:-1:2]


def labels_of(term: str, rank: int) -> Labels:
    """Those under the dots are numbered from the last, since that is how they broadcast."""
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


@functools.lru_cache(4096)
def parse(subscripts: str, ranks: tuple[int, ...]) -> Contraction:
    left, arrow, right = subscripts.replace(" ", "").partition("->")
    terms = left.split(",")
    if len(terms) != len(ranks):
        raise ArgumentError(f"{subscripts!r} is for {len(terms)} operands, not {len(ranks)}")
    operands = tuple(map(labels_of, terms, ranks))
    return Contraction(operands, result_labels(right if arrow else None, operands))


def extents_of(operands: Sequence[Labels], shapes: Sequence[Shape]) -> dict[str, int]:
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
