"""Derived gradients, as kernels with the options of the kernel that they come from."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import asdict, replace

from ._kernel import Kernel
from ._native import Handle, lib, text
from ._program import Program, words

DECLARATION = re.compile(r"^(?:kernel|fn|const) (\w+)(?:.|\n(?!kernel |fn |const ))*", re.MULTILINE)


def _words_under(program: Program, name: str) -> set[str]:
    """The names in a kernel of a derived program, and in the declarations that it uses."""
    declared = {found[1]: set(re.findall(r"\w+", found[0])) for found in DECLARATION.finditer(program._text())}
    used, pending = set(), {name}
    while pending:
        used.add(word := pending.pop())
        pending |= declared.get(word, set()) - used
    return used


def _with_options(program: Program, name: str, model: Kernel) -> Kernel:
    """A kernel refuses a size or a constant that it does not use, and another's schedule."""
    used = _words_under(program, name)
    define = {word: value for word, value in model.options.define.items() if word in used}
    dynamic = tuple(word for word in model.options.dynamic if word in used)
    return program.kernel(name, **asdict(replace(model.options, define=define, dynamic=dynamic, schedule=None)))


def derive(kernel: Kernel, wrt: str | Iterable[str] | None, saved_type: str | None) -> tuple[Kernel, Kernel]:
    """The forward kernel, which is the one given unless it saves statistics, and the backward one."""
    names = None if wrt is None else text(",".join(words(wrt)))
    arguments = kernel._program._handle, text(kernel.name), names, None if saved_type is None else text(saved_type)
    handle = Handle(lib.weft_program_grad, lib.weft_program_destroy, *arguments)
    program = Program(handle, f"<the gradient of {kernel.name}>")
    kernels = [_with_options(program, name, kernel) for name in program.names]
    return kernels[0] if len(kernels) > 1 else kernel, kernels[-1]
