"""Quality against size, as a table beside upstream and as a chart beside SZ3, SPERR and zfp too."""

from __future__ import annotations

import importlib
from pathlib import Path
from typing import Any

import numpy as np
from weft import bwc

from .peers import BOUNDED, Array, Upstream, through_peer

FIELDS = ("turb_wmag", "vorticity", "tas_europe", "atm_temp_4d", "ocean_temp_masked")
RATES = (0.5, 1, 2, 4)
FILL = np.float32(-1e10)
STYLES = {"upstream": "k+:", "standard": "C0-", "fast": "C1--", "SZ3": "C3.-", "SPERR": "C4.-", "zfp": "C2.-"}
Curve = list[tuple[float, float]]


def psnr(field: Array, decoded: Array) -> float:
    """Over the points that do not hold the fill value."""
    valid = field != FILL
    values = field[valid]
    return float(20 * np.log10(np.ptp(values) / np.sqrt(np.mean(np.square(decoded[valid] - values), dtype=np.float64))))


def mean_filled(field: Array) -> Array:
    """The peers get the mean in place of fill values, and store no mask."""
    return np.where(field == FILL, field[field != FILL].mean(), field)


def curves(field: Array, upstream: Upstream) -> dict[str, Curve]:
    """Ours are asked for the sizes that upstream reached."""
    is_masked = (field == FILL).any()
    filled = mean_filled(field)
    found: dict[str, Curve] = {name: [] for name in STYLES}
    for rate in RATES:
        theirs = upstream.compress(filled, rate)
        bits = 8 * len(theirs) / field.size
        found["upstream"].append((bits, psnr(field, upstream.decompress(theirs, field))))
        for name in ("standard", "fast"):
            ours = bwc.compress(field, bits, fast=name == "fast", fill=float(FILL) if is_masked else None)
            found[name].append((8 * len(ours) / field.size, psnr(field, bwc.decompress(ours))))
    for name in BOUNDED:
        for halvings in range(-2, 20):
            trip = through_peer(name, filled, float(np.ptp(filled)) / 2**halvings)
            found[name].append((8 * trip.size / field.size, psnr(field, trip.decoded)))
    return found


def six_panels() -> tuple[Any, Any]:
    pyplot = importlib.import_module("matplotlib.pyplot")
    pyplot.rcParams.update({"svg.fonttype": "none", "svg.hashsalt": "bwc", "font.size": 9})
    figure, panels = pyplot.subplots(2, 3, figsize=(9, 5.4), layout="constrained")
    return figure, panels


def draw(results: dict[str, dict[str, Curve]], path: Path) -> None:
    figure, panels = six_panels()
    for panel, (field, found) in zip(panels.flat, results.items(), strict=False):
        for name, curve in found.items():
            panel.plot(*zip(*(point for point in curve if 0.4 < point[0] < 4.4), strict=True), STYLES[name], label=name)
        panel.set(title=field, xlabel="bits per value", ylabel="PSNR (dB)")
    panels.flat[-1].legend(*panels.flat[0].get_legend_handles_labels(), loc="center", frameon=False)
    panels.flat[-1].axis("off")
    figure.savefig(path, metadata={"Date": None})


def report(folder: Path, upstream: Upstream, chart: Path | None) -> None:
    results = {name: curves(np.load(folder / f"{name}.npy"), upstream) for name in FIELDS}
    print("| Field | Stream | " + " | ".join(f"{rate} bits" for rate in RATES) + " |\n" + "|---" * 6 + "|")
    for field, found in results.items():
        print(f"| `{field}` | upstream | " + " | ".join(f"{quality:.2f}" for _, quality in found["upstream"]) + " |")
        for name in ("standard", "fast"):
            gains = (ours[1] - theirs[1] for ours, theirs in zip(found[name], found["upstream"], strict=True))
            print(f"| | {name} | " + " | ".join(f"{gain:+.2f}" for gain in gains) + " |")
    if chart:
        draw(results, chart)
