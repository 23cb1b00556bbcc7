"""The structs and functions of weft/bwc.h."""

from __future__ import annotations

import ctypes
from ctypes import POINTER, c_double, c_int, c_int64, c_size_t, c_void_p
from typing import Any

from .._native import Diag, Sized, fields, lib

AXES = 4


class Field(Sized):
    _fields_ = [
        ("type", c_int),
        ("size", c_int64 * AXES),
        *fields(c_int, "parameters rank"),
        ("values", c_void_p),
        *fields(c_int, "is_on_device is_big_endian"),
    ]


class Buffer(ctypes.Structure):
    _fields_ = [("bytes", c_void_p), ("size_bytes", c_size_t), ("is_on_device", c_int)]


class Settings(Sized):
    _fields_ = [
        ("rates", POINTER(c_double)),
        *fields(c_int, "rate_count has_max_error has_fill"),
        *fields(c_double, "max_error fill"),
        *fields(c_int, "is_fast is_resilient"),
        ("tile", c_int64 * AXES),
        ("has_levels", c_int),
        *fields(c_int * AXES, "levels block precinct"),
        ("q", c_int),
        *fields(c_void_p, "aux comment"),
        *fields(c_size_t, "aux_bytes comment_bytes"),
        *fields(c_double, "relative_error psnr"),
        ("is_chunk", c_int),
    ]


class Selection(Sized):
    _fields_ = [*fields(c_int, "layers reduce"), *fields(c_int64 * AXES, "start count"), ("is_centred", c_int)]


class Info(Sized):
    _fields_ = [
        ("field", POINTER(Field)),
        ("settings", POINTER(Settings)),
        *fields(c_int, "has_checksums has_odd_tiles has_tiles_along_t is_compact"),
    ]


_SIGNATURES: dict[str, list[Any]] = {
    "create": [c_void_p, POINTER(c_void_p)],
    "bound": [POINTER(Field), POINTER(Settings), POINTER(c_size_t)],
    "compress": [c_void_p, POINTER(Field), POINTER(Settings), Buffer, POINTER(c_size_t)],
    "inspect": [c_void_p, Buffer, POINTER(Selection), POINTER(Info)],
    "decompress": [c_void_p, Buffer, POINTER(Selection), POINTER(Field)],
}
for _name, _arguments in _SIGNATURES.items():
    getattr(lib, f"weft_bwc_{_name}").argtypes = [*_arguments, POINTER(Diag)]
lib.weft_bwc_is_stream.argtypes = [c_void_p, c_size_t]
lib.weft_bwc_destroy.argtypes = [c_void_p]
lib.weft_bwc_set_stream.argtypes = [c_void_p, c_void_p]
