"""The codecs that the benchmark runs beside ours, through their C libraries."""

from __future__ import annotations

import ctypes
import ctypes.util
from collections.abc import Iterator
from contextlib import contextmanager
from ctypes import c_char_p, c_double, c_int, c_size_t, c_uint8, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def declare(library: ctypes.CDLL, functions: dict[str, tuple[Any, ...]]) -> ctypes.CDLL:
    for name, (result, *arguments) in functions.items():
        getattr(library, name).restype, getattr(library, name).argtypes = result, arguments
    return library


class Upstream:
    """BigWhoop's own libbwc with its default settings, on as many threads as OMP_NUM_THREADS says."""

    def __init__(self, path: Path) -> None:
        functions: dict[str, tuple[Any, ...]] = {
            "bwc_init_stream": (c_void_p, c_void_p, c_void_p, c_int),
            "bwc_alloc_coder": (c_void_p, *[c_uint64] * 4, c_uint8, c_int),
            "bwc_alloc_decoder": (c_void_p,),
            "bwc_create_compression": (c_uint8, c_void_p, c_void_p, c_char_p),
            "bwc_compress": (c_size_t, c_void_p, c_void_p),
            "bwc_create_decompression": (c_uint8, c_void_p, c_void_p, c_uint8),
            "bwc_decompress": (c_uint8, c_void_p, c_void_p),
            "bwc_free_codec": (None, c_void_p),
        }
        self.lib = declare(ctypes.CDLL(str(path)), functions)

    def compress(self, field: Array, rate: float) -> bytes:
        room = np.empty(2 * field.nbytes + 4096, np.uint8)
        stream = self.lib.bwc_init_stream(field.ctypes.data, room.ctypes.data, 0)
        codec = self.lib.bwc_alloc_coder(*(*field.shape[::-1], 1, 1, 1)[:4], 1, field.itemsize)
        self.lib.bwc_create_compression(codec, stream, ctypes.create_string_buffer(str(rate).encode()))
        size = self.lib.bwc_compress(codec, stream)
        self.lib.bwc_free_codec(codec)
        return room[:size].tobytes()

    def decompress(self, data: bytes, like: Array) -> Array:
        field, padded = np.empty_like(like), np.frombuffer(data + bytes(4096), np.uint8)
        stream = self.lib.bwc_init_stream(padded.ctypes.data, field.ctypes.data, 1)
        codec = self.lib.bwc_alloc_decoder()
        self.lib.bwc_create_decompression(codec, stream, 0)
        if self.lib.bwc_decompress(codec, stream):
            raise RuntimeError("upstream refuses the stream")
        self.lib.bwc_free_codec(codec)
        return field


class Zfp:
    """zfp in its fixed-accuracy mode, which is its best, on float32 of 2 or 3 axes."""

    def __init__(self) -> None:
        functions: dict[str, tuple[Any, ...]] = {
            "zfp_field_2d": (c_void_p, c_void_p, c_int, *[c_size_t] * 2),
            "zfp_field_3d": (c_void_p, c_void_p, c_int, *[c_size_t] * 3),
            "zfp_stream_open": (c_void_p, c_void_p),
            "zfp_stream_set_accuracy": (c_double, c_void_p, c_double),
            "stream_open": (c_void_p, c_void_p, c_size_t),
            **dict.fromkeys(("zfp_compress", "zfp_decompress"), (c_size_t, c_void_p, c_void_p)),
            **dict.fromkeys(("zfp_field_free", "zfp_stream_close", "stream_close"), (None, c_void_p)),
        }
        self.lib = declare(ctypes.CDLL(ctypes.util.find_library("zfp") or "libzfp.so"), functions)

    @contextmanager
    def session(self, field: Array, room: Array, tolerance: float) -> Iterator[tuple[int, int]]:
        float_type = 3
        bits = self.lib.stream_open(room.ctypes.data, room.size)
        stream = self.lib.zfp_stream_open(bits)
        self.lib.zfp_stream_set_accuracy(stream, tolerance)
        described = getattr(self.lib, f"zfp_field_{field.ndim}d")(field.ctypes.data, float_type, *field.shape[::-1])
        yield stream, described
        self.lib.zfp_field_free(described)
        self.lib.zfp_stream_close(stream)
        self.lib.stream_close(bits)

    def round_trip(self, field: Array, tolerance: float) -> tuple[int, Array]:
        """The stream's bytes, and what it decodes to. Further axes are folded into the third."""
        folded = field.reshape(-1, *field.shape[-2:]) if field.ndim > 2 else field
        room, back = np.empty(2 * field.nbytes + 4096, np.uint8), np.empty_like(folded)
        with self.session(folded, room, tolerance) as arguments:
            size = self.lib.zfp_compress(*arguments)
        with self.session(back, room, tolerance) as arguments:
            self.lib.zfp_decompress(*arguments)
        return size, back.reshape(field.shape)
