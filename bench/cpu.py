"""The CPU, with NumPy's OpenBLAS, plain loops, PyTorch or TVM as the peer. Both sides take all the cores."""

from __future__ import annotations

import ctypes
import os
import subprocess
import tempfile
import time
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from threadpoolctl import threadpool_info

from .measure import Work
from .rows import Row

ROUNDS = 7
ROUND_SECONDS = 0.1
PAUSE_SECONDS = 0.15  # Longer than either side's idle threads spin.


def plain_loops(row: Row, inputs: list[Any], result: Any) -> Work:
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O3", "-march=native", "-fopenmp", "-shared", "-fPIC"]
        subprocess.run(
            ["cc", *flags, Path(__file__).with_name("loops.c"), "-o", f"{folder}/loops.so", "-lm"], check=True
        )
        function = getattr(ctypes.CDLL(f"{folder}/loops.so"), row.kernel)
    sizes = [ctypes.c_long(size) for _, size in sorted(row.defines.items())]
    scalars = {float: ctypes.c_float, int: ctypes.c_long}
    values = [v.ctypes if isinstance(v, np.ndarray) else scalars[type(v)](v) for v in (*inputs, result)]
    return partial(function, *sizes, *values)


def fused_attention(inputs: list[Any], result: Any) -> Work:
    import torch

    from .torch_peers import attend

    work = partial(attend, *map(torch.from_numpy, inputs))
    result[...] = work().numpy()
    return work


class Cpu:
    def __init__(self, tvm_trials: int) -> None:
        self.tvm_trials = tvm_trials
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "a CPU")
        blas = ", ".join(
            f"{found['internal_api']} {found['version']} with its {found.get('architecture', 'own')} kernels"
            for found in threadpool_info()
            if found["user_api"] == "blas"
        )
        self.name = f"{model}, {len(os.sched_getaffinity(0))} threads, {blas}"
        self.generator = np.random.default_rng(1)

    def random(self, shape: tuple[int, ...], type_name: str) -> Any:
        dtype = np.dtype(f"{type_name[0]}{int(type_name[1:]) // 8}")
        if dtype.kind == "f":
            return self.generator.standard_normal(shape).astype(dtype)
        return self.generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def arrange(self, row: Row, inputs: dict[str, Any]) -> None:
        """No row of the CPU's has a table."""

    def peers(self, row: Row, inputs: list[Any], result: Any) -> dict[str, Work]:
        theirs = np.empty_like(result)
        if row.kernel == "attention":
            name, work = "PyTorch", fused_attention(inputs, theirs)
        elif row.kernel not in ("gemm", "bmm"):
            name, work = "loops", plain_loops(row, inputs, theirs)
        elif self.tvm_trials:
            from .tvm_peer import tuned_product

            name, work = "TVM", tuned_product(inputs, theirs, self.tvm_trials)
        else:
            name, work = "OpenBLAS", partial(np.matmul, *inputs, out=theirs)
        work()
        slack = max(1e-3, 1e-4 * result.std()) if result.dtype.kind == "f" else 0  # Long sums cancel.
        if np.isclose(theirs, result, rtol=1e-3, atol=slack).mean() < 0.9999:  # Near ties may go either way.
            raise RuntimeError(f"{name} and Weft disagree")
        return {name: work}

    def time_in_turns(self, works: dict[str, Work]) -> dict[str, float]:
        samples: dict[str, list[float]] = {name: [] for name in works}
        for _ in range(ROUNDS):
            for name, work in works.items():
                time.sleep(PAUSE_SECONDS)
                work()
                end = time.perf_counter() + ROUND_SECONDS
                while (start := time.perf_counter()) < end:
                    work()
                    samples[name].append(time.perf_counter() - start)
        return {name: 1e6 * median(times) for name, times in samples.items()}

    time_replays = time_in_turns

    def copy_gbytes_per_s(self) -> float:
        source = np.ones(1 << 25)
        target = np.empty_like(source)
        return 2 * source.nbytes / self.time_in_turns({"copy": lambda: np.copyto(target, source)})["copy"] / 1e3
