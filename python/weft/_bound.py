"""A call that is checked once, and then repeated."""

from __future__ import annotations

from ctypes import byref
from typing import TYPE_CHECKING, Any

from ._arrays import Guard, library_of
from ._native import ArgumentError, Diag, bare_launch, error_of
from ._site import Site

if TYPE_CHECKING:
    from ._kernel import Kernel


class Bound:
    """It uses libweft's workspace, which a captured graph keeps when the bound call is gone."""

    __slots__ = ("__weakref__", "arguments", "diag", "guards", "kernel", "pins", "result", "site", "values")

    def __init__(self, kernel: Kernel, values: list[Any]) -> None:
        site = Site(kernel._bindings, list(values), is_bound=True)
        made = site.values if site.library.is_mutable else values
        self.kernel = kernel
        self.values = [new if given is None else given for given, new in zip(values, made, strict=True)]
        self.guards: list[tuple[str, Guard]] = []
        self.pins: list[object] = []
        self.site: Site | None = None
        for parameter, value in zip(kernel.parameters, site.values, strict=True):
            if library := library_of(type(value)):  # type: ignore[arg-type]
                if not library.can_be_bound:
                    return
                self.pins.append(library.pin(value, site.device))
                try:
                    if guard := library.guard(value, parameter.is_output):
                        self.guards.append((parameter.name, guard))
                except ArgumentError as error:
                    raise ArgumentError(f"{parameter.name}: {error}") from None
        self.site, self.result, self.diag = site, site.result(kernel._output_places), Diag()
        self.arguments = site.kernel._as_parameter_, byref(site.call), byref(self.diag)

    def __call__(self) -> Any:
        if self.site is None:
            return self.kernel._run(list(self.values))
        for name, guard in self.guards:
            try:
                guard()
            except ArgumentError as error:
                raise ArgumentError(f"{name}: {error}") from None
        if bare_launch(*self.arguments):
            raise error_of(self.diag)
        return self.result

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy is bound to the copies of the arrays."""
        return Bound, (self.kernel, self.values)
