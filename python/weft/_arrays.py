"""The array libraries: for each, how to see an array in place, how to make one, and which stream is current.

None but NumPy is imported until one of its arrays is met.
"""

from __future__ import annotations

import functools
import importlib
from typing import Any, NamedTuple

import numpy as np

from . import _dlpack
from ._native import TYPE_NAMES, ArgumentError

DTYPE_NAMES = {
    name: name if name == "bool" else {"i": "int", "u": "uint", "f": "float", "bf": "bfloat"}[kind] + name[len(kind) :]
    for name in TYPE_NAMES
    for kind in [name.rstrip("0123456789")]
}
TYPE_OF_DTYPE_NAME = {dtype: name for name, dtype in DTYPE_NAMES.items()}


class View(NamedTuple):
    type: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None  # In elements. None if the array is dense.
    address: int
    owner: object = None  # What must live while the address is used, besides the array.


def known_type(dtype_name: str) -> str:
    if dtype_name not in TYPE_OF_DTYPE_NAME:
        raise ArgumentError(f"Weft has no type {dtype_name}")
    return TYPE_OF_DTYPE_NAME[dtype_name]


class Library:
    """Any library that speaks DLPack. The subclasses know more."""

    name = "DLPack"
    is_mutable = True
    has_streams = False  # Else a call waits for its result, and leaves the workspace to libweft.

    def device(self, array: Any) -> str:
        return _dlpack.device_of(array)

    def stream(self, device: str) -> int:
        return 0

    def view(self, array: Any, device: str, stream: int, is_written: bool) -> View:
        tensor, capsule = _dlpack.borrow(array, device, stream)
        if (name := tensor.type_name()) not in TYPE_NAMES:
            raise ArgumentError(f"Weft has no type {name}")
        shape = tuple(tensor.shape[: tensor.ndim])
        strides = tuple(tensor.strides[: tensor.ndim]) if tensor.strides else None
        return View(name, shape, strides, (tensor.data or 0) + tensor.byte_offset, capsule)

    def empty(self, shape: tuple[int, ...], type_name: str, like: Any) -> Any:
        namespace = getattr(like, "__array_namespace__", None)
        if namespace is None:
            raise ArgumentError(f"Weft cannot make a {type(like).__name__}; pass the outputs by name")
        return namespace().empty(shape, dtype=getattr(namespace(), DTYPE_NAMES[type_name]), device=like.device)


@functools.cache
def numpy_type(dtype: np.dtype[Any]) -> str:
    if not dtype.isnative:
        raise ArgumentError(f"its bytes are in another machine's order; convert it with astype('{dtype.name}')")
    return known_type(dtype.name)


class NumPy(Library):
    """Seen directly: DLPack would refuse its read-only arrays, and those of bfloat16."""

    name = "NumPy"

    def device(self, array: Any) -> str:
        return "cpu"

    def view(self, array: Any, device: str, stream: int, is_written: bool) -> View:
        address, is_read_only = array.__array_interface__["data"]
        if is_written and is_read_only:
            raise ArgumentError("it is written, but the array is read-only")
        strides = None
        if not array.flags.c_contiguous:
            if any(stride % array.itemsize for stride in array.strides):
                raise ArgumentError("its strides are not whole elements; pass a copy")
            strides = tuple(stride // array.itemsize for stride in array.strides)
        return View(numpy_type(array.dtype), array.shape, strides, address)

    def empty(self, shape: tuple[int, ...], type_name: str, like: Any) -> Any:
        if type_name == "bf16" and "bfloat16" not in np.sctypeDict:
            raise ArgumentError("NumPy has no bfloat16 until ml_dtypes is imported")
        return np.empty(shape, DTYPE_NAMES[type_name])


class PyTorch(Library):
    """Seen through a tensor's own accessors, which cost a fraction of an export."""

    name = "PyTorch"
    has_streams = True

    def __init__(self) -> None:
        self.torch = torch = importlib.import_module("torch")
        self.dtypes = {name: getattr(torch, dtype) for name, dtype in DTYPE_NAMES.items()}
        self.types = {dtype: name for name, dtype in self.dtypes.items()}
        self.gpu = "hip" if torch.version.hip else "cuda"

    def device(self, array: Any) -> str:
        if array.is_cuda:
            return f"{self.gpu}:{array.get_device()}"
        if not array.is_cpu:
            raise ArgumentError(f"Weft does not run on {array.device}")
        return "cpu"

    def stream(self, device: str) -> int:
        return 0 if device == "cpu" else int(self.torch.cuda.current_stream(int(device.split(":")[1])).cuda_stream)

    def view(self, array: Any, device: str, stream: int, is_written: bool) -> View:
        if array.requires_grad and self.torch.is_grad_enabled():
            raise ArgumentError("its gradient would be lost; detach it, or make an operator with weft.torch.register")
        if array.layout != self.torch.strided or array.is_neg():
            raise ArgumentError("it is sparse or lazily negated, so its memory does not hold its values")
        if is_written:
            self.torch.autograd.graph.increment_version(array)
        name = self.types.get(array.dtype) or known_type(str(array.dtype))
        return View(name, array.shape, array.stride(), array.data_ptr())

    def empty(self, shape: tuple[int, ...], type_name: str, like: Any) -> Any:
        return self.torch.empty(shape, dtype=self.dtypes[type_name], device=like.device)


class CuPy(Library):
    name = "CuPy"
    has_streams = True

    def __init__(self) -> None:
        self.cupy = importlib.import_module("cupy")

    def stream(self, device: str) -> int:
        return int(self.cupy.cuda.get_current_stream(int(device.split(":")[1])).ptr)

    def empty(self, shape: tuple[int, ...], type_name: str, like: Any) -> Any:
        with like.device:
            return self.cupy.empty(shape, DTYPE_NAMES[type_name])


class Jax(Library):
    """Its arrays never change once others have seen them, so a kernel writes only new ones."""

    name = "JAX"
    is_mutable = False

    def __init__(self) -> None:
        self.jax = importlib.import_module("jax")

    def device(self, array: Any) -> str:
        if isinstance(array, self.jax.core.Tracer):
            raise ArgumentError("JAX is tracing it; call the kernel outside jit, or through jax.pure_callback")
        return super().device(array)

    def empty(self, shape: tuple[int, ...], type_name: str, like: Any) -> Any:
        dtype = DTYPE_NAMES[type_name]
        if self.jax.dtypes.canonicalize_dtype(dtype).name != dtype:
            raise ArgumentError(f"JAX has {dtype} arrays only with jax_enable_x64")
        # An operation's result is surely a buffer of its own, which a constant need not be.
        return self.jax.numpy.zeros(shape, dtype, device=like.device).copy()


LIBRARIES: dict[str, type[Library]] = {"numpy": NumPy, "torch": PyTorch, "cupy": CuPy, "jax": Jax, "jaxlib": Jax}


@functools.cache
def instance(kind: type[Library]) -> Library:
    return kind()


@functools.cache
def library_of(array_type: type) -> Library | None:
    """None for what is no array."""
    if issubclass(array_type, np.ma.MaskedArray):
        raise ArgumentError("its mask would be ignored; pass its filled() values, or the mask as an array of its own")
    if issubclass(array_type, np.generic):
        return None
    for base in array_type.__mro__:
        if kind := LIBRARIES.get(base.__module__.partition(".")[0]):
            return instance(kind)  # type: ignore[arg-type]
    return instance(Library) if hasattr(array_type, "__dlpack__") else None
