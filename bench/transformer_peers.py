"""The kernels of kernels/transformer.weft, as a skilled user of PyTorch would write them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import torch
from torch.nn import functional

Peer = Callable[..., Any]


def causal_attention(q: Any, k: Any, v: Any) -> Any:
    return functional.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=q.shape != k.shape)


def lora(x: Any, w: Any, a: Any, b: Any) -> Any:
    return functional.linear(x, w).addmm_(functional.linear(x, a), b.T, alpha=2)


def linear_cross_entropy(x: Any, w: Any, target: Any) -> Any:
    return functional.cross_entropy(functional.linear(x, w).float(), target, reduction="none")


def attention_forward(q: Any, k: Any, v: Any) -> tuple[Any, ...]:
    return tuple(torch.ops.aten._scaled_dot_product_flash_attention(q, k, v, 0.0, True)[:2])


def decode(q: Any, k: Any, v: Any, length: Any) -> Any:
    """The heads of a group stand for rows, so that the keys are read once."""
    batch, groups, keys, width = k.shape
    mask = (torch.arange(keys, device=q.device) < length[:, None])[:, None, None]
    return functional.scaled_dot_product_attention(q.view(batch, groups, -1, width), k, v, mask).reshape(q.shape)


def paged_decode(q: Any, k: Any, v: Any, table: Any, length: Any) -> Any:
    k, v = (pages[table].flatten(1, 2).transpose(1, 2) for pages in (k, v))
    return decode(q, k, v, length)


def block_scaled_gemm(a: Any, b: Any, of_a: Any, of_b: Any) -> Any:
    a, b = a * of_a.repeat_interleave(128, 1), b * of_b.repeat_interleave(128, 0).repeat_interleave(128, 1)
    return a.bfloat16() @ b.bfloat16().T


def selective_scan(u: Any, dt: Any, a: Any, b: Any, c: Any, skip: Any) -> Any:
    decay, state = (dt.float()[..., None] * a).exp(), (dt.float() * u)[..., None] * b[:, :, None]
    for level in range((u.shape[1] - 1).bit_length()):
        n = 1 << level
        state = torch.cat([state[:, :n], torch.addcmul(state[:, n:], decay[:, n:], state[:, :-n])], 1)
        decay = torch.cat([decay[:, :n], decay[:, n:] * decay[:, :-n]], 1)
    return ((state * c[:, :, None]).sum(-1) + u * skip).to(u.dtype)


def cross_entropy(x: Any, target: Any) -> tuple[Any, Any]:
    logs = x.float().log_softmax(1)
    is_target = torch.arange(x.shape[1], device=x.device) == target[:, None]
    gradient = (logs.exp() - is_target.float()) * (target != -100)[:, None]
    return functional.nll_loss(logs, target, reduction="none"), gradient.to(x.dtype)


def rms_norm_backward(x: Any, gain: Any, dy: Any) -> tuple[Any, Any]:
    scale = (x.float().square().mean(1, keepdim=True) + 1e-6).rsqrt()
    normed, weighted = x * scale, dy.float() * gain
    dx = scale * (weighted - normed * (weighted * normed).mean(1, keepdim=True))
    return dx.to(x.dtype), (dy * normed).sum(0).to(x.dtype)


def rotate(q: Any, k: Any, cosines: Any, sines: Any) -> tuple[Any, Any]:
    def rotated(x: Any) -> Any:
        first, second = x.chunk(2, 3)
        return (x * cosines[:, None] + torch.cat([-second, first], 3) * sines[:, None]).to(x.dtype)

    return rotated(q), rotated(k)


def gemm_int4(_: Any, w: Any, scale: Any) -> Peer:
    """PyTorch's own kernel for such weights, which it first lays out in its own way."""
    packed = torch._convert_weight_to_int4pack(w << 4 | w >> 4, 8)
    scales_and_zeros = torch.stack((scale.T, torch.zeros_like(scale.T)), 2).contiguous()
    return lambda x, *_: torch._weight_int4pack_mm(x, packed, 128, scales_and_zeros)


def flex(q: Any, allowed: Peer, modify: Peer | None = None) -> Peer:
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    mask = create_block_mask(allowed, None, None, q.shape[2], q.shape[2], device=q.device)
    compiled = torch.compile(flex_attention, dynamic=False)
    return lambda q, k, v, *_: compiled(q, k, v, score_mod=modify, block_mask=mask)


def capped_window_attention(q: Any, *_: Any) -> Peer:
    window = q.shape[2] // 8
    return flex(q, lambda b, h, i, j: (j <= i) & (j > i - window), lambda s, b, h, i, j: 50 * torch.tanh(s / 50))


def packed_attention(q: Any, _k: Any, _v: Any, first: Any) -> Peer:
    return flex(q, lambda b, h, i, j: (j <= i) & (j >= first[i]))


def attention_backward(*inputs: Any) -> Peer:
    leaves = [factor.detach().requires_grad_() for factor in inputs[:3]]
    output = causal_attention(*leaves)
    return lambda *given: torch.autograd.grad(output, leaves, given[-1], retain_graph=True)


def grouped_gemm(_: Any, w: Any, expert: Any) -> Peer:
    ends = torch.bincount(expert, minlength=len(w)).cumsum(0).int()
    return lambda x, w, _: torch._grouped_mm(x, w.mT, offs=ends)


def gemm_f8(a: Any, _: Any) -> Peer:
    one = torch.ones((), device=a.device)
    return lambda a, b: torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16)


PEERS: dict[str, Peer] = {
    "grouped_attention": causal_attention,
    "attention_forward": attention_forward,
    "decode": decode,
    "paged_decode": paged_decode,
    "block_scaled_gemm": block_scaled_gemm,
    "block_scaled_f8": lambda a, b, *scales: block_scaled_gemm(a.float(), b.float(), *scales),
    "cross_entropy": cross_entropy,
    "rms_norm_backward": rms_norm_backward,
    "rotate": rotate,
    "lora": lora,
    "linear_cross_entropy": linear_cross_entropy,
    "selective_scan": selective_scan,
}
# These make a peer from the inputs, with what a real program would work out once.
PREPARED: dict[str, Callable[..., Peer]] = {
    "capped_window_attention": capped_window_attention,
    "packed_attention": packed_attention,
    "attention_backward": attention_backward,
    "grouped_gemm": grouped_gemm,
    "gemm_f8": gemm_f8,
    "gemm_int4": gemm_int4,
}
LIBRARY_CALLS = {"grouped_attention", "attention_forward", "decode", "paged_decode", "lora", *PREPARED}
