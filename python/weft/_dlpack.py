"""Reading an array's address and layout through the DLPack protocol."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_char_p, c_int32, c_int64, c_uint8, c_uint16, c_uint64, c_void_p
from typing import Any

from ._native import ArgumentError, fields

# By DLDeviceType. Pinned memory is the host's; managed memory is used from its GPU.
TARGETS = {1: "cpu", 2: "cuda", 3: "cpu", 10: "hip", 11: "cpu", 13: "cuda"}
TYPE_PREFIXES = {0: "i", 1: "u", 2: "f", 4: "bf", 5: "complex"}  # By DLDataTypeCode.
BOOL_CODE = 6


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
        if self.lanes == 1 and self.code == BOOL_CODE:
            return "bool"
        if self.lanes == 1 and self.code in TYPE_PREFIXES:
            return f"{TYPE_PREFIXES[self.code]}{self.bits}"
        return f"DLPack's type {self.code}, {self.lanes} x {self.bits} bits"


capsule_pointer = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)(("PyCapsule_GetPointer", ctypes.pythonapi))


def device_of(array: Any) -> str:
    kind, index = array.__dlpack_device__()
    if int(kind) not in TARGETS:
        raise ArgumentError(f"it is on a device that Weft does not have (DLPack's type {int(kind)})")
    target = TARGETS[int(kind)]
    return target if target == "cpu" else f"{target}:{index}"


def borrow(array: Any, device: str, stream: int) -> tuple[Tensor, object]:
    """The array, ready for work on the stream, and the capsule that keeps it valid."""
    if device == "cpu":
        capsule = array.__dlpack__()
    else:  # The protocol calls CUDA's default stream 1, and HIP's 0.
        capsule = array.__dlpack__(stream=stream or int(device.startswith("cuda")))
    return Tensor.from_address(capsule_pointer(capsule, b"dltensor")), capsule
