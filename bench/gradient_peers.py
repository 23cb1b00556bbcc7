"""PyTorch's backward passes, for the rows whose gradients Weft derives. Neither side's forward pass is timed."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
import torch._functorch.config
from torch.nn import functional

from .measure import Work


def causal_attention(q: Any, k: Any, v: Any) -> Any:
    return functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True)[0]


FORWARD: dict[str, Callable[..., Any]] = {
    "layernorm": lambda x, gain, bias: functional.layer_norm(x, gain.shape, gain, bias),
    "token_loss": lambda x, target: functional.cross_entropy(x.float(), target, reduction="none"),
    "swiglu": lambda x, u, v: functional.silu(functional.linear(x, u)) * functional.linear(x, v),
    "causal_attention": causal_attention,
}


def peers(kernel: str, inputs: list[Any], compiles: bool) -> dict[str, Work]:
    """The last of the inputs is the output's gradient."""
    torch._functorch.config.donated_buffer = False  # The graph is walked many times.
    *given, gradient = inputs
    given = [x.detach().requires_grad_(x.is_floating_point()) for x in given]
    leaves = [x for x in given if x.requires_grad]
    forwards = {"eager": FORWARD[kernel]}
    if compiles and kernel != "causal_attention":
        forwards["compiled"] = torch.compile(FORWARD[kernel], dynamic=False)
    return {
        name: partial(torch.autograd.grad, forward(*given), leaves, gradient, retain_graph=True)
        for name, forward in forwards.items()
    }
