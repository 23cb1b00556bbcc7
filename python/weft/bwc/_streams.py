"""Arrays to streams and back, through weft/bwc.h."""

from __future__ import annotations

import ctypes
import mmap
import threading
from collections.abc import Sequence
from ctypes import c_double, c_size_t
from typing import Any, NamedTuple

import numpy as np

from .._arrays import DTYPE_NAMES, Library, library_of
from .._binding import open_context
from .._native import TYPE_NAMES, ArgumentError, Handle, call, lib, sized
from ._structs import AXES, Buffer, Field, Info, Selection, Settings

MAP_NORESERVE = 0x4000  # Of Linux; the mmap module names it only from Python 3.13.
PerAxis = int | Sequence[int] | None

_codecs = threading.local()


class Header(NamedTuple):
    """What a stream says of itself. With several parameters, they are the first axis of `shape`."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    parameters: int
    rates: tuple[float, ...]
    max_error: float | None
    fill: float | None
    fast: bool
    levels: tuple[int, ...]
    tile: tuple[int, ...]
    has_checksums: bool
    aux: bytes
    comment: bytes


def release() -> None:
    """Frees the working memory that this thread's calls have kept for the next."""
    vars(_codecs).clear()


def _library(array: Any) -> Library:
    library = library_of(array.__class__)
    if library is None:
        raise ArgumentError(f"a {type(array).__name__} is no array")
    return library


class _Memory:
    """Where a contiguous array lies."""

    def __init__(self, array: Any, is_written: bool) -> None:
        self.array, self.library = array, _library(array)
        self.device = self.library.device(array)
        self.is_on_gpu = self.device != "cpu"
        self.view = view = self.library.view(array, is_written)
        if is_written:
            self.library.note_write(array)
        dense = 1
        for length, stride in zip(view.shape[::-1], (view.strides or ())[::-1], strict=False):
            if length > 1 and stride != dense:
                raise ArgumentError("the array must be contiguous, with its last axis fastest")
            dense *= length


class _Bytes(_Memory):
    """The memory of a stream: anything like bytes, or an array of uint8, which may be on a GPU."""

    def __init__(self, data: Any, is_written: bool = False) -> None:
        super().__init__(data if library_of(data.__class__) else np.frombuffer(data, np.uint8), is_written)
        if self.view.type != "u8" or len(self.view.shape) != 1:
            raise ArgumentError("a stream is bytes, or an array of uint8 with one axis")
        self.buffer = Buffer(self.view.address, self.view.shape[0], self.is_on_gpu)


def _codec(values: _Memory, data: _Bytes | None = None, target: str | None = None, threads: int = 0) -> Handle:
    """That of the GPU which has the values or the data, on their library's stream; else the target's."""
    owner = values
    if data and data.is_on_gpu:
        owner, target = values if values.is_on_gpu else data, data.device
    if values.is_on_gpu and target not in (None, "auto", values.device, values.device.partition(":")[0]):
        raise ArgumentError(f"the array is on {values.device}, so the target cannot be {target}")
    target = owner.device if owner.is_on_gpu else target or "cpu"
    key = f"{target} {threads}"
    if key not in vars(_codecs):
        setattr(_codecs, key, Handle(lib.weft_bwc_create, lib.weft_bwc_destroy, open_context(target, threads, None)))
    codec: Handle = getattr(_codecs, key)
    lib.weft_bwc_set_stream(codec, owner.library.stream(owner.device))
    return codec


def _per_axis(name: str, value: int | Sequence[int], rank: int) -> tuple[int, ...]:
    values = [value] * rank if isinstance(value, int | np.integer) else list(value)
    if len(values) != rank or not all(0 <= each < 2**31 for each in values):
        raise ArgumentError(f"{name} takes one whole number that is not negative, or {rank}, not {value}")
    return (*values[::-1], *[0] * (AXES - rank))


def _make_room(size: int) -> Any:
    """Pages that the stream does not reach cost nothing. The heap has some at hand, but may refuse a vast size."""
    return np.empty(size, np.uint8) if size < 2**28 else mmap.mmap(-1, size, flags=mmap.MAP_PRIVATE | MAP_NORESERVE)


def _goal(
    rate: float | Sequence[float] | None, max_error: float | None, relative_error: float | None, psnr: float | None
) -> Settings:
    rates = (rate,) if isinstance(rate, int | float) else () if rate is None else np.array(rate, np.float64, ndmin=1)
    if (len(rates) > 0) + (max_error is not None) + (relative_error is not None) + (psnr is not None) > 1:
        raise ArgumentError("give only one of rate, max_error, relative_error and psnr")
    if psnr == 0:
        raise ArgumentError("the PSNR must be finite and above 0, not 0")
    settings = sized(Settings, rates=(c_double * len(rates))(*rates), rate_count=len(rates))
    settings.has_max_error, settings.max_error = max_error is not None, max_error or 0
    settings.relative_error, settings.psnr = relative_error or 0, psnr or 0
    return settings


def check_goal(rate: float | None, max_error: float | None, relative_error: float | None, psnr: float | None) -> None:
    """Raises now what compressing a chunk would raise later."""
    settings = _goal(rate, max_error, relative_error, psnr)
    settings.is_chunk = True
    call(lib.weft_bwc_bound, sized(Field, type=TYPE_NAMES.index("f32")), settings, c_size_t())


def compress(
    array: Any,
    rate: float | Sequence[float] | None = None,
    *,
    max_error: float | None = None,
    relative_error: float | None = None,
    psnr: float | None = None,
    fill: float | None = None,
    fast: bool = False,
    parameters: bool = False,
    tile: PerAxis = None,
    levels: PerAxis = None,
    block: PerAxis = None,
    precinct: PerAxis = None,
    resilient: bool = False,
    chunk: bool = False,
    aux: bytes = b"",
    comment: bytes = b"",
    out: Any = None,
    target: str | None = None,
    threads: int = 0,
) -> Any:
    """Compresses an array of 1 to 4 axes, where it lies or on `target`. Returns bytes, or the used part of `out`.

    `rate` is in bits per value; several make layers. In its place, `max_error` is an absolute bound, `relative_error`
    one over the range of the valid values, and `psnr` is in dB. Without any of these the stream is lossless. What a
    masked array hides is stored as `fill`, or else as its own fill value. With `parameters`, or with 5 axes, the first
    axis counts variables that are scaled and transformed apart. `block` and `precinct` are exponents. `out` is an array
    of uint8. With `chunk`, the result is what the HDF5 filter stores, which may be the array's own bytes.
    """
    if isinstance(array, np.ma.MaskedArray):
        masked: Any = array  # NumPy 1 has no types for its methods.
        if fill is None and masked.mask.any():
            fill = float(masked.fill_value)
        array = masked.filled(fill)
    if isinstance(array, np.ndarray) and _library(array):
        array = np.require(array, array.dtype.newbyteorder("="), "C")
    room = None if out is None else _Bytes(out, is_written=True)
    values = _Memory(array, is_written=False)
    codec, view = _codec(values, room, target, threads), values.view
    has_parameters = parameters or len(view.shape) == AXES + 1
    grid = view.shape[has_parameters:]
    if not 1 <= len(grid) <= AXES or 0 in view.shape:
        raise ArgumentError(f"a field has 1 to 4 axes besides its parameters, none of them empty, not {view.shape}")
    field = sized(Field, type=TYPE_NAMES.index(view.type), size=grid[::-1], values=view.address)
    field.parameters = min(view.shape[0], 2**31 - 1) if has_parameters else 1
    field.rank, field.is_on_device = len(view.shape) - (field.parameters > 1), values.is_on_gpu

    settings = _goal(rate, max_error, relative_error, psnr)
    for name, value in (("tile", tile), ("levels", levels), ("block", block), ("precinct", precinct)):
        if value is not None:
            setattr(settings, name, _per_axis(name, value, len(grid)))
    settings.is_chunk = chunk
    settings.has_fill, settings.fill = fill is not None, 0 if fill is None else fill
    settings.is_fast, settings.is_resilient, settings.has_levels = fast, resilient, levels is not None
    notes = {name: np.frombuffer(text, np.uint8) for name, text in (("aux", aux), ("comment", comment)) if len(text)}
    for name, note in notes.items():
        setattr(settings, name, note.ctypes.data)
        setattr(settings, f"{name}_bytes", note.size)

    size = c_size_t()
    if room is None:
        call(lib.weft_bwc_bound, field, settings, size)
        room = _Bytes(_make_room(size.value + 1))
    call(lib.weft_bwc_compress, codec, field, settings, room.buffer, size)
    return room.array[: size.value].tobytes() if out is None else out[: size.value]


def is_stream(data: Any) -> bool:
    """Whether these bytes in host memory begin as a stream does."""
    array = np.frombuffer(data, np.uint8)
    return bool(lib.weft_bwc_is_stream(array.ctypes.data, array.size))


def _inspect(data: _Bytes, selection: Selection | None) -> tuple[Info, tuple[int, ...]]:
    info = sized(Info)
    call(lib.weft_bwc_inspect, _codec(data), data.buffer, selection, info)
    field = info.field.contents
    grid = (*field.size, 1)[: field.rank][::-1]
    return info, (field.parameters, *grid[-AXES:]) if field.parameters > 1 else grid


def header(stream: Any) -> Header:
    """Reads a stream's main header."""
    info, shape = _inspect(_Bytes(stream), None)
    field, settings = info.field.contents, info.settings.contents
    return Header(
        shape=shape,
        dtype=np.dtype(DTYPE_NAMES[TYPE_NAMES[field.type]]),
        parameters=field.parameters,
        rates=tuple(settings.rates[: settings.rate_count]),
        max_error=settings.max_error if settings.has_max_error else None,
        fill=settings.fill if settings.has_fill else None,
        fast=bool(settings.is_fast),
        levels=tuple(settings.levels[: field.rank][::-1]),
        tile=tuple(settings.tile[: field.rank][::-1]),
        has_checksums=bool(info.has_checksums),
        aux=ctypes.string_at(settings.aux, settings.aux_bytes),
        comment=ctypes.string_at(settings.comment, settings.comment_bytes),
    )


def decompress(
    stream: Any,
    *,
    layers: int = 0,
    reduce: int = 0,
    region: slice | Sequence[slice] = (),
    centred: bool = False,
    out: Any = None,
    target: str | None = None,
    threads: int = 0,
) -> Any:
    """Decodes a stream into `out`, which may be on a GPU, or into a new NumPy array.

    It takes the first `layers`, and halves the resolution `reduce` times. `region` slices the axes of that grid from
    the first on, as in `numpy.s_[10:20, :, -5:]`; the parameters' axis is not among them. `centred` comes a
    little closer to the field than upstream's rule does.
    """
    data = _Bytes(stream)
    selection = sized(Selection, layers=layers, reduce=reduce, is_centred=centred)
    info, shape = _inspect(data, selection)
    field = info.field.contents
    slices, rank = [region] if isinstance(region, slice) else list(region), min(field.rank, AXES)
    if len(slices) > rank or not all(isinstance(part, slice) for part in slices):
        raise ArgumentError(f"a region has at most {rank} slices, and nothing else")
    for axis, part in zip(range(rank - 1, -1, -1), slices, strict=False):
        start, stop, step = part.indices(field.size[axis])
        if step != 1 or stop <= start:
            raise ArgumentError(f"{part} is empty, or has a step")
        selection.start[axis], selection.count[axis] = start, stop - start
    if slices:
        info, shape = _inspect(data, selection)
    field = Field.from_buffer_copy(info.field.contents)
    type_name = TYPE_NAMES[field.type]
    if out is None:
        out = np.empty(shape, DTYPE_NAMES[type_name])
    if not _library(out).is_mutable:
        raise ArgumentError(f"{_library(out).name}'s arrays cannot be written")
    values = _Memory(out, is_written=True)
    codec, view = _codec(values, data, target, threads), values.view
    if (view.type, tuple(view.shape)) != (type_name, shape):
        raise ArgumentError(f"out must be {type_name} of shape {shape}, not {view.type} of {tuple(view.shape)}")
    field.values, field.is_on_device = view.address, values.is_on_gpu
    call(lib.weft_bwc_decompress, codec, data.buffer, selection, field)
    return out
