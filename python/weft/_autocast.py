"""What torch.autocast does to a kernel's inputs.

Under it, tensors of 16 and 32 bits meet where the program has one type. A kernel does not say whether it can bear the
narrower, so they are promoted, as for PyTorch's operators of that kind. A type that is stated or defined is kept.
"""

from __future__ import annotations

import functools
import importlib
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from ._binding import Parameter

CAST_TYPES = ("f16", "bf16", "f32")  # As in PyTorch, f64 and the integers are left alone.


def autocast(
    all_dtypes: Mapping[str, Any], parameters: Sequence[Parameter], define: Mapping[str, str], values: Sequence[Any]
) -> list[Any]:
    torch = importlib.import_module("torch")
    dtypes = {name: all_dtypes[name] for name in CAST_TYPES}
    places_by_type: dict[str, list[int]] = {}
    for place, (parameter, value) in enumerate(zip(parameters, values, strict=True)):
        if isinstance(value, torch.Tensor) and value.dtype in dtypes.values():
            places_by_type.setdefault(define.get(parameter.type, parameter.type), []).append(place)

    cast = list(values)
    for name, places in places_by_type.items():
        if name not in all_dtypes:  # A type variable. What is written cannot be cast, so it decides.
            written = [values[place].dtype for place in places if parameters[place].is_output]
            dtypes[name] = functools.reduce(torch.promote_types, written or [values[place].dtype for place in places])
        for place in places:
            if name in dtypes and not parameters[place].is_output:
                cast[place] = values[place].to(dtypes[name])
    return cast
