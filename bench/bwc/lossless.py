"""Lossless streams beside zstd at its default level after a byte shuffle, by ratio and by CPU time on one thread."""

from __future__ import annotations

import importlib
import statistics
import time
from pathlib import Path

import numpy as np
from weft import bwc

from .peers import Array
from .quality import FIELDS
from .speed import timed

LEVEL = 3


def compare(field: Array, repeats: int) -> list[str]:
    """The codecs take turns, so that each ratio of times is from one moment."""
    zstd = importlib.import_module("numcodecs").Zstd(LEVEL)

    def shuffled_zstd() -> bytes:
        return bytes(zstd.encode(field.reshape(-1, 1).view(np.uint8).T.copy()))

    def unshuffled(frame: bytes) -> Array:
        return np.stack(list(np.frombuffer(zstd.decode(frame), np.uint8).reshape(field.itemsize, -1)), axis=1)

    theirs, fast = shuffled_zstd(), bwc.compress(field, fast=True)
    slow, standard = timed(lambda: bwc.compress(field), 1, time.process_time)
    for decoded in (unshuffled(theirs), bwc.decompress(fast), bwc.decompress(standard)):
        if decoded.tobytes() != field.tobytes():
            raise RuntimeError("a stream is not lossless")
    calls = (
        lambda: bwc.compress(field, fast=True),
        shuffled_zstd,
        lambda: bwc.decompress(fast),
        lambda: unshuffled(theirs),
    )
    rounds = [[timed(call, 1, time.process_time)[0] for call in calls] for _ in range(repeats)]
    cells = [f"{field.nbytes / len(stream):.3f}" for stream in (theirs, standard, fast)]
    cells.append(f"{field.nbytes / 1e6 / slow:.0f} MB/s")
    for ours in (0, 2):
        cells.append(f"{field.nbytes / 1e6 / statistics.median(each[ours] for each in rounds):.0f} MB/s")
        cells.append(f"{statistics.median(each[ours] / each[ours + 1] for each in rounds):.1f}")
    return cells


def report(folder: Path, repeats: int) -> None:
    heads = "Ratio: zstd", "standard", "fast", "Standard compress", "Fast compress", "× zstd's time", "Fast decompress"
    print(f"| Field | {' | '.join(heads)} | × zstd's time |\n" + "|---" * 9 + "|")
    for name in FIELDS:
        print(f"| `{name}` | {' | '.join(compare(np.load(folder / f'{name}.npy'), repeats))} |")
