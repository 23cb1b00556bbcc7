"""A kernel's parameters and options, and the contexts that they ask for."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

from . import _native
from ._arrays import TYPE_OF_DTYPE_NAME
from ._native import MATH_FLAGS, TYPE_NAMES, ArgumentError, Handle, call, lib, text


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
