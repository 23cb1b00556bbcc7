"""One call: its values checked, its outputs made, and all of it in libweft's terms."""

from __future__ import annotations

import numbers
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from . import _native
from ._arrays import Library, NumPy, View, instance, library_of
from ._binding import Bindings, Parameter
from ._native import MAX_RANK, TYPE_NAMES, Argument, ArgumentError, Call, Dims, Handle, lib, sized

FULL_ALIGN_BYTES = 16  # libweft takes another variant for an address that is no multiple of this.
MAX_FORMS = 1024  # Dynamic sizes make forms without end, and one is cheap to make again.


@dataclass
class Form:
    """What calls with the same device, types, shapes, strides and alignment have in common."""

    kernel: Handle
    types: list[str]
    shapes: list[tuple[int, ...]]
    arguments: Any  # An array of Argument, to be copied and given addresses and numbers.
    workspace_bytes: int


def set_number(argument: Argument, parameter: Parameter, type_name: str, value: Any) -> None:
    if type_name[0] == "f" or type_name == "bf16" or not isinstance(value, (numbers.Integral, np.bool_)):
        argument.kind, argument.real = _native.REAL, float(value)
    elif int(value) in (range(2**64) if type_name == "u64" else range(-(2**63), 2**63)):
        argument.kind, argument.integer = _native.INTEGER, int(value)
    else:
        raise ArgumentError(f"{parameter.name} is {type_name}, which cannot hold {value}")


def array_argument(view: View) -> Argument:
    kind = _native.DENSE if view.strides is None else _native.STRIDED
    shape, strides = Dims(*view.shape), Dims(*(view.strides or ()))
    return Argument(kind, TYPE_NAMES.index(view.type), len(view.shape), view.address, shape, strides)


def make_form(bindings: Bindings, device: str, views: Sequence[View | None], needs_workspace: bool) -> Form:
    kernel = bindings.find(device, views)
    count = len(views)
    arguments = (Argument * count)(*(array_argument(view) if view else Argument(_native.INTEGER) for view in views))
    inputs = sum(parameter.is_input for parameter in bindings.parameters)
    outline = sized(Call, arguments=arguments, argument_count=inputs)
    form = Form(kernel, [], [], arguments, 0)
    for index, parameter in enumerate(bindings.parameters):
        dims = Dims()
        _native.call(lib.weft_kernel_shape, kernel, outline, index, dims)
        form.types.append(TYPE_NAMES[lib.weft_kernel_param(kernel, index).contents.type])
        form.shapes.append(tuple(dims[: len(parameter.dims)]))
        if parameter.is_output and not views[index]:
            arguments[index] = array_argument(View(form.types[index], form.shapes[index], None, 0))
    if needs_workspace:
        outline.argument_count = count
        description = sized(_native.Description)
        _native.call(lib.weft_kernel_describe, kernel, outline, description)
        form.workspace_bytes = description.workspace_bytes
    return form


class Site:
    """`values` has one item for each parameter: None for an output that is to be made. It gets those outputs."""

    def __init__(self, bindings: Bindings, forms: dict[Hashable, Form], values: list[Any]) -> None:
        self.values = values
        self.library: Library = instance(NumPy)
        self.like: Any = None  # The first array. The outputs are of its library, and on its device.
        self.device, self.stream = "cpu", 0
        self.views: list[View | None] = []
        for index, parameter in enumerate(bindings.parameters):
            try:
                self.views.append(self.look(index, parameter))
            except ArgumentError as error:
                raise ArgumentError(f"{parameter.name}: {error}") from None

        # A workspace from the library's allocator follows its streams, and its graph captures.
        self.is_asynchronous = self.library.has_streams and self.device != "cpu"
        layouts = [view and (*view[:3], view.address % FULL_ALIGN_BYTES) for view in self.views]
        key = (self.device, self.is_asynchronous, *layouts)
        form = forms.get(key)
        if form is None:
            if len(forms) >= MAX_FORMS:
                forms.clear()
            form = forms[key] = make_form(bindings, self.device, self.views, self.is_asynchronous)
        self.kernel = form.kernel
        self.call = self.make_call(bindings.parameters, form)

    def look(self, index: int, parameter: Parameter) -> View | None:
        value = self.values[index]
        library = library_of(type(value))  # type: ignore[arg-type]
        if library is None:
            is_number = isinstance(value, (float, int, np.bool_, numbers.Real))
            if (value is None and not parameter.is_input) or (
                is_number and not parameter.dims and not parameter.is_output
            ):
                return None
            wanted = "an array" if parameter.dims or parameter.is_output else "a number or an array of shape ()"
            raise ArgumentError(f"it takes {wanted}, not {type(value).__name__}")

        device = library.device(value)
        if self.like is None:
            self.like, self.library, self.device, self.stream = value, library, device, library.stream(device)
        elif device != self.device:
            raise ArgumentError(f"it is on {device}, but an earlier array is on {self.device}")
        elif library is not self.library and device != "cpu":
            raise ArgumentError(f"it is from {library.name}, whose streams are not those of {self.library.name}")
        if parameter.is_output and not library.is_mutable:
            if not parameter.is_input:
                raise ArgumentError(f"{library.name}'s arrays cannot be written; leave it out, and take the result")
            value = self.values[index] = value.copy()
        view = library.view(value, device, self.stream, parameter.is_output)
        if len(view.shape) > MAX_RANK:
            raise ArgumentError(f"it has {len(view.shape)} axes, and the most is {MAX_RANK}")
        return view

    def allocate(self, shape: tuple[int, ...], type_name: str) -> tuple[Any, View]:
        array = self.library.empty(shape, type_name, self.like)
        return array, self.library.view(array, self.device, self.stream, False)

    def make_call(self, parameters: Sequence[Parameter], form: Form) -> Call:
        arguments = type(form.arguments).from_buffer_copy(form.arguments)
        for index, view in enumerate(self.views):
            if view is None and parameters[index].is_output:
                self.values[index], view = self.allocate(form.shapes[index], form.types[index])
                self.views[index] = view
            if view is None:
                set_number(arguments[index], parameters[index], form.types[index], self.values[index])
            else:
                arguments[index].data = view.address
        call = sized(Call, arguments=arguments, argument_count=len(arguments), stream=self.stream)
        if form.workspace_bytes:
            self.workspace = self.allocate((form.workspace_bytes,), "u8")
            call.workspace, call.workspace_bytes = self.workspace[1].address, form.workspace_bytes
        return call
