"""Reading an array's address and layout through the DLPack protocol."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int32, c_int64, c_uint8, c_uint16, c_uint32, c_uint64, c_void_p
from typing import Any

from ._native import ArgumentError, fields

# By DLDeviceType. Pinned memory is the host's; managed memory is used from its GPU.
TARGETS = {1: "cpu", 2: "cuda", 3: "cpu", 10: "hip", 11: "cpu", 13: "cuda"}
TYPE_PREFIXES = {0: "i", 1: "u", 2: "f", 4: "bf", 5: "complex"}  # By DLDataTypeCode.
BYTE_TYPES = {6: "bool", 10: "f8e4m3", 12: "f8e5m2"}  # Likewise.
VERSION = (1, 0)  # Later minor versions keep the layout.
READ_ONLY, IS_COPIED = 1, 2  # DLPACK_FLAG_BITMASK_*.


class Tensor(ctypes.Structure):
    """DLTensor, with which a DLManagedTensor begins."""

    _fields_ = [
        ("data", c_void_p),
        *fields(c_int32, "device_type device_id ndim"),
        *fields(c_uint8, "code bits"),
        ("lanes", c_uint16),
        *fields(POINTER(c_int64), "shape strides"),
        ("byte_offset", c_uint64),
    ]

    def type_name(self) -> str:
        if self.lanes == 1 and self.code in BYTE_TYPES:
            return BYTE_TYPES[self.code]
        if self.lanes == 1 and self.code in TYPE_PREFIXES:
            return f"{TYPE_PREFIXES[self.code]}{self.bits}"
        return f"DLPack's type {self.code}, {self.lanes} x {self.bits} bits"


class VersionedTensor(ctypes.Structure):
    """DLManagedTensorVersioned. Another major version may change all that follows the deleter."""

    _fields_ = [
        *fields(c_uint32, "major minor"),
        *fields(c_void_p, "manager deleter"),
        ("flags", c_uint64),
        ("tensor", Tensor),
    ]


is_capsule = ctypes.PYFUNCTYPE(c_int, ctypes.py_object, c_char_p)(("PyCapsule_IsValid", ctypes.pythonapi))
capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


def device_of(array: Any) -> str:
    kind, index = array.__dlpack_device__()
    if int(kind) not in TARGETS:
        raise ArgumentError(f"it is on a device that Weft does not have (DLPack's type {int(kind)})")
    target = TARGETS[int(kind)]
    return target if target == "cpu" else f"{target}:{index}"


def export(array: Any, device: str, stream: int) -> object:
    # The protocol calls CUDA's default stream 1, and HIP's 0.
    where = {} if device == "cpu" else {"stream": stream or int(device.startswith("cuda"))}
    try:
        return array.__dlpack__(**where, max_version=VERSION)
    except TypeError:  # This is how the protocol finds a library that has no versions.
        return array.__dlpack__(**where)


def borrow(array: Any, device: str, stream: int, is_written: bool) -> tuple[Tensor, object]:
    """The array, ready for work on the stream, and the capsule that keeps it valid."""
    try:
        capsule = export(array, device, stream)
    except BufferError as error:
        raise ArgumentError(f"its library cannot share it: {error}") from None
    if is_capsule(capsule, b"dltensor"):
        return Tensor.from_address(capsule_pointer(capsule, b"dltensor")), capsule
    if not is_capsule(capsule, b"dltensor_versioned"):
        raise ArgumentError(f"its __dlpack__ gave {capsule!r}, which is no unused DLPack capsule")
    managed = VersionedTensor.from_address(capsule_pointer(capsule, b"dltensor_versioned"))
    if managed.major != VERSION[0]:
        raise ArgumentError(f"it comes in DLPack {managed.major}.{managed.minor}, and Weft reads version {VERSION[0]}")
    if is_written and managed.flags & READ_ONLY:
        raise ArgumentError("it is written, but the array is read-only")
    if is_written and managed.flags & IS_COPIED:
        raise ArgumentError("it is written, but its library shares only a copy of it")
    return managed.tensor, capsule
