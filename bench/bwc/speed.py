"""Speed at 2 bits a value, on a cube made by mirroring a field. Times are of whole calls: CPU time for one thread."""

from __future__ import annotations

import importlib
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from weft import bwc

from .peers import Array, Upstream
from .quality import psnr

RATE = 2
STREAMS: dict[str, dict[str, Any]] = {"standard": {}, "standard, 32³ blocks": {"block": 5}, "fast": {"fast": True}}


def mirrored(field: Array, side: int) -> Array:
    padded = np.pad(field, [(0, max(side - length, 0)) for length in field.shape], mode="symmetric")
    return np.ascontiguousarray(padded[:side, :side, :side])


def timed(work: Callable[[], Any], repeats: int, clock: Callable[[], float] = time.perf_counter) -> tuple[float, Any]:
    """The median seconds, and the last result."""
    seconds = []
    for _ in range(repeats):
        start = clock()
        result = work()
        seconds.append(clock() - start)
    return statistics.median(seconds), result


def on_cpu(cube: Array, upstream: Upstream, repeats: int) -> None:
    print("| One CPU thread | Bits | PSNR | Compress | × upstream | Decompress | × upstream |\n" + "|---" * 7 + "|")
    theirs = (0.0, 0.0)
    codecs: dict[str, tuple[Any, Any]] = {"upstream": (upstream.compress, partial(upstream.decompress, like=cube))}
    for name, options in STREAMS.items():
        codecs[name] = (partial(bwc.compress, threads=1, **options), partial(bwc.decompress, threads=1))
    for name, (compress, decompress) in codecs.items():
        there, stream = timed(partial(compress, cube, RATE), 1 if name == "upstream" else repeats, time.process_time)
        back, decoded = timed(partial(decompress, stream), repeats, time.process_time)
        theirs = (there, back) if name == "upstream" else theirs
        speeds = [f"{cube.nbytes / 1e6 / t:.1f} MB/s | {u / t:.1f}" for t, u in zip((there, back), theirs, strict=True)]
        print(f"| {name} | {8 * len(stream) / cube.size:.3f} | {psnr(cube, decoded):.2f} | {' | '.join(speeds)} |")


def on_gpu(cube: Array, repeats: int) -> None:
    """The field and the stream are both on the device. The peer is a copy of the field within it."""
    torch = importlib.import_module("torch")
    field = torch.from_numpy(cube).cuda()
    decoded, room = torch.empty_like(field), torch.empty(cube.size, dtype=torch.uint8, device=field.device)
    copy = timed(lambda: (decoded.copy_(field), torch.cuda.synchronize()), repeats)[0]
    print(f"A copy of the field on the {torch.cuda.get_device_name()} runs at {cube.nbytes / 1e9 / copy:.0f} GB/s.\n")
    print("| GPU | Bits | PSNR | Compress | In copies | Decompress | In copies |\n" + "|---" * 7 + "|")
    modes = {name: {"rate": RATE, **options} for name, options in STREAMS.items()}
    modes["standard, within 10⁻³ of the range"] = {"relative_error": 1e-3}
    modes["fast, within 10⁻³ of the range"] = {"relative_error": 1e-3, "fast": True}
    for name, options in modes.items():
        there, stream = timed(partial(bwc.compress, field, out=room, **options), repeats)
        decoded.fill_(float("nan"))
        back = timed(partial(bwc.decompress, stream, out=decoded), repeats)[0]
        speeds = [f"{cube.nbytes / 1e9 / seconds:.1f} GB/s | {seconds / copy:.1f}" for seconds in (there, back)]
        error = (decoded - field).double().square().mean().sqrt()
        quality = 20 * float(torch.log10((field.max() - field.min()) / error))
        print(f"| {name} | {8 * len(stream) / cube.size:.3f} | {quality:.2f} | {' | '.join(speeds)} |")
