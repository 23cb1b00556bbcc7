"""libweft through ctypes: the declarations of weft/weft.h, and its statuses as exceptions."""

from __future__ import annotations

import ctypes
import os
import weakref
from collections.abc import Sequence
from ctypes import POINTER, c_char_p, c_double, c_int, c_int64, c_size_t, c_uint, c_uint64, c_void_p
from pathlib import Path
from typing import Any, ClassVar, TypeVar

MAX_RANK = 8
TYPE_NAMES = tuple("bool i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64 f8e4m3 f8e5m2 c64 c128".split())  # noqa: SIM905
OPTION_MATH, OPTION_DETERMINISTIC, OPTION_IGNORE_TUNED = 1, 2, 3
MATH_FLAGS = {"tf32": 1, "split": 2, "fast": 4}
ALL_THREADS = 1
SCHEDULE_ORIGINS = ("default", "given", "tuned")

Dims = c_int64 * MAX_RANK


class Error(Exception):
    """Any failure of Weft. `line` and `column` are its place in the program, from 1, or 0 if it has none."""

    line = 0
    column = 0


class SourceError(Error):
    """The program is wrong, or wrong for these sizes and types."""


class ArgumentError(Error, ValueError):
    """The call is wrong: a name, a shape, a type, an option."""


class ScheduleError(Error):
    """A schedule is malformed, or illegal for this kernel or device."""


class DeviceError(Error):
    """A driver, compiler or device is missing or has failed."""


class OutOfMemoryError(Error, MemoryError):
    """A size overflows, or does not fit in memory."""


class BoundsError(Error, IndexError):
    """A subscript fell outside its array at run time."""


class CheckError(Error):
    """A result differs from the interpreter's."""


class NotVerifiedError(CheckError):
    """A check found nothing wrong, but could not show that the result is right."""


class FileError(Error, OSError):
    """A file cannot be read or written."""


class FormatError(Error):
    """Stored data is damaged, truncated or of another kind."""


ERRORS: dict[int, type[Error]] = {
    1: SourceError,
    2: ArgumentError,
    3: ScheduleError,
    4: DeviceError,
    5: OutOfMemoryError,
    6: BoundsError,
    7: CheckError,
    8: FileError,
    9: FormatError,
    10: NotVerifiedError,
    11: Error,  # Interrupted: the KeyboardInterrupt is raised in its place.
}


def fields(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class Diag(ctypes.Structure):
    _fields_ = [*fields(c_int, "status line column"), ("message", ctypes.c_char * 1024)]


class Param(ctypes.Structure):
    _fields_ = [
        *fields(c_char_p, "name type_variable"),
        *fields(c_int, "type rank is_input is_output"),
        ("dim_texts", c_char_p * MAX_RANK),
        ("dims", Dims),
        ("output_position", c_int),
    ]


class ContextInfo(ctypes.Structure):
    _fields_ = [
        *fields(c_char_p, "target name arch"),
        *fields(c_int, "index is_gpu units"),
        *fields(c_int64, "memory_bytes cache_bytes"),
        ("peak_gbytes_per_s", c_double),
        ("passed_over", c_char_p),
    ]


class Sized(ctypes.Structure):
    _fields_: ClassVar[Sequence[Any]] = [("struct_bytes", c_size_t)]


class Description(Sized):
    _fields_ = [
        *fields(c_char_p, "source schedule explanation"),
        *fields(c_int, "origin launches uses_matrix_units"),
        *fields(c_int64, "workspace_bytes shared_bytes flops traffic_bytes"),
    ]


class Verdict(Sized):
    _fields_ = [*fields(c_int64, "elements compared undecided wrong"), ("worst", c_double), ("agreed", c_int64)]


class Measurement(Sized):
    _fields_ = [*fields(c_double, "median_us min_us max_us"), ("samples", c_int)]


StopCallback = ctypes.CFUNCTYPE(c_int, c_void_p)
ProgressCallback = ctypes.CFUNCTYPE(c_int, c_void_p, c_void_p)


class Tuning(Sized):
    _fields_ = [
        ("budget_seconds", c_double),
        ("seed", c_uint64),
        ("flags", c_uint),
        ("compilers", c_int),
        ("callback", ProgressCallback),
        ("callback_data", c_void_p),
    ]


class Tuned(Sized):
    _fields_ = [
        ("schedule", c_char_p),
        *fields(c_double, "default_us best_us elapsed_seconds"),
        *fields(c_int, "tried failed wrong was_cancelled was_remembered was_verified"),
        ("doubt", ctypes.c_char * 1024),
    ]


S = TypeVar("S", bound=Sized)


def sized(kind: type[S], **values: Any) -> S:
    return kind(ctypes.sizeof(kind), **values)


# Each of these returns a status and takes a weft_diag after the arguments that are listed.
FALLIBLE: dict[str, list[Any]] = {
    "program_parse": [c_char_p, c_char_p, c_size_t, POINTER(c_void_p)],
    "program_load": [c_char_p, POINTER(c_void_p)],
    "program_check": [c_void_p],
    "program_grad": [c_void_p, c_char_p, c_char_p, c_char_p, POINTER(c_void_p)],
    "program_find": [c_void_p, c_char_p, POINTER(c_int)],
    "context_open_as": [c_char_p, c_char_p, c_int, POINTER(c_void_p)],
    "context_synchronize": [c_void_p, c_uint],
    "set_package_path": [c_char_p],
    "options_create": [POINTER(c_void_p)],
    "options_set": [c_void_p, c_int, c_int64],
    "options_define": [c_void_p, c_char_p, c_char_p],
    "options_dynamic": [c_void_p, c_char_p],
    "options_schedule": [c_void_p, c_char_p],
    "options_schedule_file": [c_void_p, c_char_p],
    "family_create": [c_void_p, c_void_p, c_char_p, c_void_p, POINTER(c_void_p)],
    "family_synchronize": [c_void_p, c_void_p],
    "kernel_describe": [c_void_p, c_void_p, POINTER(Description)],
    "kernel_verify_until": [c_void_p, c_void_p, StopCallback, c_void_p, POINTER(Verdict)],
    "kernel_time": [c_void_p, c_void_p, c_double, c_uint, POINTER(Measurement)],
    "kernel_tune": [c_void_p, c_void_p, POINTER(Tuning), POINTER(Tuned)],
}

INFALLIBLE: dict[str, tuple[Any, list[Any]]] = {
    "version": (c_char_p, []),
    "program_text": (c_void_p, [c_void_p, POINTER(c_size_t)]),
    "options_schedule_text": (c_char_p, [c_void_p]),
    "program_kernel_name": (c_char_p, [c_void_p, c_int]),
    "program_param": (POINTER(Param), [c_void_p, c_int, c_int]),
    "context_describe": (POINTER(ContextInfo), [c_void_p]),
    "program_destroy": (None, [c_void_p]),
    "context_destroy": (None, [c_void_p]),
    "options_destroy": (None, [c_void_p]),
    "family_destroy_later": (None, [c_void_p]),
}


def load_library() -> ctypes.CDLL:
    loaded = ctypes.CDLL(str(Path(__file__).with_name("libweft.so.1")))
    fallible = {name: (c_int, [*arguments, POINTER(Diag)]) for name, arguments in FALLIBLE.items()}
    for name, (result, arguments) in (INFALLIBLE | fallible).items():
        function = getattr(loaded, f"weft_{name}")
        function.restype, function.argtypes = result, arguments
    return loaded


lib = load_library()


def make_error(status: int, line: int, column: int, message: bytes) -> Error:
    error = ERRORS.get(status, Error)(message.decode(errors="replace"))
    error.line, error.column = line, column
    return error


def call(function: Any, *arguments: Any) -> None:
    """Calls a fallible function, which runs without the interpreter's lock, and raises what it reports."""
    diag = Diag()
    if function(*arguments, ctypes.byref(diag)):
        raise make_error(diag.status, diag.line, diag.column, diag.message)


def text(value: str | os.PathLike[str]) -> bytes:
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise ArgumentError(f"{value!r} has a NUL character")
    return encoded


class Handle:
    """Owns what `create` makes. ctypes passes it as that pointer."""

    def __init__(self, create: Any, destroy: Any, *arguments: Any) -> None:
        self._as_parameter_ = c_void_p()
        call(create, *arguments, self._as_parameter_)
        self.address = self._as_parameter_.value
        # At exit a driver may be gone already, and another thread may still be in a launch.
        weakref.finalize(self, destroy, self._as_parameter_).atexit = False
