"""The array libraries: for each, how to see an array in place, how to make one, and which stream is current.

None but NumPy is imported until one of its arrays is met.
"""

from __future__ import annotations

import functools
import importlib
import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.ma import MaskedArray  # NumPy would import it at first use, which a fork may leave half done.

from . import _dlpack
from ._native import TYPE_NAMES, ArgumentError

ML_DTYPES = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}  # NumPy itself lacks these.
DTYPE_NAMES = {
    name: ML_DTYPES.get(name) or {"b": "b", "i": "int", "u": "uint", "f": "float"}[name[0]] + name[1:]
    for name in TYPE_NAMES
}
TYPE_OF_DTYPE_NAME = {dtype: name for name, dtype in DTYPE_NAMES.items()}


Guard = Callable[[], None]  # Raises ArgumentError if an array can no longer be used as it was when it was bound.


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
    can_be_bound = False  # Else a bound call asks for the view again each time.

    def device(self, array: Any) -> str:
        return _dlpack.device_of(array)

    def stream(self, device: str) -> int:
        return 0

    def view(self, array: Any, device: str, stream: int, is_written: bool) -> View:
        tensor, capsule = _dlpack.borrow(array, device, stream, is_written)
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

    def view_new(self, array: Any, type_name: str, device: str, stream: int) -> View:
        """The view of what `empty` has made, which needs fewer checks."""
        return self.view(array, device, stream, True)

    def writable(self, array: Any) -> Any:
        """What a kernel that updates the array in place is to write."""
        return array

    def note_write(self, array: Any) -> None:
        """Tells the library that the array's memory is about to be written."""

    def is_autocasting(self, device: str) -> bool:
        return False

    def pin(self, array: Any, device: str) -> object:
        """What a bound call must keep, so that the array's memory and the current stream stay valid."""
        return None

    def guard(self, array: Any, is_written: bool) -> Guard | None:
        """The check that a bound call must make each time, for what it cannot pin."""
        return None


@functools.cache
def numpy_type(dtype: np.dtype[Any]) -> str:
    if not dtype.isnative:
        raise ArgumentError(f"its bytes are in another machine's order; convert it with astype('{dtype.name}')")
    return known_type(dtype.name)


class NumPy(Library):
    """Seen directly: DLPack would refuse its read-only arrays, and those of ml_dtypes."""

    name = "NumPy"
    can_be_bound = True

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
        if type_name in ML_DTYPES and ML_DTYPES[type_name] not in np.sctypeDict:
            raise ArgumentError(f"NumPy has no {ML_DTYPES[type_name]} until ml_dtypes is imported")
        return np.empty(shape, DTYPE_NAMES[type_name])

    def pin(self, array: Any, device: str) -> object:
        """NumPy refuses to resize an array that has a weak reference, even with refcheck=False."""
        references = []
        while array is not None:
            if isinstance(array, np.ndarray):
                references.append(weakref.ref(array))
            array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
        return references

    def guard(self, array: Any, is_written: bool) -> Guard | None:
        def check() -> None:
            if not array.flags.writeable:
                raise ArgumentError("it is written, but the array has become read-only")

        return check if is_written else None


class PyTorch(Library):
    """Seen through a tensor's own accessors, which cost a fraction of an export."""

    name = "PyTorch"
    has_streams = can_be_bound = True

    def __init__(self) -> None:
        self.torch = torch = importlib.import_module("torch")
        self.dtypes = {name: getattr(torch, dtype) for name, dtype in DTYPE_NAMES.items()}
        self.types = {dtype: name for name, dtype in self.dtypes.items()}
        self.forward_ad = torch.autograd.forward_ad
        self.proxy_mode = torch._C._TorchDispatchModeKey.PROXY
        self.gpu = "hip" if torch.version.hip else "cuda"

    def device(self, array: Any) -> str:
        if array.is_cuda:
            return f"{self.gpu}:{array.get_device()}"
        if not array.is_cpu:
            raise ArgumentError(f"Weft does not run on {array.device}")
        return "cpu"

    def stream(self, device: str) -> int:
        return 0 if device == "cpu" else int(self.torch.cuda.current_stream(int(device.split(":")[1])).cuda_stream)

    def has_tangent(self, tensor: Any) -> bool:
        # The level spares a call the cost of unpacking, outside forward-mode differentiation.
        return self.forward_ad._current_level >= 0 and self.forward_ad.unpack_dual(tensor).tangent is not None

    def is_recording(self) -> bool:
        """Whether a graph is being traced from real tensors. It would leave the kernel out."""
        return bool(self.torch.jit.is_tracing() or self.torch._C._get_dispatch_mode(self.proxy_mode))

    def check_values(self, tensor: Any) -> None:
        """Refuses a tensor that is more than the values in its memory."""
        if tensor.requires_grad and self.torch.is_grad_enabled():
            raise ArgumentError("its gradient would be lost; detach it, or make an operator with weft.torch.register")
        if self.has_tangent(tensor):
            raise ArgumentError("its tangent would be lost, since Weft has no forward-mode derivatives; detach it")
        if tensor.is_neg() or tensor.is_conj():
            raise ArgumentError("it is lazily negated or conjugated; pass its resolve_neg().resolve_conj()")

    def address(self, tensor: Any, is_written: bool) -> int:
        try:
            address: int = tensor.data_ptr()
        except RuntimeError:
            address = 0
        if (not address and tensor.numel()) or (is_written and self.is_recording()):
            raise ArgumentError(
                "PyTorch is tracing or transforming it, as under vmap or export, or its values are not in memory; "
                "make an operator with weft.torch.register"
            )
        return address

    def view(self, array: Any, device: str, stream: int, is_written: bool) -> View:
        self.check_values(array)
        if array.layout != self.torch.strided or array.is_nested:
            raise ArgumentError("it is sparse or nested, so its memory does not hold its values in order")
        name = self.types.get(array.dtype) or known_type(str(array.dtype))
        return View(name, array.shape, array.stride(), self.address(array, is_written))

    def view_new(self, array: Any, type_name: str, device: str, stream: int) -> View:
        return View(type_name, array.shape, None, self.address(array, True))

    def empty(self, shape: tuple[int, ...], type_name: str, like: Any) -> Any:
        return self.torch.empty(shape, dtype=self.dtypes[type_name], device=like.device)

    def note_write(self, array: Any) -> None:
        self.torch.autograd.graph.increment_version(array)

    def is_autocasting(self, device: str) -> bool:
        return bool(self.torch.is_autocast_enabled("cpu" if device == "cpu" else "cuda"))

    def guard(self, array: Any, is_written: bool) -> Guard | None:
        def memory() -> tuple[Any, ...]:
            return array.data_ptr(), array.untyped_storage().nbytes(), array.dtype, array.shape, array.stride()

        def check() -> None:
            if memory() != bound:
                raise ArgumentError("its memory, shape or type has changed since it was bound; bind it again")
            self.check_values(array)
            if is_written:
                self.note_write(array)

        bound = _, storage_bytes, _, shape, strides = memory()
        last = array.storage_offset() + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
        if array.numel() and (last + 1) * array.element_size() > storage_bytes:
            raise ArgumentError("its storage has been freed or shrunk")
        return check


class CuPy(Library):
    name = "CuPy"
    has_streams = can_be_bound = True

    def __init__(self) -> None:
        self.cupy = importlib.import_module("cupy")

    def stream(self, device: str) -> int:
        return int(self.cupy.cuda.get_current_stream(int(device.split(":")[1])).ptr)

    def empty(self, shape: tuple[int, ...], type_name: str, like: Any) -> Any:
        with like.device:
            return self.cupy.empty(shape, DTYPE_NAMES[type_name])

    def pin(self, array: Any, device: str) -> object:
        """CuPy destroys a stream with its last reference."""
        return self.cupy.cuda.get_current_stream(int(device.split(":")[1]))


class Jax(Library):
    """Its arrays never change once others have seen them, so a kernel writes only new ones."""

    name = "JAX"
    is_mutable = False

    def __init__(self) -> None:
        self.jax = importlib.import_module("jax")

    def device(self, array: Any) -> str:
        if isinstance(array, self.jax.core.Tracer):
            raise ArgumentError("JAX is tracing it; call the kernel outside jit, or through jax.pure_callback")
        if array.is_deleted():
            raise ArgumentError("it has been deleted, or donated to a jitted function")
        if len(array.devices()) > 1:
            raise ArgumentError("it lies on several devices; call the kernel on each of its shards")
        return super().device(array)

    def view(self, array: Any, device: str, stream: int, is_written: bool) -> View:
        return super().view(array, device, stream, False)  # What is written is new, though JAX may call it read-only.

    def empty(self, shape: tuple[int, ...], type_name: str, like: Any) -> Any:
        dtype = DTYPE_NAMES[type_name]
        if self.jax.dtypes.canonicalize_dtype(dtype).name != dtype:
            raise ArgumentError(f"JAX has {dtype} arrays only with jax_enable_x64")
        # An operation's result is surely a buffer of its own, which a constant need not be.
        return self.writable(self.jax.numpy.zeros(shape, dtype, device=like.device))

    def writable(self, array: Any) -> Any:
        copy = array.copy()
        self.device(copy)  # Under jit, even the copy of a constant is a tracer.
        return copy


LIBRARIES: dict[str, type[Library]] = {"numpy": NumPy, "torch": PyTorch, "cupy": CuPy, "jax": Jax, "jaxlib": Jax}


@functools.cache
def instance(kind: type[Library]) -> Library:
    return kind()


@functools.cache
def library_of(array_type: type) -> Library | None:
    """None for what is no array."""
    if issubclass(array_type, MaskedArray):
        raise ArgumentError("its mask would be ignored; pass its filled() values, or the mask as an array of its own")
    if issubclass(array_type, np.generic):
        return None
    for base in array_type.__mro__:
        if kind := LIBRARIES.get(base.__module__.partition(".")[0]):
            return instance(kind)  # type: ignore[arg-type]
    return instance(Library) if hasattr(array_type, "__dlpack__") else None
