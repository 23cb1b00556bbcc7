"""A call that JAX is tracing becomes a custom call of XLA's, which src/python/xla.c handles."""

from __future__ import annotations

import functools
import hashlib
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import jax
import numpy as np

from . import _core
from ._arrays import Jax, as_number, library_of
from ._native import MAX_RANK, TYPE_NAMES, ArgumentError

if TYPE_CHECKING:
    from ._binding import Parameter
    from ._kernel import Kernel

TARGET = "weft"
CPU = -1  # In the place of a GPU's number.

jax.ffi.register_ffi_target(TARGET, _core.xla_handler(False), platform="cpu")
jax.ffi.register_ffi_target(TARGET, _core.xla_handler(True), platform="CUDA")

serial_numbers = itertools.count()


@functools.cache
def offer(kernel: Kernel) -> tuple[int, int]:
    """The kernel's key, and a device that it runs on. Nothing says yet which the compiled function will take.

    The key is the same in the next run of a script, so that JAX's own cache of compilations serves.
    """
    options = kernel.options
    gpus = [
        device.local_hardware_id for device in jax.local_devices() if "cuda" in device.client.platform_version.lower()
    ]
    devices = [] if options.interpret else gpus
    if not (devices and options.arch):
        devices.append(CPU)
    facts = ascii((kernel._program._text(), kernel.name, options, next(serial_numbers)))
    key = int.from_bytes(hashlib.sha256(facts.encode()).digest()[:8], "little", signed=True)
    for device in devices:
        _core.xla_offer(kernel, device, key)
    return key, devices[0]


def is_traced_number(parameter: Parameter, value: Any) -> bool:
    """Such a one takes its parameter's type, as it would outside jit."""
    return getattr(value, "weak_type", False) and not (value.shape or parameter.dims or parameter.is_output)


def outline(library: Jax, parameter: Parameter, value: Any) -> Any:
    if not parameter.is_input:
        raise ArgumentError("JAX's arrays cannot be written; leave it out, and take the result")
    if not library_of(value.__class__):
        return as_number(value, bool(parameter.dims) or parameter.is_output)
    type_name, shape = library.type_and_shape(value)
    library.dtype(type_name)  # JAX would round a NumPy array that is too wide for it.
    if len(shape) > MAX_RANK or not all(isinstance(size, int) for size in shape):
        raise ArgumentError(f"its shape must be at most {MAX_RANK} numbers, not {shape}")
    return TYPE_NAMES.index(type_name), *shape


def outline_all(library: Jax, kernel: Kernel, values: Sequence[Any]) -> list[Any]:
    inputs = []
    for parameter, value in zip(kernel.parameters, values, strict=True):
        try:
            if value is not None:
                inputs.append(outline(library, parameter, value))
        except ArgumentError as error:
            raise ArgumentError(f"{parameter.name}: {error}") from None
    return inputs


def with_typed_numbers(library: Jax, kernel: Kernel, device: int, values: Sequence[Any]) -> Sequence[Any]:
    places = [place for place, pair in enumerate(zip(kernel.inputs, values, strict=False)) if is_traced_number(*pair)]
    if not places:
        return values
    typed = [values[place].dtype.type(0).item() if place in places else value for place, value in enumerate(values)]
    parameters = _core.xla_outline(kernel, device, outline_all(library, kernel, typed))
    for place in places:
        typed[place] = values[place].astype(library.dtype(parameters[place][0]))
    return typed


def custom_call(library: Jax, kernel: Kernel, values: Sequence[Any]) -> dict[str, Any]:
    """The outputs, by name."""
    key, device = offer(kernel)
    inputs = outline_all(library, kernel, values)
    types, shapes, records = zip(*_core.xla_outline(kernel, device, inputs), strict=True)
    operands = [place for place, value in enumerate(inputs) if isinstance(value, tuple)]
    outputs = [place for place, parameter in enumerate(kernel.parameters) if parameter.is_output]
    call = jax.ffi.ffi_call(
        TARGET,
        [jax.ShapeDtypeStruct(shapes[place], library.dtype(types[place])) for place in outputs],
        input_output_aliases={operands.index(place): outputs.index(place) for place in outputs if place in operands},
        vmap_method="sequential",
    )
    words = np.frombuffer(np.int64(key).tobytes() + b"".join(records), np.int64)
    with jax.named_scope(kernel.name):
        results = call(*(values[place] for place in operands), call=words)
    return {kernel.parameters[place].name: result for place, result in zip(outputs, results, strict=True)}


@functools.cache
def gradient_of(kernel: Kernel, wrt: tuple[str, ...]) -> Kernel:
    return kernel.grad(wrt)


def differentiable(library: Jax, kernel: Kernel, numbers: dict[str, Any]) -> Any:
    """A function from the input arrays to the outputs, both by name. Its gradient is derived if JAX asks for it."""

    def call(arrays: dict[str, Any]) -> dict[str, Any]:
        return custom_call(library, kernel, [(arrays | numbers).get(parameter.name) for parameter in kernel.parameters])

    wrapped = jax.custom_vjp(call)

    def forward(primals: dict[str, Any]) -> tuple[Any, Any]:
        arrays = {name: primal.value for name, primal in primals.items()}
        outputs = wrapped(arrays)
        if not arrays.keys().isdisjoint(outputs) or any(map(jax.numpy.iscomplexobj, (arrays | outputs).values())):
            raise ArgumentError(f"{kernel.name} has complex values or updates in place, so it needs a jax.custom_vjp")
        wrt = tuple(p.name for p in kernel.inputs if p.name in primals and primals[p.name].perturbed)
        needed = {parameter.name for parameter in gradient_of(kernel, wrt).inputs}
        saved = {name: value for name, value in (arrays | outputs).items() if name in needed}
        return outputs, (saved, dict.fromkeys(wrt))  # Only a dict's keys can pass as names.

    def backward(residuals: Any, cotangents: dict[str, Any]) -> tuple[dict[str, Any]]:
        saved, wrt = residuals
        gradient = gradient_of(kernel, tuple(p.name for p in kernel.inputs if p.name in wrt))
        known = saved | numbers | {f"d{name}": value for name, value in cotangents.items()}
        results = gradient(*(materialised(known[parameter.name]) for parameter in gradient.inputs))
        found = dict(
            zip((p.name for p in gradient.outputs), results if isinstance(results, tuple) else (results,), strict=True)
        )
        return (
            {p.name: found[f"d{p.name}"] if p.name in wrt else None for p in kernel.inputs if p.name not in numbers},
        )

    wrapped.defvjp(forward, backward, symbolic_zeros=True)
    return wrapped


def materialised(value: Any) -> Any:
    is_zero = isinstance(value, jax.custom_derivatives.SymbolicZero)
    return jax.numpy.zeros(value.shape, value.dtype) if is_zero else value


def trace(library: Jax, kernel: Kernel, values: Sequence[Any]) -> Any:
    values = with_typed_numbers(library, kernel, offer(kernel)[1], values)
    outlines = outline_all(library, kernel, values)
    numbers, arrays = {}, {}
    for parameter, value, outlined in zip(kernel.inputs, values, outlines, strict=False):
        if isinstance(outlined, tuple):
            arrays[parameter.name] = jax.numpy.asarray(value)
        else:
            numbers[parameter.name] = outlined
    outputs = differentiable(library, kernel, numbers)(arrays)
    results = tuple(outputs[output.name] for output in kernel.outputs)
    return results[0] if len(results) == 1 else results
