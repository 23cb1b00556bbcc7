"""A call that is checked once, and then repeated."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from . import _core
from ._arrays import library_of

if TYPE_CHECKING:
    from ._kernel import Kernel


class Bound(_core.Site):
    """It uses libweft's workspace, which a captured graph keeps when the bound call is gone."""

    owner: Kernel
    named: dict[str, Any]
    pins: list[object]

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is bound to the copies of the arrays."""
        return bind, (self.owner, (), self.named)


def bind(kernel: Kernel, ordered: tuple[Any, ...], named: dict[str, Any]) -> Callable[[], Any]:
    bound = Bound(kernel, ordered, named, _core.IS_BOUND)
    names = [parameter.name for parameter in kernel.parameters]
    arrays = [(library, value) for value in bound.values if (library := library_of(value.__class__))]
    made = dict(zip(names, bound.values, strict=True)) if arrays[0][0].is_mutable else {}
    given = dict(zip(names, ordered, strict=False)) | {
        name: value for name, value in named.items() if value is not None
    }
    if not all(library.can_be_bound for library, _ in arrays):
        return functools.partial(kernel, **(made | given))
    bound.owner, bound.named, bound.pins = kernel, made, [library.pin(value) for library, value in arrays]
    return bound
