"""What the codecs for HDF5 and Zarr share."""

from __future__ import annotations

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .._native import ArgumentError
from ._streams import check_goal, compress, decompress, is_stream
from ._structs import AXES

CODEC_NAME = "weft.bwc"


@dataclasses.dataclass(frozen=True)
class Mode:
    """How a data set is compressed. The members are those of `compress`, as plain numbers that JSON can hold."""

    rate: float | None = None
    _: dataclasses.KW_ONLY
    max_error: float | None = None
    relative_error: float | None = None
    psnr: float | None = None
    fill: float | None = None
    fast: bool = False

    def __post_init__(self) -> None:
        for name, value in self.settings().items():
            object.__setattr__(self, name, bool(value) if name == "fast" else float(value))
        if self.fill is not None and not math.isfinite(self.fill):  # It comes back exactly in any case.
            object.__setattr__(self, "fill", None)
        check_goal(self.rate, self.max_error, self.relative_error, self.psnr)

    def settings(self) -> dict[str, Any]:
        """The members that are given."""
        members = {field.name: getattr(self, field.name) for field in dataclasses.fields(Mode)}
        return {name: value for name, value in members.items() if value is not None and value is not False}


def check_type(dtype: np.dtype[Any]) -> None:
    if dtype not in (np.float32, np.float64):
        raise ArgumentError(f"bwc takes float32 or float64 in the machine's byte order, not {dtype}")


def encode_chunk(chunk: NDArray[Any], mode: Mode, fill: float | None = None) -> bytes:
    """Axes of length 1 are dropped, and the first ones are joined until at most 4 are left."""
    check_type(chunk.dtype)
    shape = [length for length in chunk.shape if length != 1]
    field = np.require(chunk.reshape(-1, *shape[1:][1 - AXES :]), requirements=["C", "A"])
    stored: bytes = compress(field, chunk=True, **{"fill": fill, **mode.settings()})
    return stored


def decode_chunk(stored: Any) -> NDArray[np.uint8]:
    """Returns the bytes of the values."""
    data = np.frombuffer(stored, np.uint8)
    values: NDArray[Any] = decompress(data) if is_stream(data) else data.copy()
    return values.reshape(-1).view(np.uint8)
