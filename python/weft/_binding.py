"""A kernel's parameters and options, and libweft's kernel for certain inputs."""

from __future__ import annotations

import functools
import os
import re
import sys
import warnings
import weakref
from collections import deque
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from . import _native
from ._arrays import TYPE_OF_DTYPE_NAME, View
from ._native import MATH_FLAGS, TYPE_NAMES, ArgumentError, Dims, Handle, call, lib, text

MAX_FORMS = 4096  # In the process. Each may keep a compiled kernel, and libweft keeps as many loaded.


@dataclass(frozen=True)
class Parameter:
    """A parameter as it is declared. `type` is a type's name or a type variable."""

    name: str
    type: str
    dims: tuple[str, ...]
    is_input: bool
    is_output: bool
    output_position: int  # Among the outputs as they are declared; -1 if it is no output.

    @staticmethod
    def of(param: _native.Param) -> Parameter:
        declared = param.type_variable.decode() if param.type_variable else TYPE_NAMES[param.type]
        dims = tuple(dim.decode() for dim in param.dim_texts[: param.rank])
        roles = bool(param.is_input), bool(param.is_output), param.output_position
        return Parameter(param.name.decode(), declared, dims, *roles)

    def __str__(self) -> str:
        return f"{self.name}: {self.type}" + (f"[{','.join(self.dims)}]" if self.dims else "")


def define_text(value: object) -> str:
    """A value of `define` as -D takes it. Any library's dtype stands for its type."""
    if isinstance(value, bool):
        return str(int(value))
    spelled = value.__name__ if isinstance(value, type) else str(value)
    return TYPE_OF_DTYPE_NAME.get(spelled.removeprefix("torch."), spelled)


def schedule_text(schedule: str | os.PathLike[str] | None) -> str | None:
    """A file is read once, since it may be gone when another shape comes, or in the process that unpickles."""
    if schedule is None or isinstance(schedule, str):
        return schedule
    options = Handle(lib.weft_options_create, lib.weft_options_destroy)
    call(lib.weft_options_schedule_file, options, text(schedule))
    return os.fsdecode(lib.weft_options_schedule_text(options))


@dataclass(frozen=True)
class Options:
    define: dict[str, str]
    dynamic: tuple[str, ...]
    math: tuple[str, ...]
    deterministic: bool
    schedule: str | None
    untuned: bool
    threads: int
    interpret: bool
    arch: str | None

    def __post_init__(self) -> None:
        for mode in self.math:
            if mode not in MATH_FLAGS:
                raise ArgumentError(f"math takes tf32, split or fast, not {mode!r}")

    def native(self) -> Handle:
        options = Handle(lib.weft_options_create, lib.weft_options_destroy)
        call(lib.weft_options_set, options, _native.OPTION_MATH, sum(MATH_FLAGS[mode] for mode in set(self.math)))
        call(lib.weft_options_set, options, _native.OPTION_DETERMINISTIC, bool(self.deterministic))
        call(lib.weft_options_set, options, _native.OPTION_IGNORE_TUNED, bool(self.untuned))
        for name, value in self.define.items():
            call(lib.weft_options_define, options, text(name), text(value))
        for name in self.dynamic:
            call(lib.weft_options_dynamic, options, text(name))
        if self.schedule is not None:
            call(lib.weft_options_schedule, options, text(self.schedule))
        return options

    def context(self, device: str) -> Handle:
        if self.interpret and device != "cpu":
            raise ArgumentError(f"the interpreter takes arrays in the host's memory, not on {device}")
        return open_context("ref" if self.interpret else device, self.threads if device == "cpu" else 0, self.arch)


@functools.cache
def open_context(target: str, threads: int, arch: str | None) -> Handle:
    call(lib.weft_set_package_path, b":".join(os.fsencode(Path(folder).absolute()) for folder in sys.path if folder))
    older = None if arch is None else text(arch)
    context = Handle(lib.weft_context_open_as, lib.weft_context_destroy, text(target), older, threads)
    if reason := lib.weft_context_describe(context).contents.passed_over:
        warnings.warn(reason.decode(errors="replace"), RuntimeWarning, stacklevel=2)
    return context


@dataclass
class Form:
    """What calls with the same device, types, shapes, strides and alignment have in common."""

    kernel: Handle
    types: list[str]
    shapes: list[tuple[int, ...]]
    arguments: Any  # An array of Argument, to be copied and given addresses and numbers.
    needs_workspace: bool = False  # From the allocator of the arrays' library.
    was_used: bool = False


# Every form in the process, oldest first. Each step on it is atomic: a lock could be held for ever in a forked child.
form_queue: deque[tuple[weakref.ref[Bindings], Hashable]] = deque()


def evict_forms() -> None:
    """Drops the oldest, but gives a second chance to one that has been used since its last turn."""
    while len(form_queue) >= MAX_FORMS:
        owner, key = form_queue.popleft()
        forms = bindings.forms if (bindings := owner()) else {}
        if (form := forms.get(key)) and form.was_used:
            form.was_used = False
            form_queue.append((owner, key))
        else:
            forms.pop(key, None)


class Bindings:
    """libweft's kernels for one declaration: one for each device, and each set of types and fixed sizes.

    One lasts while a form, a call or a bound call has it, or once it has been tuned.
    """

    def __init__(self, program: Handle, name: str, parameters: Sequence[Parameter], options: Options) -> None:
        self.program, self.name, self.parameters, self.options = program, name, parameters, options
        self.kernels: weakref.WeakValueDictionary[Hashable, Handle] = weakref.WeakValueDictionary()
        self.tuned: set[Handle] = set()
        self.forms: dict[Hashable, Form] = {}
        self.gpus: set[Handle] = set()  # The contexts in which calls are only enqueued.

    def remember(self, key: Hashable, form: Form) -> None:
        evict_forms()
        self.forms[key] = form
        form_queue.append((weakref.ref(self), key))

    def fixed_dims(self, parameter: Parameter, view: View) -> tuple[int, ...]:
        varies = [not set(re.findall(r"\w+", dim)).isdisjoint(self.options.dynamic) for dim in parameter.dims]
        return tuple(size for size, is_dynamic in zip(view.shape, varies, strict=False) if not is_dynamic)

    def find(self, device: str, views: Sequence[View | None]) -> Handle:
        inputs = [(p, view) for p, view in zip(self.parameters, views, strict=True) if p.is_input and view]
        key = (device, *((p.name, view.type, self.fixed_dims(p, view)) for p, view in inputs))
        if known := self.kernels.get(key):
            return known
        options = self.options.native()
        for parameter, view in inputs:
            shape = Dims(*view.shape)
            call(
                lib.weft_options_input,
                options,
                text(parameter.name),
                TYPE_NAMES.index(view.type),
                len(view.shape),
                shape,
            )
        context = self.options.context(device)
        made = Handle(
            lib.weft_kernel_create, lib.weft_kernel_destroy_later, context, self.program, text(self.name), options
        )
        return self.kernels.setdefault(key, made)
