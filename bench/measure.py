"""One row: tuned, checked, and timed in turns with its peers."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Protocol

import weft

from .rows import Row

Work = Callable[[], object]


class Machine(Protocol):
    name: str

    def random(self, shape: tuple[int, ...], type_name: str) -> Any: ...
    def peers(self, row: Row, inputs: list[Any], result: Any) -> dict[str, Work]: ...
    def time_in_turns(self, works: dict[str, Work]) -> dict[str, float]: ...
    def copy_gbytes_per_s(self) -> float: ...


@dataclass(frozen=True)
class Result:
    row: Row
    peer: str
    peer_us: float
    untuned_us: float
    tuned_us: float
    tuning_seconds: float
    flops: int
    traffic_bytes: int
    schedule: str


def make_inputs(machine: Machine, kernel: weft.Kernel, row: Row) -> list[Any]:
    shapes = [tuple(row.defines[dim] for dim in parameter.dims) for parameter in kernel.inputs]
    return [machine.random(shape, row.type) if shape else 0.5 for shape in shapes]


def checked_work(kernel: weft.Kernel, inputs: list[Any]) -> Work:
    outputs = {kernel.outputs[0].name: kernel(*inputs)}
    kernel.check(*inputs, **outputs)
    return lambda: kernel(*inputs, **outputs)


def measure(machine: Machine, row: Row, budget: float) -> Result:
    program = weft.load(row.path)
    kernel = program.kernel(row.kernel, math=row.math, untuned=True)
    inputs = make_inputs(machine, kernel, row)
    started = perf_counter()
    tuned = program.kernel(row.kernel, math=row.math) if budget else kernel
    if budget:
        tuned.tune(*inputs, budget=budget)
    tuning_seconds = perf_counter() - started
    plan = tuned.explain(*inputs)
    works = {"tuned": checked_work(tuned, inputs)}
    if plan.schedule != kernel.explain(*inputs).schedule:
        works["untuned"] = checked_work(kernel, inputs)
    peers = machine.peers(row, inputs, works["tuned"]())
    times = machine.time_in_turns(works | peers)
    peer = min(peers, key=times.__getitem__)
    untuned_us = times.get("untuned", times["tuned"])
    return Result(
        row,
        peer,
        times[peer],
        untuned_us,
        times["tuned"],
        tuning_seconds,
        plan.flops,
        plan.traffic_bytes,
        plan.schedule,
    )
