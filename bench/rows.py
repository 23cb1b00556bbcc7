"""The rows of the benchmark tables. `must` is the target for the peer's time over Weft's."""

from dataclasses import dataclass
from pathlib import Path

KERNELS = Path(__file__).parent.parent / "kernels"


@dataclass(frozen=True)
class Row:
    name: str
    kernel: str
    type: str
    sizes: str  # Such as "M=16 N=4096"; "M=N=K=64" gives one value to several.
    must: float
    math: str = ""

    @property
    def defines(self) -> dict[str, int]:
        return {name: int(words[-1]) for words in (w.split("=") for w in self.sizes.split()) for name in words[:-1]}

    @property
    def path(self) -> Path:
        return next(path for path in sorted(KERNELS.glob("*.weft")) if f"kernel {self.kernel}(" in path.read_text())


GPU = [
    Row("1", "gemm", "f16", "M=N=K=2048", 0.95),
    Row("2", "gemm", "f16", "M=N=K=4096", 0.95),
    Row("3", "gemm", "bf16", "M=N=K=4096", 0.95),
    Row("4", "gemm", "f16", "M=N=K=8192", 0.95),
    Row("5", "gemm", "f32", "M=N=K=4096", 0.9),
    Row("6", "gemm", "f32", "M=N=K=4096", 0.8, "tf32"),
    Row("7", "gemm", "f64", "M=N=K=4096", 0.8),
    Row("8", "conv_same", "f16", "B=64 H=W=56 C=K=128 R=S=3", 0.8),
    Row("9", "attention", "bf16", "B=64 S=4096 D=128", 0.6),
    Row("10", "gemm", "f32", "M=N=K=4096", 1.5, "split"),
    Row("11", "gemm", "f16", "M=4095 N=4097 K=4093", 3),
    Row("12", "gemm", "bf16", "M=16 N=4096 K=14336", 1.05),
    Row("13", "gemm", "f32", "M=N=64 K=262144", 1.2),
    Row("14", "gemm", "f32", "M=10 N=500 K=64", 1.2),
    Row("15", "matmul", "f32", "L1=10 L2=500 R1=64", 1.0),
    Row("16", "bmm", "f32", "P=65536 M=N=K=12", 3),
    Row("17", "linear_gelu", "bf16", "M=8192 N=4096 K=1024", 1.1),
    Row("18", "ccsdt", "f32", "A=E=G=24 B=C=D=F=16", 2.5),
    Row("19", "conv_stride2", "f32", "B=16 H=W=230 C=3 K=64 R=S=7", 1.5),
    Row("20", "minplus", "f32", "M=N=K=2048", 5),
    Row("21", "nearest", "f32", "N=262144 K=1024 D=16", 5),
    Row("22", "gemv", "f32", "M=K=8192", 1.15),
    Row("23", "dot", "f32", f"N={2**26}", 0.98),
    Row("24", "vecadd", "f16", f"N={2**27}", 0.97),
    Row("25", "transpose", "f32", "M=N=8192", 0.97),
    Row("26", "softmax", "f32", "M=16384 N=4096", 0.97),
    Row("27", "layernorm", "bf16", "M=16384 N=4096", 1.05),
    Row("28", "jacobi", "f32", "H=W=8192", 0.97),
    Row("29", "reservoir", "f32", "H=W=3998", 0.97),
    Row("30", "heat3d", "f64", "D=H=W=512", 1.0),
    Row("31", "cumsum", "f32", f"N={2**26}", 1.2),
]

CPU = [
    Row("1", "gemm", "f32", "M=N=K=1024", 0.9),
    Row("2", "gemm", "f32", "M=N=K=2048", 0.9),
    Row("3", "gemm", "f64", "M=N=K=1024", 0.9),
    Row("4", "gemm", "f64", "M=N=K=2048", 0.9),
    Row("5", "gemm", "f32", "M=10 N=500 K=64", 1.5),
    Row("6", "bmm", "f32", "P=65536 M=N=K=12", 1.5),
    Row("7", "jacobi", "f32", "H=W=4096", 1.0),
    Row("8", "heat3d", "f64", "D=H=W=256", 1.0),
    Row("9", "gemv", "f32", "M=K=8192", 1.0),
    Row("10", "vecadd", "f32", f"N={2**26}", 1.0),
    Row("11", "minplus", "f32", "M=N=K=1024", 3),
    Row("12", "nearest", "f32", "N=65536 K=1024 D=16", 3),
    Row("13", "ccsdt", "f32", "A=E=G=24 B=C=D=F=16", 3),
    Row("14", "conv_stride2", "f32", "B=16 H=W=230 C=3 K=64 R=S=7", 3),
    Row("15", "softmax", "f32", "M=16384 N=4096", 3),
]
