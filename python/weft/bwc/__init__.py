"""The BigWhoop compressor, for arrays of float32 or float64 on the CPU or a GPU.

>>> stream = weft.bwc.compress(field, rate=2)
>>> back = weft.bwc.decompress(stream)
>>> file.create_dataset("u", data=field, **weft.bwc.hdf5(relative_error=1e-3))

Whatever is given for each axis is in the array's order, so the last is x. Importing this registers the HDF5 filter with
h5py and netCDF4, whether they are imported before or after it.
"""

from __future__ import annotations

from typing import Any

from ._chunks import Mode
from ._hdf5 import FILTER, PLUGIN_PATH, define_filter, filter_values, register_filter
from ._streams import Header, compress, decompress, header, is_stream, release

__all__ = [
    "FILTER",
    "PLUGIN_PATH",
    "Header",
    "compress",
    "decompress",
    "hdf5",
    "header",
    "is_stream",
    "netcdf",
    "numcodecs",
    "release",
    "zarr",
]


def hdf5(rate: float | None = None, **mode: Any) -> dict[str, Any]:
    """The keywords for h5py's `create_dataset`, or for xarray's encoding with the engine h5netcdf.

    As in `compress`, the mode is a `rate`, `max_error`, `relative_error` or `psnr`, or else lossless, with `fill` and
    `fast`. The next three functions take the same.
    """
    return {"compression": FILTER, "compression_opts": filter_values(Mode(rate, **mode))}


def netcdf(variable: Any, rate: float | None = None, **mode: Any) -> Any:
    """Puts the filter on a variable that netCDF4 has just created, and returns the variable."""
    define_filter(variable, Mode(rate, **mode))
    return variable


def zarr(rate: float | None = None, **mode: Any) -> Any:
    """The `serializer` of an array in Zarr's format 3."""
    from ._zarr import Serializer

    return Serializer(rate, **mode)


def numcodecs(rate: float | None = None, **mode: Any) -> Any:
    """The compressor of an array in Zarr's format 2."""
    from ._numcodecs import Compressor

    return Compressor(rate, **mode)


register_filter()
