"""Recovers a wave speed from what receivers around it record, by descent along the derived gradient of the misfit."""

import sys
from pathlib import Path

import numpy as np
import weft

SIDE, STEPS, SHOTS, RECEIVERS, ROUNDS = 40, 120, 4, 32, 40

program = weft.load(Path(__file__).with_suffix(".weft"))
gradient = program.misfit.grad("speed")  # The adjoint wave equation, which runs back through checkpoints.


def ring(count: int) -> np.ndarray:  # type: ignore[type-arg,unused-ignore]
    angles = 2 * np.pi * np.arange(count) / count
    return np.array(SIDE / 2 + 0.4 * SIDE * np.stack([np.sin(angles), np.cos(angles)], 1), np.int64)


y, x = np.mgrid[:SIDE, :SIDE]
truth = 0.5 + 0.05 * np.exp(-((y - 17) ** 2 + (x - 23) ** 2) / 30)  # In cells a step.
phase = ((np.arange(STEPS) - 20) / 7) ** 2
survey = (1 - 2 * phase) * np.exp(-phase), ring(SHOTS), ring(RECEIVERS)
observed = program.record(truth, *survey)

start = np.full_like(truth, 0.5)
speed, velocity = start.copy(), np.zeros_like(start)
rate = 0.002 / np.abs(gradient(start, *survey, observed, dloss=1.0)).max()
for _ in range(ROUNDS):
    velocity = 0.8 * velocity - rate * gradient(speed, *survey, observed, dloss=1.0)
    speed += velocity

misfits = [float(program.misfit(guess, *survey, observed)) for guess in (start, speed)]
errors = [float(np.linalg.norm(guess - truth)) for guess in (start, speed)]
print(f"The misfit fell from {misfits[0]:.3g} to {misfits[1]:.3g}")
print(f"The error of the speed fell from {errors[0]:.3g} to {errors[1]:.3g}")
sys.exit(0 if errors[1] < errors[0] / 3 else 1)
