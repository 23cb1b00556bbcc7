"""An NVIDIA GPU, with PyTorch as the peer: eager (cuBLAS, cuDNN, ATen) and compiled (Triton)."""

from __future__ import annotations

import sys
from functools import partial
from statistics import median
from time import perf_counter
from typing import Any

import torch
from torch.nn.attention import SDPBackend, sdpa_kernel

from . import gradient_peers, science_peers, solver_peers, torch_peers, transformer_peers
from .inputs import ARRANGEMENTS
from .measure import Work
from .rows import Row
from .torch_peers import TOO_LARGE_EAGERLY

PEERS = torch_peers.PEERS | science_peers.PEERS | transformer_peers.PEERS
UNCOMPILED = torch_peers.LIBRARY_CALLS | science_peers.UNCOMPILED | transformer_peers.LIBRARY_CALLS
TYPES = {
    "f16": torch.float16,
    "bf16": torch.bfloat16,
    "f32": torch.float32,
    "f64": torch.float64,
    "c128": torch.cdouble,
}
INTEGERS = {
    "i8": (torch.int8, -128, 128),
    "u8": (torch.uint8, 0, 256),
    "i32": (torch.int32, 0, 1024),
    "i64": (torch.int64, 0, 1024),
    "bool": (torch.bool, 0, 2),
}
SAMPLES = 25
LONGEST_SECONDS = 4  # Of work that keeps the host waiting, fewer samples are taken.
REPLAYED_CALLS = 100
FLUSH_BYTES = 256 << 20
HEAD_START_CYCLES = 1_500_000  # The GPU spins while Python enqueues, so that only its own time is measured.


def with_cublas_lt(work: Work) -> object:
    torch.backends.cuda.preferred_blas_library("cublaslt")
    try:
        return work()
    finally:
        torch.backends.cuda.preferred_blas_library("cublas")


def with_flash_attention(work: Work) -> object:
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        return work()


def agree(ours: Any, theirs: Any) -> bool:
    if isinstance(ours, tuple):
        return all(map(agree, ours, theirs))
    if ours.is_complex():
        return agree(torch.view_as_real(ours), torch.view_as_real(theirs))
    return bool((ours.float() - theirs.float()).norm() <= 0.02 * theirs.float().norm())


def agreeing(peers: dict[str, Work], result: Any) -> dict[str, Work]:
    for name, work in peers.items():
        if not agree(result, work()):
            raise RuntimeError(f"{name} and Weft disagree")
    return peers


class Gpu:
    def __init__(self, compiles: bool) -> None:
        self.name = f"{torch.cuda.get_device_name()}, CUDA {torch.version.cuda}, PyTorch {torch.__version__}"
        self.compiles = compiles
        self.flush = torch.zeros(FLUSH_BYTES // 4, dtype=torch.int32, device="cuda")
        torch.backends.cudnn.benchmark = True
        torch.manual_seed(1)
        torch.cuda.set_stream(torch.cuda.Stream())  # The default stream cannot be captured.

    def random(self, shape: tuple[int, ...], type_name: str) -> Any:
        if type_name in INTEGERS:
            return torch.randint(*INTEGERS[type_name][1:], shape, dtype=INTEGERS[type_name][0], device="cuda")
        if type_name == "f8e4m3":
            return torch.randn(shape, device="cuda").to(torch.float8_e4m3fn)
        return torch.randn(shape, dtype=TYPES[type_name], device="cuda")

    def arrange(self, row: Row, inputs: dict[str, Any]) -> None:
        if row.kernel in ARRANGEMENTS:
            inputs.update(ARRANGEMENTS[row.kernel](row.defines, inputs))

    def peers(self, row: Row, inputs: list[Any], result: Any) -> dict[str, Work]:
        torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = row.math == "tf32"
        if row.kernel in solver_peers.PEERS:
            return solver_peers.peers(row.kernel, inputs, partial(agree, result))
        if row.is_gradient:
            torch.compiler.reset()
            return agreeing(
                gradient_peers.peers(row.kernel, inputs, self.compiles),
                result if isinstance(result, tuple) else (result,),
            )
        preparing = transformer_peers.PREPARED.get(row.kernel)
        peer = preparing(*inputs) if preparing else PEERS[row.kernel]
        found: dict[str, Work] = {} if row.kernel in TOO_LARGE_EAGERLY else {"eager": partial(peer, *inputs)}
        if not found or (self.compiles and row.kernel not in UNCOMPILED):
            found["compiled"] = partial(torch.compile(lambda *given: peer(*given), dynamic=False), *inputs)
        if row.kernel in ("gemm", "bmm"):
            found["cuBLASLt"] = partial(with_cublas_lt, found["eager"])
        if row.kernel == "gemv_int4":
            found["int4pack"] = partial(transformer_peers.gemm_int4(None, *inputs[:2]), inputs[2][None])
        if row.arch and row.kernel == "attention":  # It is written for the same instructions.
            found = {"flash": partial(with_flash_attention, found["eager"])}
        torch.compiler.reset()
        agreeing(found, result)
        if row.math == "split":
            exact = peer(*(factor.double() for factor in inputs))
            ours, theirs = (float((product - exact).norm() / exact.norm()) for product in (result, found["eager"]()))
            print(f"The relative error is {ours:.2g}, and the peer's {theirs:.2g}.", file=sys.stderr)
            if ours > theirs:
                raise RuntimeError("Weft's error is larger than the peer's")
        return found

    def time_in_turns(self, works: dict[str, Work]) -> dict[str, float]:
        events: dict[str, list[tuple[Any, Any]]] = {name: [] for name in works}
        deadline = perf_counter() + LONGEST_SECONDS
        for sample in range(SAMPLES + 2):
            if sample > 4 and perf_counter() > deadline:
                break
            for name, work in works.items():
                start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
                self.flush.max()  # A read leaves no dirty lines for the work to write back.
                torch.cuda._sleep(HEAD_START_CYCLES)
                start.record()
                work()
                end.record()
                events[name].append((start, end))
        torch.cuda.synchronize()
        return {name: 1e3 * median(a.elapsed_time(b) for a, b in pairs[2:]) for name, pairs in events.items()}

    def time_replays(self, works: dict[str, Work]) -> dict[str, float]:
        replays: dict[str, Work] = {}
        for name, work in works.items():
            graph = torch.cuda.CUDAGraph()
            work()
            with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
                for _ in range(REPLAYED_CALLS):
                    work()
            replays[name] = graph.replay
        return {name: time / REPLAYED_CALLS for name, time in self.time_in_turns(replays).items()}

    def copy_gbytes_per_s(self) -> float:
        source = torch.ones(1 << 28, device="cuda")
        target = torch.empty_like(source)
        return float(2 * source.nbytes / self.time_in_turns({"copy": lambda: target.copy_(source)})["copy"] / 1e3)
