"""The codec for Zarr's format 2. numcodecs finds it by an entry point."""

from __future__ import annotations

from typing import Any

from numcodecs import register_codec
from numcodecs.abc import Codec
from numcodecs.compat import ensure_ndarray, ndarray_copy

from ._chunks import CODEC_NAME, Mode, decode_chunk, encode_chunk


class Compressor(Codec):  # type: ignore[misc]
    codec_id = CODEC_NAME

    def __init__(self, rate: float | None = None, **mode: Any) -> None:
        self.__dict__.update(Mode(rate, **mode).settings())  # The attributes are the configuration.

    def encode(self, buf: Any) -> bytes:
        chunk = ensure_ndarray(buf)
        return encode_chunk(chunk.T if chunk.flags.fnc else chunk, Mode(**vars(self)))  # In the order of its memory.

    def decode(self, buf: Any, out: Any = None) -> Any:
        return ndarray_copy(decode_chunk(buf), out)


register_codec(Compressor)
