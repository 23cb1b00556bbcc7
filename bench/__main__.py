"""Checks and times the rows of the suite beside their peers, and prints the table of docs/performance.md."""

from __future__ import annotations

import argparse
import shutil
import sys
from pathlib import Path

from . import rows

HEAD = """\
| # | kernel | peer | peer µs | Weft µs | ratio | untuned | target | TFLOP/s | of copy | tuning s |
|---|---|---|---:|---:|---:|---:|---:|---:|---:|---:|"""


def chosen(table: list[rows.Row], text: str) -> list[rows.Row]:
    spans = [[int(end) for end in part.split("-")] for part in text.split(",") if part]
    return [row for row in table if not spans or any(span[0] <= int(row.name) <= span[-1] for span in spans)]


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench", description=__doc__)
    parser.add_argument("--build", type=Path, default=Path("build"), help="the build folder")
    parser.add_argument("--target", choices=["cuda", "cpu"], default="cuda" if shutil.which("nvidia-smi") else "cpu")
    parser.add_argument("--rows", default="", help="such as 2,22-27; all by default")
    parser.add_argument("--budget", type=float, default=10, help="seconds of tuning for each row; 0 for none")
    parser.add_argument("--eager", action="store_true", help="leave out torch.compile where a row has another peer")
    parser.add_argument("--schedules", action="store_true", help="print each winner to standard error")
    parser.add_argument("--tvm", type=int, default=0, metavar="TRIALS", help="time CPU products beside TVM's best")
    options = parser.parse_args()
    sys.path.insert(0, str(options.build / "python"))
    import weft

    from .measure import Machine, measure

    machine: Machine
    if options.target == "cuda":
        from .gpu import Gpu

        machine, table = Gpu(not options.eager), rows.GPU
    else:
        from .cpu import Cpu

        machine, table = Cpu(options.tvm), rows.CPU
    copy_rate = machine.copy_gbytes_per_s()
    print(f"{machine.name}. A copy moves {copy_rate:,.0f} GB/s.\n\n{HEAD}", flush=True)
    failures = 0
    for row in chosen(table, options.rows):
        title = f"| {row.name} | {row.kernel} {row.type} {row.sizes}{row.math and ' ' + row.math}"
        try:
            r = measure(machine, row, options.budget)
        except weft.Error as error:
            print(f"{title} | failed: {str(error).splitlines()[0]} |", flush=True)
            failures += 1
            continue
        print(
            f"{title} | {r.peer} | {r.peer_us:,.1f} | {r.tuned_us:,.1f} | **{r.peer_us / r.tuned_us:.2f}** "
            f"| {r.peer_us / r.untuned_us:.2f} | {row.must:g} | {r.flops / r.tuned_us / 1e6:.3g} "
            f"| {r.traffic_bytes / r.tuned_us / 1e3 / copy_rate:.2f} | {r.tuning_seconds:.0f} |",
            flush=True,
        )
        if options.schedules:
            print(r.schedule.partition("\n")[2], end="", file=sys.stderr, flush=True)
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
