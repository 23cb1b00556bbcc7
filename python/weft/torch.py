"""Kernels as PyTorch operators, for autograd, torch.compile and CUDA graphs."""

from __future__ import annotations

import ast
import functools
import hashlib
import operator
from collections.abc import Callable, Mapping
from typing import Any

import torch
import torch.compiler.config
from torch._library.autograd import make_autograd_impl
from torch.compiler import is_dynamo_compiling

from ._arrays import DTYPE_NAMES, PyTorch
from ._autocast import autocast
from ._binding import Parameter
from ._derived import Derived
from ._kernel import Kernel
from ._native import ArgumentError, Error

__all__ = ["register"]

OPERATIONS: dict[Any, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.floordiv,
    ast.Mod: operator.mod,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.USub: operator.neg,
    "min": torch.sym_min,
    "max": torch.sym_max,
}

AUTOCAST_KEYS = torch._C.DispatchKeySet(torch._C.DispatchKey.AutocastCPU).add(torch._C.DispatchKey.AutocastCUDA)

_pytorch = PyTorch()
_operators: dict[str, Operator] = {}
_digests: dict[str, str] = {}
_interceptions: dict[str, torch.library.Library] = {}


class Operator(torch.library.CustomOpDef):  # type: ignore[misc]
    """A custom operator that can be pickled and copied, as a module that holds it must be."""

    definition: tuple[str, Kernel, Kernel | None]
    directly: Callable[[tuple[Any, ...]], Any]
    derived: Derived | None = None

    def __call__(self, *inputs: Any, **named: Any) -> Any:
        if named or is_dynamo_compiling() or (result := self.directly(inputs)) is False:
            return self._opoverload(*inputs, **named)
        return result

    def __reduce__(self) -> tuple[Any, ...]:
        return restore, self.definition


def _evaluate(node: ast.expr, sizes: Mapping[str, Any]) -> Any:
    """A dim's value. It is computed here, and not by libweft, so that torch.compile's sizes stay symbolic."""
    match node:
        case ast.Constant(int(value)):
            return value
        case ast.Name(name) if name in sizes:
            return sizes[name]
        case ast.BinOp(left, op, right) if type(op) in OPERATIONS:
            return OPERATIONS[type(op)](_evaluate(left, sizes), _evaluate(right, sizes))
        case ast.UnaryOp(op, operand) if type(op) in OPERATIONS:
            return OPERATIONS[type(op)](_evaluate(operand, sizes))
        case ast.Call(ast.Name(name), [left, right]) if name in OPERATIONS:
            return OPERATIONS[name](_evaluate(left, sizes), _evaluate(right, sizes))
    raise ArgumentError(f"an operator's output cannot have {ast.unparse(node)} in a dim")


def _results(kernel: Kernel) -> list[Parameter]:
    """An operator may not return its inputs, so those that are updated in place are left out."""
    return [output for output in kernel.outputs if not output.is_input]


def _pack(values: list[Any]) -> Any:
    return None if not values else values[0] if len(values) == 1 else tuple(values)


def _unpack(value: Any) -> tuple[Any, ...]:
    return value if isinstance(value, tuple) else (value,)


def _fake_results(kernel: Kernel, inputs: tuple[Any, ...]) -> Any:
    dtypes = {name: getattr(torch, dtype) for name, dtype in DTYPE_NAMES.items()}
    sizes: dict[str, Any] = {}
    tensors = [(p, value) for p, value in zip(kernel.inputs, inputs, strict=True) if isinstance(value, torch.Tensor)]
    for parameter, tensor in tensors:
        dtypes.setdefault(parameter.type, tensor.dtype)
        sizes.update(zip(parameter.dims, tensor.shape, strict=False))
    for name, spelled in kernel.options.define.items():
        if spelled in DTYPE_NAMES:
            dtypes[name] = dtypes[spelled]
        elif spelled.lstrip("-").isdigit():
            sizes[name] = int(spelled)
    results = []
    for result in _results(kernel):
        shape = [
            sizes[dim] if dim in sizes else _evaluate(ast.parse(f"({dim})", mode="eval").body, sizes)
            for dim in result.dims
        ]
        results.append(tensors[0][1].new_empty(shape, dtype=dtypes[result.type]))
    return _pack(results)


def _is_tensor(parameter: Parameter) -> bool:
    return bool(parameter.dims) or parameter.is_output


def _has_derivatives(dtype: torch.dtype) -> bool:
    return bool(dtype.is_floating_point or dtype.is_complex)


def _check_derivatives(name: str, kernel: Kernel, inputs: tuple[Any, ...]) -> None:
    """Refuses the calls in which PyTorch's custom operators would lose a derivative, or give no clear reason."""
    tensors = [(p, value) for p, value in zip(kernel.inputs, inputs, strict=True) if isinstance(value, torch.Tensor)]
    writes_floats = any(p.is_output and _has_derivatives(tensor.dtype) for p, tensor in tensors)
    for parameter, tensor in tensors:
        if _pytorch.has_tangent(tensor):
            raise ArgumentError(f"{parameter.name} has a tangent, but {name} has no forward-mode derivative")
        if not (tensor.requires_grad and torch.is_grad_enabled()):
            continue
        if writes_floats:
            raise ArgumentError(
                f"the gradient of {parameter.name} would be lost, since {name} updates an input in place; "
                "detach it, or call the operator under torch.no_grad()"
            )
        if torch._C._are_functorch_transforms_active():
            raise ArgumentError(f"torch.func cannot differentiate {name}; use torch.autograd")


def _direct_call(made: Any, name: str, operate: Callable[[tuple[Any, ...]], Any]) -> Callable[[tuple[Any, ...]], Any]:
    """Gives a call's results without the dispatcher, whose trips through Python cost more than a launch; or False."""

    def forward(ctx: Any, *inputs: Any) -> Any:
        results = operate(inputs)
        made._setup_context_fn(ctx=ctx, inputs=inputs, output=results)
        return results

    methods = {"forward": staticmethod(forward), "backward": staticmethod(lambda *given: made._backward_fn(*given))}
    function: Any = type(name.replace("::", "_"), (torch.autograd.Function,), methods)

    def directly(inputs: tuple[Any, ...]) -> Any:
        if (results := operate(inputs)) is not True:
            return results
        if made.derived:
            return made.derived(inputs)
        return made._setup_context_fn is not None and function.apply(*inputs)

    return directly


def _intercept(made: Any, name: str, kernel: Kernel) -> torch.library.Library:
    """Works in the dispatcher, so that it holds for torch.ops and for traced graphs too, while the result lives."""
    overload = made._opoverload
    differentiate = make_autograd_impl(overload, made)

    def check_and_differentiate(keys: Any, *inputs: Any) -> Any:
        if (results := made.directly(inputs)) is not False:
            return results
        _check_derivatives(name, kernel, inputs)
        if made.derived and torch.is_grad_enabled() and torch._C._any_requires_grad(*inputs):
            return made.derived(inputs)
        return differentiate(keys, *inputs)

    def cast(*inputs: Any) -> Any:
        with torch._C._ExcludeDispatchKeyGuard(AUTOCAST_KEYS):
            return overload(*autocast(_pytorch.dtypes, kernel.inputs, kernel.options.define, inputs))

    library = torch.library.Library(overload.namespace, "FRAGMENT")
    for device in ("CPU", "CUDA"):  # These come before the custom operator's own, which is for all devices.
        library.impl(overload, check_and_differentiate, f"Autograd{device}", with_keyset=True)
        library.impl(overload, cast, f"Autocast{device}")
    return library


def _operator(name: str, kernel: Kernel, in_memory: frozenset[str]) -> Any:
    arguments = []
    are_tensors = tuple(_is_tensor(parameter) or parameter.name in in_memory for parameter in kernel.inputs)
    for place, (parameter, is_tensor) in enumerate(zip(kernel.inputs, are_tensors, strict=True)):
        kind = f"Tensor(a{place}!)" if parameter.is_output else "Tensor" if is_tensor else "Scalar"
        arguments.append(f"{kind} x{place}")  # A kernel's own names may be keywords of Python or of a schema.
    results = ", ".join("Tensor" for _ in _results(kernel))
    schema = f"({', '.join(arguments)}) -> {results if results == 'Tensor' else f'({results})'}"

    def run(*inputs: Any) -> Any:
        with torch.no_grad():
            outputs = zip(kernel.outputs, _unpack(kernel(*inputs)), strict=True)
        return _pack([value for output, value in outputs if not output.is_input])

    updated = [f"x{place}" for place, parameter in enumerate(kernel.inputs) if parameter.is_output]
    if replaced := _interceptions.pop(name, None):
        replaced._destroy()
    made = torch.library.custom_op(name, run, mutates_args=updated, schema=schema)
    made.__class__, made.directly = Operator, _direct_call(made, name, functools.partial(kernel._operate, are_tensors))
    made.register_fake(lambda *inputs: _fake_results(kernel, inputs))
    _interceptions[name] = _intercept(made, name, kernel)
    return made


def _check_backward(forward: Kernel, backward: Kernel) -> None:
    if any(parameter.is_output for parameter in (*forward.inputs, *backward.inputs)):
        raise ArgumentError("PyTorch cannot differentiate an operator that updates an input in place")
    offered = [*(p.name for p in forward.parameters), *(f"d{p.name}" for p in forward.outputs)]
    wanted = [f"d{p.name}" for p in forward.inputs if _is_tensor(p)]
    for parameter in backward.parameters:
        role, names = ("input", offered) if parameter.is_input else ("output", wanted)
        if parameter.name not in names:
            raise ArgumentError(f"the {role} {parameter.name} of {backward.name} must be one of: {', '.join(names)}")


def _register_backward(made: Any, name: str, forward: Kernel, backward: Kernel) -> None:
    scalar_results = frozenset(prefix + output.name for output in forward.outputs for prefix in ("", "d"))
    gradient_operator = _operator(f"{name}_backward", backward, scalar_results)
    needed = [parameter.name for parameter in backward.inputs]

    def remember(ctx: Any, inputs: tuple[Any, ...], output: Any) -> None:
        values = zip(forward.parameters, (*inputs, *_unpack(output)), strict=True)
        kept = {parameter.name: value for parameter, value in values if parameter.name in needed}
        ctx.numbers = {name: value for name, value in kept.items() if not isinstance(value, torch.Tensor)}
        ctx.tensor_names = [name for name in kept if name not in ctx.numbers]
        ctx.save_for_backward(*(kept[name] for name in ctx.tensor_names))
        ctx.set_materialize_grads(False)  # None then tells an unused output from one whose gradient is zero.
        ctx.outputs = [(value.shape, value.dtype, value.device) for value in _unpack(output)]

    def differentiate(ctx: Any, *output_gradients: Any) -> tuple[Any, ...]:
        values = ctx.numbers | dict(zip(ctx.tensor_names, ctx.saved_tensors, strict=True))
        for p, gradient, (shape, dtype, device) in zip(forward.outputs, output_gradients, ctx.outputs, strict=True):
            if f"d{p.name}" in needed:
                values[f"d{p.name}"] = torch.zeros(shape, dtype=dtype, device=device) if gradient is None else gradient
            elif gradient is not None and _has_derivatives(dtype):
                raise ArgumentError(f"{p.name} has a gradient, but {backward.name} takes no d{p.name}; detach {p.name}")
        results = _unpack(gradient_operator(*(values[name] for name in needed)))
        gradients = {p.name: gradient for p, gradient in zip(backward.outputs, results, strict=True)}
        for parameter, is_needed in zip(forward.inputs, ctx.needs_input_grad, strict=True):
            if is_needed and f"d{parameter.name}" not in gradients:
                raise ArgumentError(f"{parameter.name} needs a gradient, but {backward.name} has no d{parameter.name}")
        return tuple(gradients.get(f"d{parameter.name}") for parameter in forward.inputs)

    def refuse(ctx: Any, *gradients: Any) -> None:
        raise ArgumentError(f"{name} has no second derivative")

    made.register_autograd(differentiate, setup_context=remember)
    gradient_operator.register_autograd(refuse)


def _register_derived(name: str, forward: Kernel, backward: Kernel | Error) -> Any:
    """A gradient that cannot be derived is refused only if it is asked for."""

    def refuse(ctx: Any, *gradients: Any) -> None:
        assert isinstance(backward, Error)
        raise backward

    made = _operator(name, forward, frozenset())
    if isinstance(backward, Error):
        made.register_autograd(refuse)
    else:
        _register_backward(made, name, forward, backward)
    return made


def _tag_compiled_graphs(name: str, definition: str) -> None:
    """torch.compile's cache knows an operator only by its name, and would reuse the graphs of an earlier one."""
    _digests[name] = hashlib.sha256(ascii(definition).encode()).hexdigest()
    users_tag = torch.compiler.config.cache_key_tag.partition(" weft:")[0]
    ours = hashlib.sha256(ascii(sorted(_digests.items())).encode()).hexdigest()
    torch.compiler.config.cache_key_tag = f"{users_tag} weft:{ours}"


def register(name: str, kernel: Kernel, backward: Kernel | None = None) -> Callable[..., Any]:
    """Makes the operator `name`, such as "mine::linear", which takes the kernel's inputs in order.

    Without `backward`, the gradient is derived. The parameters of one that is given are matched by name. It may read
    any input X or output Y of the kernel, and dY, the gradient of an output. It gives dX for each input that is to
    have a gradient.
    """
    if not any(map(_is_tensor, kernel.inputs)):
        raise ArgumentError(f"{kernel.name} needs an array among its inputs, to say which device it runs on")
    if backward:
        _check_backward(kernel, backward)
    made = _operator(name, kernel, frozenset())
    if backward:
        _register_backward(made, name, kernel, backward)
    elif not any(parameter.is_output for parameter in kernel.inputs):
        made.derived = Derived(name, kernel, _register_derived)
    made.definition = name, kernel, backward
    _operators[name] = made
    _tag_compiled_graphs(name, _digest(kernel, backward) + (made.derived.text() if made.derived else ""))
    return _operators[name]


def _digest(*kernels: Kernel | None) -> str:
    facts = [kernel and (kernel._program._text(), kernel.name, kernel.options) for kernel in kernels]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:12]


def restore(name: str, kernel: Kernel, backward: Kernel | None) -> Callable[..., Any]:
    """Unpickles an operator. It takes another name if this process has given its own to different kernels."""
    known = _operators.get(name)
    if known is None:
        return register(name, kernel, backward)
    digest = _digest(kernel, backward)
    return known if _digest(*known.definition[1:]) == digest else restore(f"{name}_{digest}", kernel, backward)
