"""The compressor's benchmarks. Run as: PYTHONPATH=build/python python3 -m bench.bwc PART FIELDS"""

import argparse
import os
from pathlib import Path

import numpy as np

from . import bounds, lossless, quality, speed
from .peers import Upstream


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=("quality", "bounds", "lossless", "cpu", "gpu"))
    parser.add_argument("fields", type=Path, help=f"the folder of {', '.join(quality.FIELDS)}, as .npy files")
    parser.add_argument("--upstream", type=Path, help="upstream's libbwc.so; for quality and cpu")
    parser.add_argument("--side", type=int, default=512, help="of the cube that is timed")
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--chart", type=Path, help="where to draw quality or bounds")
    options = parser.parse_args()
    if options.part in ("quality", "cpu") and not options.upstream:
        parser.error(f"{options.part} needs --upstream")
    if options.part == "quality":
        quality.report(options.fields, Upstream(options.upstream), options.chart)
        return
    os.environ["OMP_NUM_THREADS"] = "1"
    if options.part == "lossless":
        lossless.report(options.fields, options.repeats)
        return
    cube = speed.mirrored(np.load(options.fields / f"{quality.FIELDS[0]}.npy"), options.side)
    if options.part == "gpu":
        speed.on_gpu(cube, options.repeats)
    elif options.part == "bounds":
        bounds.report(options.fields, cube, options.repeats, options.chart)
    else:
        speed.on_cpu(cube, Upstream(options.upstream), options.repeats)


main()
