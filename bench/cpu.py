"""The CPU, with NumPy's OpenBLAS as the peer. Both sides take all the cores that the process may use."""

from __future__ import annotations

import os
import time
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from .measure import Work
from .rows import Row

ROUNDS = 7
ROUND_SECONDS = 0.1
PAUSE_SECONDS = 0.15  # Longer than either side's idle threads spin.


class Cpu:
    def __init__(self) -> None:
        lines = Path("/proc/cpuinfo").read_text().splitlines()
        model = next((line.partition(": ")[2] for line in lines if line.startswith("model name")), "a CPU")
        blas = np.show_config(mode="dicts")["Build Dependencies"]["blas"]
        self.name = f"{model}, {len(os.sched_getaffinity(0))} threads, {blas['name']} {blas['version']}"
        self.generator = np.random.default_rng(1)

    def random(self, shape: tuple[int, ...], type_name: str) -> Any:
        return self.generator.standard_normal(shape).astype({"f32": np.float32, "f64": np.float64}[type_name])

    def peers(self, row: Row, inputs: list[Any]) -> dict[str, Work]:
        a, b = inputs
        result = a @ b
        return {"OpenBLAS": lambda: np.matmul(a, b, out=result)}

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

    def copy_gbytes_per_s(self) -> float:
        source = np.ones(1 << 25)
        target = np.empty_like(source)
        return 2 * source.nbytes / self.time_in_turns({"copy": lambda: np.copyto(target, source)})["copy"] / 1e3
