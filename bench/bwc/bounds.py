"""Ratio and speed at an error bound beside SZ3, SPERR and zfp, all as HDF5 filters; and what a chunk costs."""

from __future__ import annotations

import statistics
from pathlib import Path

import numpy as np
from weft import bwc

from .peers import BOUNDED, Array, Trip, through_hdf5, through_peer
from .quality import FIELDS, FILL, STYLES, mean_filled, six_panels

CODECS = ("standard", "fast", *BOUNDED)
FRACTIONS = (1e-2, 1e-3, 1e-4)
TIMED_FRACTION = 1e-3
Ratios = dict[str, list[float]]
Speeds = dict[str, tuple[float, float]]


def bound_of(field: Array, fraction: float) -> float:
    return fraction * float(np.ptp(field[field != FILL]))


def round_trip(codec: str, field: Array, fraction: float) -> Trip:
    bound = bound_of(field, fraction)
    if codec in BOUNDED:
        trip = through_peer(codec, mean_filled(field), bound)
    else:
        trip = through_hdf5(field, bwc.hdf5(max_error=bound, fast=codec == "fast"))
    error = np.abs(trip.decoded - field.astype(np.float64))[field != FILL].max()
    if error > 1.01 * bound:  # SPERR's bound holds before it rounds to float32.
        raise RuntimeError(f"{codec} has an error of {error} at a bound of {bound}")
    return trip


def report_ratios(fields: dict[str, Array]) -> dict[str, Ratios]:
    print("| Field | Bound | " + " | ".join(CODECS) + " |\n" + "|---" * (2 + len(CODECS)) + "|")
    results = {}
    for name, field in fields.items():
        ratios = {codec: [field.nbytes / round_trip(codec, field, each).size for each in FRACTIONS] for codec in CODECS}
        for row, fraction in enumerate(FRACTIONS):
            best = max(each[row] for each in ratios.values())
            cells = [("**{:.2f}**" if each[row] == best else "{:.2f}").format(each[row]) for each in ratios.values()]
            print(f"| {'' if row else f'`{name}`'} | {fraction:g} | {' | '.join(cells)} |")
        results[name] = ratios
    return results


def report_speeds(cube: Array, repeats: int) -> Speeds:
    print("\n| One CPU thread | Ratio | Compress | Decompress |\n" + "|---" * 4 + "|")
    rounds = [
        [round_trip(codec, cube, TIMED_FRACTION)._replace(decoded=np.empty(0)) for codec in CODECS]
        for _ in range(repeats)
    ]
    speeds = {}
    for codec, trips in zip(CODECS, zip(*rounds, strict=True), strict=True):
        there, back = (cube.nbytes / 1e6 / statistics.median(trip.seconds[way] for trip in trips) for way in (0, 1))
        print(f"| {codec} | {cube.nbytes / trips[0].size:.2f} | {there:.0f} MB/s | {back:.0f} MB/s |")
        speeds[codec] = there, back
    return speeds


def report_chunks(fields: dict[str, Array]) -> None:
    print(
        "\n| Bits a value | As a field | As a chunk | Written in 8 parts | Read and written again |\n"
        + "|---" * 5
        + "|"
    )
    options = bwc.hdf5(relative_error=TIMED_FRACTION)
    for name, field in fields.items():
        once = through_hdf5(field, options)
        axis = next(axis for axis, length in enumerate(field.shape) if length >= 8)
        ends = np.linspace(0, field.shape[axis], 9, dtype=int)
        parts = [(*[slice(None)] * axis, slice(ends[k], ends[k + 1])) for k in range(8)]
        sizes = [len(bwc.compress(field, relative_error=TIMED_FRACTION)), once.size]
        sizes += [through_hdf5(field, options, parts).size, through_hdf5(once.decoded, options).size]
        print(f"| `{name}` | " + " | ".join(f"{8 * size / field.size:.2f}" for size in sizes) + " |")


def draw(results: dict[str, Ratios], speeds: Speeds, path: Path) -> None:
    figure, panels = six_panels()
    for panel, (name, ratios) in zip(panels.flat, results.items(), strict=False):
        for codec, curve in ratios.items():
            panel.loglog(FRACTIONS, curve, STYLES[codec], label=codec)
        panel.set(title=name, xlabel="bound / range", ylabel="ratio")
        panel.yaxis.set_major_formatter("{x:g}")
        panel.yaxis.set_minor_formatter("")
        panel.set_yticks([each for each in (3, 5, 10, 20, 50, 100) if each < panel.get_ylim()[1]])
    panels.flat[0].legend(frameon=False)
    places = np.arange(len(speeds))
    for way, (label, colour) in enumerate((("compress", "0.25"), ("decompress", "0.7"))):
        panels.flat[-1].bar(
            places + 0.4 * way - 0.2, [each[way] for each in speeds.values()], 0.4, color=colour, label=label
        )
    panels.flat[-1].set(title=f"speed at {TIMED_FRACTION:g} of the range", ylabel="MB/s on one thread")
    panels.flat[-1].set_xticks(places, list(speeds))
    panels.flat[-1].legend(frameon=False)
    figure.savefig(path, metadata={"Date": None})


def report(folder: Path, cube: Array, repeats: int, chart: Path | None) -> None:
    fields = {name: np.load(folder / f"{name}.npy") for name in FIELDS}
    results, speeds = report_ratios(fields), report_speeds(cube, repeats)
    report_chunks(fields)
    if chart:
        draw(results, speeds, chart)
