"""Parsed programs."""

from __future__ import annotations

import itertools
import os
from collections.abc import Iterable, Mapping
from ctypes import c_int, c_size_t, string_at
from pathlib import Path
from typing import Any

from . import _native
from ._binding import Options, Parameter, define_text, schedule_text
from ._kernel import Kernel
from ._native import ArgumentError, Handle, lib


class Program:
    """The kernels of one .weft text. `program.gemm` is short for `program.kernel("gemm")`."""

    def __init__(self, handle: Handle, name: str) -> None:
        _native.call(lib.weft_program_check, handle)
        self._handle, self._name = handle, name
        names = (lib.weft_program_kernel_name(handle, index) for index in itertools.count())
        self.names: tuple[str, ...] = tuple(name.decode() for name in itertools.takewhile(bool, names))

    def _text(self) -> str:
        size = c_size_t()
        return string_at(lib.weft_program_text(self._handle, size), size.value).decode(errors="surrogateescape")

    def __reduce__(self) -> tuple[Any, ...]:
        return parse, (self._text(), self._name)

    def kernel(
        self,
        name: str | None = None,
        *,
        define: Mapping[str, object] | None = None,
        dynamic: str | Iterable[str] = (),
        math: str | Iterable[str] = (),
        deterministic: bool = False,
        schedule: str | os.PathLike[str] | None = None,
        untuned: bool = False,
        threads: int = 0,
        interpret: bool = False,
        arch: str | None = None,
    ) -> Kernel:
        """One kernel; the name may be left out if there is only one. The options are those of the command line.

        `schedule` is a schedule's text, or the `Path` of a file with one. `interpret` is `--target ref`. With
        `arch`, such as "sm_80", the CUDA GPU that has the arrays runs that older architecture's plans.
        """
        index = c_int()
        _native.call(lib.weft_program_find, self._handle, None if name is None else _native.text(name), index)
        params = (lib.weft_program_param(self._handle, index, param) for param in itertools.count())
        parameters = tuple(Parameter.of(param.contents) for param in itertools.takewhile(bool, params))
        defined = {name: define_text(value) for name, value in (define or {}).items()}
        options = Options(
            defined,
            words(dynamic),
            words(math),
            deterministic,
            schedule_text(schedule),
            untuned,
            threads,
            interpret,
            arch,
        )
        return Kernel(self, self.names[index.value], parameters, options)

    def __getattr__(self, name: str) -> Kernel:
        if name not in self.__dict__.get("names", ()):
            raise AttributeError(f"there is no kernel {name}; there are: {', '.join(self.__dict__.get('names', ()))}")
        return self.__dict__.setdefault(name, self.kernel(name))  # type: ignore[no-any-return]


def words(value: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(value.replace(",", " ").split() if isinstance(value, str) else value)


def parse(text: str, name: str = "<text>") -> Program:
    """Parses and checks a program. `name` stands for it in messages."""
    data = text.encode(errors="surrogateescape")
    return Program(Handle(lib.weft_program_parse, lib.weft_program_destroy, _native.text(name), data, len(data)), name)


def load(path: str | os.PathLike[str]) -> Program:
    """Parses and checks a .weft file."""
    return Program(Handle(lib.weft_program_load, lib.weft_program_destroy, _native.text(path)), os.fsdecode(path))


def library(name: str) -> Program:
    """One of the programs that come with Weft, such as "linalg"."""
    paths = {path.stem: path for path in Path(__file__).with_name("kernels").glob("*.weft")}
    if name not in paths:
        raise ArgumentError(f"Weft has no program {name!r}; it has: {', '.join(sorted(paths))}")
    return load(paths[name])


def kernel(text: str, name: str | None = None, **options: Any) -> Kernel:
    """Short for `parse(text).kernel(name, **options)`."""
    return parse(text).kernel(name, **options)
