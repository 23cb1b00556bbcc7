"""One call: its values checked, its outputs made, and all of it in libweft's terms."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from ctypes import byref, c_size_t
from typing import Any

import numpy as np

from . import _native
from ._arrays import Library, NumPy, View, instance, library_of
from ._autocast import autocast
from ._binding import Bindings, Form, Parameter
from ._exit import report_at_exit
from ._native import MAX_RANK, TYPE_NAMES, Argument, ArgumentError, Call, Dims, Handle, lib, sized

FULL_ALIGN_BYTES = 16  # libweft takes another variant for an address that is no multiple of this.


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


def workspace_bytes(kernel: Handle, outline: Call) -> int:
    size = c_size_t()
    _native.call(lib.weft_kernel_workspace, kernel, outline, size)
    return size.value


def make_form(bindings: Bindings, device: str, views: Sequence[View | None]) -> Form:
    kernel = bindings.find(device, views)
    arguments = (Argument * len(views))(
        *(array_argument(view) if view else Argument(_native.INTEGER) for view in views)
    )
    inputs = sum(parameter.is_input for parameter in bindings.parameters)
    outline = sized(Call, arguments=arguments, argument_count=inputs)
    form = Form(kernel, [], [], arguments)
    for index, parameter in enumerate(bindings.parameters):
        dims = Dims()
        _native.call(lib.weft_kernel_shape, kernel, outline, index, dims)
        form.types.append(TYPE_NAMES[lib.weft_kernel_param(kernel, index).contents.type])
        form.shapes.append(tuple(dims[: len(parameter.dims)]))
        if parameter.is_output and not views[index]:
            arguments[index] = array_argument(View(form.types[index], form.shapes[index], None, 0))
    return form


class Site:
    """`values` has one item for each parameter: None for an output that is to be made. It gets those outputs.

    A site that is to be bound is not autocast, since it would go on reading the copies.
    """

    def __init__(self, bindings: Bindings, values: list[Any], is_bound: bool = False) -> None:
        self.parameters, self.values = bindings.parameters, values
        self.library: Library = instance(NumPy)
        self.like: Any = None  # The first array. The outputs are of its library, and on its device.
        self.device, self.stream = "cpu", 0
        self.written: list[tuple[Library, Any]] = []  # Of the caller's arrays.
        self.views = self.look_at_all()
        if not is_bound and self.library.is_autocasting(self.device):
            self.values = autocast(self.parameters, bindings.options.define, values)
            self.views = self.look_at_all()

        self.is_asynchronous = self.library.has_streams and self.device != "cpu"
        layouts = [view and (*view[:3], view.address % FULL_ALIGN_BYTES) for view in self.views]
        key = (self.device, self.is_asynchronous, *layouts)
        if form := bindings.forms.get(key):
            form.was_used = True
        else:
            form = self.new_form(bindings)
            bindings.remember(key, form)
        self.form, self.kernel = form, form.kernel
        self.call = self.make_call()

    def new_form(self, bindings: Bindings) -> Form:
        form = make_form(bindings, self.device, self.views)
        if self.is_asynchronous:
            outline = sized(Call, arguments=form.arguments, argument_count=len(self.views), stream=self.stream)
            form.needs_workspace = workspace_bytes(form.kernel, outline) > 0
            context = bindings.options.context(self.device)
            bindings.gpus.add(context)
            report_at_exit(context)
        return form

    def look_at_all(self) -> list[View | None]:
        views = []
        for index, parameter in enumerate(self.parameters):
            try:
                views.append(self.look(index, parameter))
            except ArgumentError as error:
                raise ArgumentError(f"{parameter.name}: {error}") from None
        return views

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
        if parameter.is_output:
            if not parameter.is_input and not library.is_mutable:
                raise ArgumentError(f"{library.name}'s arrays cannot be written; leave it out, and take the result")
            value = self.values[index] = library.writable(value)
            self.written.append((library, value))
        view = library.view(value, device, self.stream, parameter.is_output)
        if len(view.shape) > MAX_RANK:
            raise ArgumentError(f"it has {len(view.shape)} axes, and the most is {MAX_RANK}")
        return view

    def allocate(self, name: str, shape: tuple[int, ...], type_name: str) -> tuple[Any, View]:
        try:
            array = self.library.empty(shape, type_name, self.like)
            return array, self.library.view_new(array, type_name, self.device, self.stream)
        except ArgumentError as error:
            raise ArgumentError(f"{name}: {error}") from None

    def make_call(self) -> Call:
        form = self.form
        arguments = type(form.arguments).from_buffer_copy(form.arguments)
        for index, view in enumerate(self.views):
            parameter = self.parameters[index]
            if view is None and parameter.is_output:
                self.values[index], view = self.allocate(parameter.name, form.shapes[index], form.types[index])
                self.views[index] = view
            if view is None:
                set_number(arguments[index], parameter, form.types[index], self.values[index])
            else:
                arguments[index].data = view.address
        flags = _native.CALL_POLL if self.is_asynchronous else _native.CALL_POLL | _native.CALL_WAIT
        return sized(Call, arguments=arguments, argument_count=len(arguments), stream=self.stream, flags=flags)

    def prepare_to_run(self) -> None:
        for library, array in self.written:
            library.note_write(array)
        # A workspace from the library's allocator follows its streams, and its graph captures. The size is asked for
        # each time, since it changes when the kernel is tuned.
        if self.form.needs_workspace and (size := workspace_bytes(self.kernel, self.call)):
            self.workspace = self.allocate("the workspace", (size,), "u8")
            self.call.workspace, self.call.workspace_bytes = self.workspace[1].address, size

    def run(self) -> None:
        self.prepare_to_run()
        _native.call(_native.bare_launch, self.kernel._as_parameter_, byref(self.call))

    def result(self, places: Sequence[int]) -> Any:
        return self.values[places[0]] if len(places) == 1 else tuple(self.values[place] for place in places)
