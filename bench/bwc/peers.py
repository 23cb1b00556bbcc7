"""The codecs that the benchmark runs beside ours: upstream through its C library, the others as HDF5 filters."""

from __future__ import annotations

import ctypes
import importlib
import time
from collections.abc import Callable, Mapping, Sequence
from ctypes import c_char_p, c_int, c_size_t, c_uint8, c_uint64, c_void_p
from pathlib import Path
from typing import Any, NamedTuple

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


class Trip(NamedTuple):
    size: int
    decoded: Array
    seconds: tuple[float, float]  # Of the CPU, to write and to read.


def through_hdf5(field: Array, options: Mapping[str, Any], parts: Sequence[Any] = (...,)) -> Trip:
    """Writes the parts of a field in turn into one chunk, in a file that is in memory and has no chunk cache."""
    h5py = importlib.import_module("h5py")
    with h5py.File("bench.h5", "w", driver="core", backing_store=False, rdcc_nbytes=0) as file:
        stored = file.create_dataset("field", field.shape, field.dtype, chunks=field.shape, **options)
        start = time.process_time()
        for part in parts:
            stored[part] = field[part]
        middle = time.process_time()
        decoded = stored[...]
        seconds = middle - start, time.process_time() - middle
        if stored.id.get_chunk_info(0).filter_mask:
            raise RuntimeError("the filter has failed, and HDF5 has stored the chunk raw")
        return Trip(stored.id.get_storage_size(), decoded, seconds)


# The filters of hdf5plugin at an absolute bound. Without `swap`, SPERR takes the axes in Fortran's order.
BOUNDED: dict[str, Callable[[Any, float], Any]] = {
    "SZ3": lambda plugin, bound: plugin.SZ3(absolute=bound),
    "SPERR": lambda plugin, bound: plugin.Sperr(absolute=bound, swap=True),
    "zfp": lambda plugin, bound: plugin.Zfp(accuracy=bound),
}


def through_peer(name: str, field: Array, bound: float) -> Trip:
    """Axes beyond three are folded into the first, since SPERR takes no more."""
    options = BOUNDED[name](importlib.import_module("hdf5plugin"), bound)
    trip = through_hdf5(field.reshape(-1, *field.shape[1:][-2:]), options)
    return trip._replace(decoded=trip.decoded.reshape(field.shape))
