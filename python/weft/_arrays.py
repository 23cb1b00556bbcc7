"""The array libraries: for each, how to see an array in place, how to make one, and which stream is current.

The extension module looks at NumPy's arrays and PyTorch's tensors by itself. None but NumPy is imported until
one of its arrays is met.
"""

from __future__ import annotations

import functools
import importlib
import numbers
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.ma import MaskedArray  # NumPy would import it at first use, which a fork may leave half done.

from . import _core
from ._autocast import autocast
from ._native import MAX_RANK, TYPE_NAMES, ArgumentError, make_error

ML_DTYPES = {"bf16": "bfloat16", "f8e4m3": "float8_e4m3fn", "f8e5m2": "float8_e5m2"}  # NumPy itself lacks these.
DTYPE_NAMES = {
    name: ML_DTYPES.get(name) or {"b": "b", "i": "int", "u": "uint", "f": "float", "c": "complex"}[name[0]] + name[1:]
    for name in TYPE_NAMES
}
TYPE_OF_DTYPE_NAME = {dtype: name for name, dtype in DTYPE_NAMES.items()}

# By DLDeviceType. Pinned memory is the host's; managed memory is used from its GPU.
DLPACK_TARGETS = {1: "cpu", 2: "cuda", 3: "cpu", 10: "hip", 11: "cpu", 13: "cuda"}
DLPACK_VERSION = (1, 0)  # Later minor versions keep the layout.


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


@functools.cache
def type_of_dtype(dtype: object) -> str:
    return known_type(getattr(dtype, "name", None) or str(dtype).removeprefix("torch."))


class Accessors(NamedTuple):
    """The functions of PyTorch that the extension module calls. Each is written in C."""

    exchange: object  # DLPack's table of functions.
    plain_types: tuple[type, type]
    dtypes: tuple[object, ...]  # In the order of Weft's types.
    forward_ad: object
    watchers: tuple[Callable[[], object], ...]  # One says so if a tracer or a mode is at work.
    operator_watchers: tuple[Callable[[], object], ...]  # Or anything else that sees or changes an operator's call.
    requires_grad: object  # The descriptor.
    is_neg: Callable[[Any], bool]
    is_conj: Callable[[Any], bool]
    data_ptr: Callable[[Any], int]
    is_grad_enabled: Callable[[], bool]
    is_autocasting: Callable[[], bool]
    increment_versions: Callable[[tuple[Any, ...]], None]
    current_gpu: Callable[[], int] | None
    empty_on_cpu: Callable[..., Any]
    empty_on_gpu: Callable[..., Any]  # On the current one.


class Library:
    """Any library that speaks DLPack. The subclasses know more."""

    name = "DLPack"
    is_numpy = False
    is_mutable = True
    has_streams = False  # Else a call waits for its result, and leaves the workspace to libweft.
    can_be_bound = False  # Else a bound call asks for the view again each time.
    accessors: Accessors | None = None

    def device(self, array: Any) -> str:
        kind, index = array.__dlpack_device__()
        if int(kind) not in DLPACK_TARGETS:
            raise ArgumentError(f"it is on a device that Weft does not have (DLPack's type {int(kind)})")
        target = DLPACK_TARGETS[int(kind)]
        return target if target == "cpu" else f"{target}:{index}"

    def stream(self, device: str) -> int:
        return 0

    def export(self, array: Any, device: str, stream: int, is_written: bool) -> object:
        """A DLPack capsule of the array, which is ready for work on the stream."""
        # The protocol calls CUDA's default stream 1, and HIP's 0.
        where = {} if device == "cpu" else {"stream": stream or int(device.startswith("cuda"))}
        try:
            try:
                return array.__dlpack__(**where, max_version=DLPACK_VERSION)
            except TypeError:  # This is how the protocol finds a library that has no versions.
                return array.__dlpack__(**where)
        except BufferError as error:
            raise ArgumentError(f"its library cannot share it: {error}") from None

    def view(self, array: Any, is_written: bool) -> View:
        return View(*_core.view(array, is_written))

    def type_and_shape(self, array: Any) -> tuple[str, tuple[int, ...]]:
        """These are known even of an array that is being traced."""
        return _core.view(array, False)[:2] if type(self) is Library else (type_of_dtype(array.dtype), array.shape)

    def permute(self, array: Any, axes: Sequence[int]) -> Any:
        return (
            array.transpose(axes)
            if type(self) is not Library
            else array.__array_namespace__().permute_dims(array, tuple(axes))
        )

    def empty(self, shape: tuple[int, ...], type_name: str, like: Any) -> Any:
        namespace = getattr(like, "__array_namespace__", None)
        if namespace is None:
            raise ArgumentError(f"Weft cannot make a {type(like).__name__}; pass the outputs by name")
        return namespace().empty(shape, dtype=getattr(namespace(), DTYPE_NAMES[type_name]), device=like.device)

    def note_write(self, array: Any) -> None:
        """Tells the library that the array's memory is about to be written."""

    def autocast(self, kernel: Any, values: tuple[Any, ...], like: Any) -> Sequence[Any]:
        """The same tuple, or a list of what the kernel is to get in its place."""
        return values

    def pin(self, array: Any) -> object:
        """What a bound call must keep, so that the array's memory and the current stream stay valid."""
        return None


@functools.cache
def numpy_type(dtype: np.dtype[Any]) -> int:
    if not dtype.isnative:
        raise ArgumentError(f"its bytes are in another machine's order; convert it with astype('{dtype.name}')")
    return TYPE_NAMES.index(known_type(dtype.name))


@functools.cache
def numpy_dtype(type_name: str) -> np.dtype[Any]:
    if type_name in ML_DTYPES and ML_DTYPES[type_name] not in np.sctypeDict:
        raise ArgumentError(f"NumPy has no {ML_DTYPES[type_name]} until ml_dtypes is imported")
    return np.dtype(DTYPE_NAMES[type_name])


class NumPy(Library):
    name = "NumPy"
    is_numpy = can_be_bound = True

    def __init__(self) -> None:
        self.type_of = numpy_type

    def device(self, array: Any) -> str:
        return "cpu"

    def empty(self, shape: tuple[int, ...], type_name: str, like: Any) -> Any:
        return np.empty(shape, numpy_dtype(type_name))

    def pin(self, array: Any) -> object:
        """NumPy refuses to resize an array that has a weak reference, even with refcheck=False."""
        references = []
        while array is not None:
            if isinstance(array, np.ndarray):
                references.append(weakref.ref(array))
            array = array.obj if isinstance(array, memoryview) else getattr(array, "base", None)
        return references


class PyTorch(Library):
    name = "PyTorch"
    has_streams = True

    def __init__(self) -> None:
        self.torch = torch = importlib.import_module("torch")
        self.dtypes = {name: getattr(torch, dtype) for name, dtype in DTYPE_NAMES.items()}
        self.forward_ad = torch.autograd.forward_ad
        self.proxy_mode = torch._C._TorchDispatchModeKey.PROXY
        self.gpu = "hip" if torch.version.hip else "cuda"
        if exchange := getattr(torch.Tensor, "__dlpack_c_exchange_api__", None):
            native = torch._C
            self.can_be_bound = True
            self.accessors = Accessors(
                exchange,
                (torch.Tensor, torch.nn.Parameter),
                tuple(self.dtypes.values()),
                self.forward_ad,
                (native._is_tracing, native._len_torch_dispatch_stack),
                (
                    native._is_any_autocast_enabled,
                    native._is_torch_function_mode_enabled,
                    native._are_functorch_transforms_active,
                    native._autograd._profiler_enabled,
                ),
                torch.Tensor.requires_grad,
                torch.Tensor.is_neg,
                torch.Tensor.is_conj,
                torch.Tensor.data_ptr,
                torch.is_grad_enabled,
                native._is_any_autocast_enabled,
                native._increment_version,
                getattr(native, "_cuda_getDevice", None),
                native._dynamo.guards._empty_strided_cpu,
                native._dynamo.guards._empty_strided_cuda,
            )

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

    def check(self, tensor: Any, is_written: bool) -> None:
        """Refuses a tensor that is more than the values in its memory."""
        self.device(tensor)
        if tensor.requires_grad and self.torch.is_grad_enabled():
            raise ArgumentError("its gradient would be lost; detach it, or make an operator with weft.torch.register")
        if self.has_tangent(tensor):
            raise ArgumentError("its tangent would be lost, since Weft has no forward-mode derivatives; detach it")
        if tensor.is_neg() or tensor.is_conj():
            raise ArgumentError("it is lazily negated or conjugated; pass its resolve_neg().resolve_conj()")
        if tensor.layout != self.torch.strided or tensor.is_nested:
            raise ArgumentError("it is sparse or nested, so its memory does not hold its values in order")
        type_of_dtype(tensor.dtype)
        if tensor.ndim > MAX_RANK:
            raise ArgumentError(f"it has {tensor.ndim} axes, and the most is {MAX_RANK}")
        try:
            address = tensor.data_ptr()
        except RuntimeError:
            address = 0
        if (not address and tensor.numel()) or (is_written and self.is_recording()):
            raise ArgumentError(
                "PyTorch is tracing or transforming it, as under vmap or export, or its values are not in memory; "
                "make an operator with weft.torch.register"
            )

    def export(self, array: Any, device: str, stream: int, is_written: bool) -> object:
        """For the releases that have no exchange API."""
        self.check(array, is_written)
        return self.torch._C._to_dlpack(array)

    def empty(self, shape: tuple[int, ...], type_name: str, like: Any) -> Any:
        return self.torch.empty(shape, dtype=self.dtypes[type_name], device=like.device)

    def permute(self, array: Any, axes: Sequence[int]) -> Any:
        return array.permute(axes)

    def note_write(self, array: Any) -> None:
        self.torch.autograd.graph.increment_version(array)

    def autocast(self, kernel: Any, values: tuple[Any, ...], like: Any) -> Sequence[Any]:
        if not self.torch.is_autocast_enabled(like.device.type):
            return values
        return autocast(self.dtypes, kernel.parameters, kernel.options.define, values)

    def storage(self, tensor: Any) -> Any:
        """A tensor's storage, for a bound call to watch."""
        storage, steps = tensor.untyped_storage(), zip(tensor.shape, tensor.stride(), strict=True)
        last = tensor.storage_offset() + sum((size - 1) * stride for size, stride in steps)
        if tensor.numel() and (last + 1) * tensor.element_size() > storage.nbytes():
            raise ArgumentError("its storage has been freed or shrunk")
        return storage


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

    def pin(self, array: Any) -> object:
        """CuPy destroys a stream with its last reference."""
        return self.cupy.cuda.get_current_stream(int(self.device(array).split(":")[1]))


class Jax(Library):
    """Its arrays never change once others have seen them, so a kernel writes only new ones."""

    name = "JAX"
    is_mutable = False

    def __init__(self) -> None:
        self.jax = importlib.import_module("jax")

    def is_traced(self, array: Any) -> bool:
        """Under jit, even what is made from a constant is traced."""
        return isinstance(array, self.jax.core.Tracer) or not self.jax._src.core.trace_state_clean()

    def trace(self, kernel: Any, values: tuple[Any, ...]) -> Any:
        return importlib.import_module("._xla", __package__).trace(self, kernel, values)

    def device(self, array: Any) -> str:
        if isinstance(array, self.jax.core.Tracer):
            raise ArgumentError("JAX is tracing it, so it has no values yet")
        if array.is_deleted():
            raise ArgumentError("it has been deleted, or donated to a jitted function")
        if len(array.devices()) > 1:
            raise ArgumentError("it lies on several devices; call the kernel on each of its shards")
        return super().device(array)

    def dtype(self, type_name: str) -> str:
        dtype = DTYPE_NAMES[type_name]
        if self.jax.dtypes.canonicalize_dtype(dtype).name != dtype:
            raise ArgumentError(f"JAX has {dtype} arrays only with jax_enable_x64")
        return dtype

    def empty(self, shape: tuple[int, ...], type_name: str, like: Any) -> Any:
        # An operation's result is surely a buffer of its own, which a constant need not be.
        return self.jax.numpy.zeros(shape, self.dtype(type_name), device=like.device).copy()

    def writable(self, array: Any, is_input: bool) -> Any:
        """What a kernel is to write in the array's place."""
        self.device(array)
        if not is_input:
            raise ArgumentError("JAX's arrays cannot be written; leave it out, and take the result")
        return array.copy()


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


def as_number(value: Any, takes_array: bool) -> int | float | complex:
    if takes_array or not isinstance(value, (np.bool_, numbers.Complex)):
        wanted = "an array" if takes_array else "a number or an array of shape ()"
        raise ArgumentError(f"it takes {wanted}, not {type(value).__name__}")
    if isinstance(value, (np.bool_, numbers.Integral)):
        return int(value)
    return float(value) if isinstance(value, numbers.Real) else complex(value)


_core.connect(ArgumentError, make_error, library_of, as_number, np.empty(0))
