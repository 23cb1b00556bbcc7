"""The extension module, whose source is src/python."""

from collections.abc import Callable
from typing import Any

from typing_extensions import Self

IS_BOUND: int
FIXED_SIZES: int

class Kernel:
    """A subclass has `_family(device, is_asynchronous)`, which gives the Handle of a weft_family."""

    def __init__(self, *parameters: tuple[str, int, bool, int]) -> None:
        """Each parameter is its name, its rank, whether it is an input, and its position among the outputs."""

    def __call__(self, /, *ordered: Any, **named: Any) -> Any: ...
    def _operate(self, are_tensors: tuple[bool, ...], inputs: tuple[Any, ...], /) -> Any:
        """Runs as a PyTorch operator would, unless the call needs autograd (True) or more of the dispatcher (False)."""

class Site:
    """A call that has been checked, with its outputs made. To call it is to check its arrays and to launch."""

    kernel: int  # The address of its weft_kernel.
    call: int  # That of its weft_call.
    values: tuple[Any, ...]  # One for each parameter.

    def __new__(cls, kernel: Kernel, ordered: tuple[Any, ...], named: dict[str, Any], flags: int, /) -> Self: ...
    def __call__(self) -> Any: ...
    def prepare(self) -> None:
        """Does what must come before a launch by another function."""

def connect(
    argument_error: type[Exception],
    make_error: Callable[[int, int, int, bytes], Exception],
    library_of: Callable[[type], object],
    as_number: Callable[[object, bool], object],
    any_numpy_array: object,
    /,
) -> None:
    """Hands the module what it needs of the package."""

def view(array: Any, is_written: bool, /) -> tuple[str, tuple[int, ...], tuple[int, ...] | None, int, object]: ...
def xla_handler(on_gpu: bool, /) -> object:
    """A capsule for jax.ffi.register_ffi_target."""

def xla_offer(kernel: Kernel, gpu: int, key: int, /) -> None:
    """Lets the handler find a kernel by its key, on a CUDA device or, with -1, on the CPU."""

def xla_outline(kernel: Kernel, gpu: int, inputs: list[Any], /) -> tuple[tuple[str, tuple[int, ...], bytes], ...]:
    """Each parameter's type, shape and record for the handler. An input is a number, or a type's number and dims."""
