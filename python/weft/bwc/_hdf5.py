"""The HDF5 filter, for h5py and netCDF4. Each has an HDF5 of its own, which is reached through its extension module."""

from __future__ import annotations

import ctypes
import struct
import sys
from collections.abc import Sequence
from ctypes import c_char_p, c_size_t, c_uint, c_void_p
from importlib.machinery import ExtensionFileLoader, ModuleSpec, PathFinder
from pathlib import Path
from types import ModuleType
from typing import Any

from .._native import ArgumentError
from ._chunks import Mode, check_type

FILTER = 33000
PLUGIN_PATH = str(Path(__file__).with_name("plugins"))
EXTENSIONS = ("h5py.h5z", "netCDF4._netCDF4")

# As in H5Zbwc.h.
GOAL_FLAGS = {"rate": 1 << 1, "max_error": 1 << 9, "relative_error": 1 << 10, "psnr": 1 << 11}
FILL_FLAG, FAST_FLAG = 1 << 8, 1 << 12
VALUES, FLAGS, FILL_LOW, GOAL, FILL_HIGH = 26, 0, 11, 12, 25
LEAST_FLOAT, LARGEST_FLOAT = 1e-40, 3e38


def filter_values(mode: Mode) -> tuple[int, ...]:
    values = [0] * (GOAL + 1 if mode.fill is None else VALUES)
    values[FLAGS] = FAST_FLAG * mode.fast
    for name, number in mode.settings().items():
        if name in GOAL_FLAGS:
            if 0 < number < LEAST_FLOAT:
                raise ArgumentError(f"the filter stores {name} as a float32, which cannot hold {number}")
            values[FLAGS] |= GOAL_FLAGS[name]
            (values[GOAL],) = struct.unpack("I", struct.pack("f", min(number, LARGEST_FLOAT)))
    if mode.fill is not None:
        values[FLAGS] |= FILL_FLAG
        values[FILL_LOW], values[FILL_HIGH] = struct.unpack("<II", struct.pack("<d", mode.fill))
    return tuple(values)


def define_filter(variable: Any, mode: Mode) -> None:
    """netCDF4 has keywords only for the filters that it knows, so this calls the netCDF library itself."""
    check_type(variable.dtype)
    if any((variable.filters() or {}).values()):
        raise ArgumentError(f"{variable.name} has another filter; create it without compression")
    library, values = ctypes.CDLL(sys.modules["netCDF4._netCDF4"].__file__), filter_values(mode)
    library.nc_strerror.restype = c_char_p
    count, array = c_size_t(len(values)), (c_uint * len(values))(*values)
    if status := library.nc_def_var_filter(variable._grpid, variable._varid, FILTER, count, array):
        raise ArgumentError(f"{variable.name} cannot take the filter: {library.nc_strerror(status).decode()}")


def register_with(extension: ModuleType) -> None:
    """An HDF5 that is linked statically does not show its functions, and cannot use the filter."""
    register = getattr(ctypes.CDLL(extension.__file__), "H5Zregister", None)
    if register:
        plugin = ctypes.CDLL(f"{PLUGIN_PATH}/libh5z_bwc.so")
        plugin.H5PLget_plugin_info.restype = c_void_p
        register(c_void_p(plugin.H5PLget_plugin_info()))


class RegisteringLoader(ExtensionFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        register_with(module)


class ExtensionFinder:
    """Waits for the extensions, since importing them would slow down every program that has no use for them."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in EXTENSIONS else None
        if not spec or not isinstance(spec.loader, ExtensionFileLoader):
            return None
        spec.loader = RegisteringLoader(name, spec.loader.path)
        return spec


def register_filter() -> None:
    """HDF5_PLUGIN_PATH would come too late for a loaded HDF5, and would keep netCDF4 from finding its own plugins."""
    for name in EXTENSIONS:
        if name in sys.modules:
            register_with(sys.modules[name])
    sys.meta_path.insert(0, ExtensionFinder())
