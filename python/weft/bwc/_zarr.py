"""The codec for Zarr's format 3. Zarr finds it by an entry point."""

from __future__ import annotations

import asyncio
import dataclasses
from typing import Any

import numpy as np
from zarr.abc.codec import ArrayBytesCodec
from zarr.registry import register_codec

from .._native import FormatError
from ._chunks import CODEC_NAME, Mode, check_type, decode_chunk, encode_chunk


def native_type(dtype: Any) -> np.dtype[Any]:
    native: np.dtype[Any] = dtype.to_native_dtype().newbyteorder("=")
    return native


@dataclasses.dataclass(frozen=True)
class Serializer(Mode, ArrayBytesCodec):  # type: ignore[misc]
    is_fixed_size = False

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> Serializer:
        return cls(**data.get("configuration", {}))

    def to_dict(self) -> dict[str, Any]:
        return {"name": CODEC_NAME, "configuration": self.settings()}

    def evolve_from_array_spec(self, array_spec: Any) -> Serializer:
        check_type(native_type(array_spec.dtype))  # Unlike `validate`, this is called within a shard too.
        return self

    def compute_encoded_size(self, input_byte_length: int, chunk_spec: Any) -> int:
        raise NotImplementedError("the size depends on the values")

    async def _encode_single(self, chunk_array: Any, chunk_spec: Any) -> Any:
        chunk = np.asarray(chunk_array.as_numpy_array(), native_type(chunk_spec.dtype))
        stored = await asyncio.to_thread(encode_chunk, chunk, self, float(chunk_spec.fill_value))
        return chunk_spec.prototype.buffer.from_bytes(stored)

    async def _decode_single(self, chunk_bytes: Any, chunk_spec: Any) -> Any:
        values, dtype = (
            await asyncio.to_thread(decode_chunk, chunk_bytes.as_numpy_array()),
            native_type(chunk_spec.dtype),
        )
        if values.size != np.prod(chunk_spec.shape) * dtype.itemsize:
            raise FormatError(f"a chunk is damaged: it does not hold {dtype} of shape {chunk_spec.shape}")
        return chunk_spec.prototype.nd_buffer.from_numpy_array(values.view(dtype).reshape(chunk_spec.shape))


register_codec(CODEC_NAME, Serializer)
