"""One row: checked, tuned, and timed in turns with its peers."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from copy import deepcopy
from dataclasses import dataclass
from time import perf_counter
from typing import Any, Protocol

import weft
from weft._gradient import derive

from .rows import Row

Work = Callable[[], object]
ROWS_IN_MEMORY = 8


class Machine(Protocol):
    name: str

    def random(self, shape: tuple[int, ...], type_name: str) -> Any: ...
    def arrange(self, row: Row, inputs: dict[str, Any]) -> None: ...
    def peers(self, row: Row, inputs: list[Any], result: Any) -> dict[str, Work]: ...
    def time_in_turns(self, works: dict[str, Work]) -> dict[str, float]: ...
    def time_replays(self, works: dict[str, Work]) -> dict[str, float]: ...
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

    @property
    def ratio(self) -> float:
        return self.peer_us / self.tuned_us


class Trial:
    """A row's inputs and its untuned kernel. Rows may be checked side by side, but are measured one at a time."""

    def __init__(self, machine: Machine, row: Row) -> None:
        self.machine, self.row, self.program = machine, row, weft.load(row.path)
        self.name = row.kernel
        self.kernel = self.new_kernel(untuned=True)
        inputs = {
            p.name: machine.random(tuple(map(row.size_of, p.dims)), row.type if p.type == "T" else p.type)
            if p.dims
            else row.scalar(p.name)
            for p in self.kernel.inputs
        }
        machine.arrange(row, inputs)
        self.inputs = self.peer_inputs = list(inputs.values())
        if row.is_gradient:
            self.take_gradient(inputs)

    def take_gradient(self, values: dict[str, Any]) -> None:
        forward, backward = derive(self.kernel, None, "f32")
        results = forward(*self.inputs)
        values |= zip(
            (p.name for p in forward.outputs), results if isinstance(results, tuple) else [results], strict=True
        )
        (output,) = self.kernel.outputs
        gradient = self.machine.random(values[output.name].shape, self.row.type if output.type == "T" else output.type)
        values[f"d{output.name}"] = gradient
        self.peer_inputs = [*self.inputs, gradient]
        self.program, self.name, self.kernel = weft.parse(backward.text), backward.name, backward
        self.inputs = [values[p.name] for p in backward.inputs]

    def new_kernel(self, **options: Any) -> weft.Kernel:
        given = {size: self.row.defines[size] for size in self.row.given.split(",") if size}
        return self.program.kernel(self.name, math=self.row.math, define=given, arch=self.row.arch or None, **options)

    def check(self) -> None:
        self.kernel.check(*self.inputs)

    def measure(self, budget: float) -> Result:
        row, inputs, started = self.row, self.inputs, perf_counter()
        tuned = self.new_kernel() if budget else self.kernel
        if budget:
            tuned.tune(*inputs, budget=budget)  # It checks its winner.
        tuning_seconds = perf_counter() - started
        updated = {p.name for p in tuned.inputs} & {p.name for p in tuned.outputs}
        own = [deepcopy(value) if p.name in updated else value for p, value in zip(tuned.inputs, inputs, strict=True)]
        plan, result = tuned.explain(*own), tuned(*own)
        results = result if isinstance(result, tuple) else (result,)
        outputs = {p.name: array for p, array in zip(tuned.outputs, results, strict=True) if p.name not in updated}
        peers = self.machine.peers(row, self.peer_inputs, result)
        kernels = {"tuned": tuned}
        if plan.schedule != self.kernel.explain(*inputs).schedule:
            kernels["untuned"] = self.kernel
        works: dict[str, Work] = {name: kernel.bind(*own, **outputs) for name, kernel in kernels.items()}
        times = (self.machine.time_replays if row.is_replayed else self.machine.time_in_turns)(works | peers)
        peer = min(peers, key=times.__getitem__)
        untuned_us = times.get("untuned", times["tuned"])
        costs = plan.flops, plan.traffic_bytes
        return Result(row, peer, times[peer], untuned_us, times["tuned"], tuning_seconds, *costs, plan.schedule)

    def compare_searches(self, budgets: list[float]) -> list[tuple[float, float]]:
        """The seconds that each search took, and its winner's µs. Each also tries the winner of the one before."""
        inputs, seconds = self.inputs, []
        schedules = []
        for budget in budgets:
            started, tuned = perf_counter(), self.new_kernel()
            tuned.tune(*inputs, budget=budget)
            seconds.append(perf_counter() - started)
            schedules.append(tuned.explain(*inputs).schedule)
        works: dict[str, Work] = {text: self.new_kernel(schedule=text).bind(*inputs) for text in schedules}
        times = self.machine.time_in_turns(works)
        return [(spent, times[text]) for spent, text in zip(seconds, schedules, strict=True)]


def checked_trials(machine: Machine, table: list[Row]) -> Iterator[tuple[Trial, Future[None]]]:
    """Each row with its finished check. Only a few rows hold their inputs at a time."""
    for first in range(0, len(table), ROWS_IN_MEMORY):
        trials = [Trial(machine, row) for row in table[first : first + ROWS_IN_MEMORY]]
        with ThreadPoolExecutor() as pool:
            checks = [pool.submit(trial.check) for trial in trials]
        yield from zip(trials, checks, strict=True)
