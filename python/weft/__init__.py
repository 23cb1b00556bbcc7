"""Weft turns index notation into checked, tuned kernels for GPUs and CPUs.

>>> rows = weft.kernel("kernel rows(A: T[M,N]) -> (s: T[M]) { s[i] = sum[j](A[i,j]) }")
>>> rows(numpy.ones((2, 3)))
array([3., 3.])
"""

from . import bwc
from ._binding import Parameter
from ._einsum import einsum, tensordot, transpose
from ._kernel import Kernel, Plan, Timing, Tuned, Verdict
from ._native import (
    ArgumentError,
    BoundsError,
    CheckError,
    DeviceError,
    Error,
    FileError,
    FormatError,
    NotVerifiedError,
    OutOfMemoryError,
    ScheduleError,
    SourceError,
)
from ._native import lib as _lib
from ._program import Program, kernel, library, load, parse

__version__: str = _lib.weft_version().decode()

__all__ = [
    "ArgumentError",
    "BoundsError",
    "CheckError",
    "DeviceError",
    "Error",
    "FileError",
    "FormatError",
    "Kernel",
    "NotVerifiedError",
    "OutOfMemoryError",
    "Parameter",
    "Plan",
    "Program",
    "ScheduleError",
    "SourceError",
    "Timing",
    "Tuned",
    "Verdict",
    "bwc",
    "einsum",
    "kernel",
    "library",
    "load",
    "parse",
    "tensordot",
    "transpose",
]
