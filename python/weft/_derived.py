"""The backward pass of a PyTorch operator that was given none."""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Any

import torch

from ._gradient import derive
from ._kernel import Kernel
from ._native import ArgumentError, Error

# Registers an operator with its name, its forward kernel, and its backward kernel or the reason that it has none.
Register = Callable[[str, Kernel, Kernel | Error], Callable[..., Any]]


class Derived:
    """Calls that need gradients go to another operator, which also gives what its backward kernel wants saved.

    There is one for each set of inputs that need a gradient, so that no other is worked out. It is derived when it is
    first called for.
    """

    def __init__(self, name: str, kernel: Kernel, register: Register) -> None:
        self._name, self._kernel, self._register = name, kernel, register
        self._operators: dict[tuple[tuple[str, ...], str], Callable[..., Any]] = {}
        self._lock = threading.Lock()

    def text(self) -> str:
        """What decides the operators, with all that the kernel imports."""
        try:
            return derive(self._kernel, None, "f32")[1].text
        except Error as error:
            return str(error)

    def _make(self, wrt: tuple[str, ...], saved_type: str) -> Callable[..., Any]:
        kernel = self._kernel
        places = "_".join(str(place) for place, parameter in enumerate(kernel.inputs) if parameter.name in wrt)
        name = f"{self._name}_{saved_type}_{places}"
        if saved_type == "complex":
            return self._register(
                name, kernel, ArgumentError(f"{self._name} has no derived gradient for complex values")
            )
        try:  # A schedule that was given is for the kernel as it stands.
            return self._register(name, *derive(kernel, wrt, None if kernel.options.schedule else saved_type))
        except Error as error:
            return self._register(name, kernel, error)

    def __call__(self, inputs: tuple[Any, ...]) -> Any:
        kernel = self._kernel
        tensors = {p.name: x for p, x in zip(kernel.inputs, inputs, strict=True) if isinstance(x, torch.Tensor)}
        dtypes = {tensor.dtype for tensor in tensors.values()}
        is_wide = torch.float64 in dtypes or "f64" in (
            *kernel.options.define.values(),
            *(p.type for p in kernel.parameters),
        )
        saved_type = "complex" if any(dtype.is_complex for dtype in dtypes) else "f64" if is_wide else "f32"
        key = tuple(name for name, tensor in tensors.items() if tensor.requires_grad), saved_type
        if key not in self._operators:
            with self._lock:
                if key not in self._operators:
                    self._operators[key] = self._make(*key)
        results = self._operators[key](*inputs)
        count = len(kernel.outputs)
        return results if not isinstance(results, tuple) else results[0] if count == 1 else results[:count]
