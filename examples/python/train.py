"""Trains a small network whose hidden layers are a Weft kernel, and shows the PyTorch profiler's view of a step.

Usage: train.py [DEVICE]
"""

import sys
from collections.abc import Callable
from typing import Any

import torch
import weft
import weft.torch

layer_kernel = weft.kernel("""
kernel dense(X: T[M,K], W: T[N,K], bias: T[N]) -> (Y: T[M,N]) {
  Y[i,j] = tanh(sum[k](X[i,k] * W[j,k]) + bias[j])
}""")
dense = weft.torch.register("example::dense", layer_kernel)  # Weft derives its gradient.

device = sys.argv[1] if len(sys.argv) > 1 else "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(1)
points = torch.randn(512, 2, device=device)
wanted = torch.sin(2 * points[:, :1]) * points[:, 1:]
layers = torch.nn.ModuleList(torch.nn.Linear(*sizes) for sizes in ((2, 32), (32, 32), (32, 1))).to(device)
optimiser = torch.optim.Adam(layers.parameters(), lr=0.02)


def error_of(x: Any) -> Any:
    for layer in layers[:-1]:
        x = dense(x, layer.weight, layer.bias)
    return (layers[-1](x) - wanted).square().mean()


compiled = torch.compile(error_of, fullgraph=True)


def step(forward: Callable[[Any], Any]) -> float:
    optimiser.zero_grad()
    error = forward(points)
    error.backward()
    optimiser.step()
    return float(error.detach())


errors = [step(compiled) for _ in range(300)]
with torch.profiler.profile() as profile:
    step(error_of)  # Without torch.compile, each operator has a row of its own.
print(profile.key_averages().table(sort_by="cpu_time_total" if device == "cpu" else "device_time_total", row_limit=-1))
print(f"The squared error fell from {errors[0]:.4f} to {errors[-1]:.4f}")
sys.exit(0 if errors[-1] < errors[0] / 20 else 1)
