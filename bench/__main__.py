"""Checks and times the rows of the suite beside their peers, and prints the table of docs/performance.md."""

from __future__ import annotations

import argparse
import re
import shutil
import sys
from pathlib import Path
from statistics import geometric_mean
from typing import TYPE_CHECKING

from . import rows

if TYPE_CHECKING:
    from .measure import Machine, Result

HEAD = """\
| # | kernel | peer | peer µs | Weft µs | ratio | untuned | target | TFLOP/s | of copy | tuning s |
|---|---|---|---:|---:|---:|---:|---:|---:|---:|---:|"""


def chosen(table: list[rows.Row], text: str) -> list[rows.Row]:
    spans = [[int(end) for end in part.split("-")] for part in text.split(",") if part]
    return [row for row in table if not spans or any(span[0] <= row.number <= span[-1] for span in spans)]


def line_of(r: Result, copy_rate: float) -> str:
    return (
        f"| {r.row.name} | {r.row.title} | {r.peer} | {r.peer_us:,.1f} | {r.tuned_us:,.1f} | **{r.ratio:.2f}** "
        f"| {r.peer_us / r.untuned_us:.2f} | {r.row.must or ''} | {r.flops / r.tuned_us / 1e6:.3g} "
        f"| {r.traffic_bytes / r.tuned_us / 1e3 / copy_rate:.2f} | {r.tuning_seconds:.0f} |"
    )


def run(machine: Machine, table: list[rows.Row], options: argparse.Namespace) -> bool:
    import weft

    from .chart import draw
    from .measure import checked_trials

    copy_rate = machine.copy_gbytes_per_s()
    lines, results = [f"{machine.name}. A copy moves {copy_rate:,.0f} GB/s.\n\n{HEAD}"], []
    print(lines[0], flush=True)
    for trial, check in checked_trials(machine, table):
        try:
            check.result()
            results.append(trial.measure(options.budget))
            lines.append(line_of(results[-1], copy_rate))
            if options.schedules:
                print(results[-1].schedule.partition("\n")[2], end="", file=sys.stderr, flush=True)
        except (weft.Error, RuntimeError) as error:
            lines.append(f"| {trial.row.name} | {trial.row.title} | failed: {str(error).splitlines()[0]} |")
        print(lines[-1], flush=True)
    if results:
        share = geometric_mean(r.tuned_us / r.untuned_us for r in results)
        lines.append(f"\nThe default schedules reach {share:.2f} of the tuned speed, as a geometric mean.")
        print(lines[-1])
    if options.write:
        page, mark = options.write / "performance.md", f"<!-- {options.target} -->\n"
        text = mark + "\n".join(lines) + "\n" + mark
        page.write_text(re.sub(f"{mark}.*{mark}", lambda _: text, page.read_text("utf-8"), flags=re.S), "utf-8")
        (options.write / f"performance-{options.target}.svg").write_text(draw(machine.name, results), "utf-8")
    return len(results) == len(table)


def compare_searches(machine: Machine, table: list[rows.Row], budgets: list[float]) -> None:
    from .measure import Trial

    print("| # | tuning s | µs | longer search s | µs | slower by |\n|---|---:|---:|---:|---:|---:|")
    for row in table:
        (seconds, us), (longer, best) = Trial(machine, row).compare_searches(budgets)
        print(
            f"| {row.name} | {seconds:.0f} | {us:,.1f} | {longer:.0f} | {best:,.1f} | {us / best - 1:.1%} |", flush=True
        )


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--target", choices=["cuda", "cpu"], default="cuda" if shutil.which("nvidia-smi") else "cpu")
    parser.add_argument("--rows", default="", help="such as 2,22-27; all by default")
    parser.add_argument("--budget", type=float, default=10, help="seconds of tuning for each row; 0 for none")
    parser.add_argument("--longer", type=float, metavar="SECONDS", help="compare the tuning with such a search")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile where a row has another peer")
    parser.add_argument("--schedules", action="store_true", help="print each winner to standard error")
    parser.add_argument("--tvm", type=int, default=0, metavar="TRIALS", help="time CPU products beside TVM's best")
    parser.add_argument("--write", type=Path, metavar="DOCS", help="put the table and its chart in this folder's page")
    options = parser.parse_args()
    sys.path.insert(0, str(options.build / "python"))
    machine: Machine
    if options.target == "cuda":
        from .gpu import Gpu

        machine, table = Gpu(not options.eager), rows.GPU
    else:
        from .cpu import Cpu

        machine, table = Cpu(options.tvm), rows.CPU
    if options.longer:
        compare_searches(machine, chosen(table, options.rows), [options.budget, options.longer])
        return 0
    return 0 if run(machine, chosen(table, options.rows), options) else 1


if __name__ == "__main__":
    sys.exit(main())
