"""The rows of the benchmark tables. `must` is the target for the peer's time over Weft's."""

from ast import literal_eval
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).parent
FILES = sorted([*HERE.with_name("kernels").glob("*.weft"), *HERE.glob("*.weft")])


@dataclass(frozen=True)
class Row:
    name: str
    kernel: str
    type: str
    sizes: str  # Such as "M=16 N=4096"; "M=N=K=64" gives one value to several.
    must: float = 0
    math: str = ""
    given: str = ""  # The sizes that no input binds, such as "K,E".
    arch: str = ""  # An older GPU, whose plan is to run.
    scalars: str = ""  # Such as "steps=100". Any other is 0.5.
    is_gradient: bool = False  # The kernel's derived backward pass, with what its forward pass saves.

    @property
    def number(self) -> int:
        return int(self.name.removesuffix("g"))

    @property
    def is_replayed(self) -> bool:
        return self.name.endswith("g")

    @property
    def title(self) -> str:
        kernel = self.kernel + "_grad" * self.is_gradient
        words = kernel, self.type, self.sizes, self.scalars, self.math, self.arch, "in a graph" * self.is_replayed
        return " ".join(filter(None, words))

    def size_of(self, dim: str) -> int:
        """Of a number or a size, which a number may divide or be added to."""
        size, _, added = dim.partition("+")
        size, _, divisor = size.partition("/")
        return int(self.defines.get(size, size)) // int(divisor or 1) + int(added or 0)

    def scalar(self, name: str) -> float:
        value: float = literal_eval(dict(word.split("=") for word in self.scalars.split()).get(name, "0.5"))
        return value

    @property
    def defines(self) -> dict[str, int]:
        return {name: int(words[-1]) for words in (w.split("=") for w in self.sizes.split()) for name in words[:-1]}

    @property
    def path(self) -> Path:
        return next(path for path in FILES if f"kernel {self.kernel}(" in path.read_text())


GPU = [
    Row("1", "gemm", "f16", "M=N=K=2048", 0.95),
    Row("2", "gemm", "f16", "M=N=K=4096", 0.95),
    Row("3", "gemm", "bf16", "M=N=K=4096", 0.95),
    Row("4", "gemm", "f16", "M=N=K=8192", 0.95),
    Row("5", "gemm", "f32", "M=N=K=4096", 0.9),
    Row("6", "gemm", "f32", "M=N=K=4096", 0.97, "tf32"),
    Row("7", "gemm", "f64", "M=N=K=4096", 0.97),
    Row("8", "conv_same", "f16", "B=64 H=W=56 C=K=128 R=S=3", 0.8),
    Row("9", "attention", "bf16", "B=64 S=4096 D=128", 0.6),
    Row("10", "gemm", "f32", "M=N=K=4096", 1.5, "split"),
    Row("11", "gemm", "f16", "M=4095 N=4097 K=4093", 3),
    Row("12", "gemm", "bf16", "M=16 N=4096 K=14336", 1.0),
    Row("13", "gemm", "f32", "M=N=64 K=262144", 1.2),
    Row("14", "gemm", "f32", "M=10 N=500 K=64", 1.2),
    Row("14g", "gemm", "f32", "M=10 N=500 K=64", 1.2),
    Row("15", "matmul", "f32", "L1=10 L2=500 R1=64", 1.0),
    Row("15g", "matmul", "f32", "L1=10 L2=500 R1=64", 1.0),
    Row("16", "bmm", "f32", "P=65536 M=N=K=12", 3),
    Row("17", "linear_gelu", "bf16", "M=8192 N=4096 K=1024", 1.1),
    Row("18", "ccsdt", "f32", "A=E=G=24 B=C=D=F=16", 2.5),
    Row("19", "conv_stride2", "f32", "B=16 H=W=230 C=3 K=64 R=S=7", 1.5),
    Row("20", "minplus", "f32", "M=N=K=2048", 5),
    Row("21", "nearest", "f32", "N=262144 K=1024 D=16", 5),
    Row("22", "gemv", "f32", "M=K=8192", 0.97),
    Row("23", "dot", "f32", f"N={2**26}", 0.98),
    Row("24", "vecadd", "f16", f"N={2**27}", 0.97),
    Row("25", "transpose", "f32", "M=N=8192", 0.97),
    Row("26", "softmax", "f32", "M=16384 N=4096", 0.97),
    Row("27", "layernorm", "bf16", "M=16384 N=4096", 1.05),
    Row("28", "jacobi", "f32", "H=W=8192", 0.97),
    Row("29", "reservoir", "f32", "H=W=3998", 0.97),
    Row("30", "heat3d", "f64", "D=H=W=512", 1.0),
    Row("31", "cumsum", "f32", f"N={2**26}", 1.2),
    Row("32", "causal_attention", "bf16", "B=64 S=4096 D=128"),
    Row("33", "gemv_int4", "bf16", "M=14336 K=4096", 1.0),
    Row("34", "histogram", "", f"N={2**26}", 1.0),
    Row("35", "cg_step", "f64", "H=W=4096", 1.0),
    Row("36", "residual_product", "f16", "M=3072 N=5120 K=1536"),
    Row("37", "swiglu", "bf16", "M=4096 N=5632 K=2048"),
    Row("38", "gemm_int8", "", "M=4096 N=6144 K=3072"),
    Row("39", "attention_by_heads", "f16", "B=8 S=1500 H=20 D=64"),
    Row("40", "manhattan", "f32", "M=3000 N=5000 D=96"),
    Row("41", "depthwise", "f16", "B=64 H=W=56 C=192"),
    Row("42", "box_blur", "f32", "H=6000 W=8000"),
    Row("43", "channels_last", "f16", "B=128 C=96 H=W=56"),
    Row("44", "column_moments", "f32", "M=100000 N=768"),
    Row("45", "log_sum_exp", "bf16", "M=4096 N=50257"),
    Row("46", "rms_norm", "bf16", "M=20000 N=2560"),
    Row("47", "row_scans", "f32", "M=3000 N=20000"),
    Row("48", "gemm", "f16", "M=16384 N=3072 K=768"),
    Row("49", "conv_same", "f16", "B=64 H=W=56 C=32 K=64 R=S=3"),
    Row("50", "best_score", "f16", "M=4096 N=32768 K=128"),
    Row("51", "softmax", "f16", "M=32768 N=1001"),
    Row("52", "ccsdt", "f32", "A=B=C=D=E=F=G=19"),
    Row("53", "mttkrp", "f32", "I=J=K=512 R=32", 0.97),
    Row("54", "filter_gradient", "f16", "B=64 H=W=28 C=K=128", 0.97),
    Row("55", "gemm", "f64", "M=N=K=2500", 0.97),
    Row("56", "lbm", "f32", "D=H=W=256", 1.0),
    Row("57", "hdiff", "f64", "K=80 H=W=1024", 1.7, given="H,W"),
    Row("58", "weno5", "f64", "D=H=W=256", 1.2),
    Row("59", "lennard_jones", "f64", "N=1000000 K=64", 1.2),
    Row("60", "nbody", "f32", "N=16384", 4),
    Row("61", "spectral_element", "f64", "E=32768 P=8", 3.5),
    Row("62", "thomas", "f64", "N=128 M=262144", 12),
    Row("63", "variance", "f32", "N=40000000", 1.5),
    Row("64", "acoustic8", "f32", "D=H=W=512", 1.15),
    Row("65", "fock", "f64", "N=114", 1.7),
    Row("66", "multigrid_down", "f64", "N=384", 1.3),
    Row("67", "spmv", "f64", f"M1={2**21 + 1} N={2**21} NZ={2**25}", 0.9),
    Row("68", "grouped_attention", "bf16", "B=1 H=32 G=8 S=4096 D=128", 1.05),
    Row("69", "attention_forward", "bf16", "B=1 H=32 S=4096 D=128", 1.8),
    Row("70", "attention_backward", "bf16", "B=1 H=32 S=4096 D=128", 0.9),
    Row("71", "capped_window_attention", "bf16", "B=1 H=16 S=8192 D=128", 1.55),
    Row("72", "packed_attention", "bf16", "B=1 H=16 S=8192 D=128", 1.0),
    Row("73", "decode", "bf16", "B=H=32 G=8 S=4096 D=128", 1.15),
    Row("74", "paged_decode", "bf16", "B=H=32 G=8 N=8192 NB=256 P=16 D=128", 3),
    Row("75", "grouped_gemm", "bf16", "M=16384 E=64 N=1408 K=2048", 0.9),
    Row("76", "block_scaled_gemm", "", "M=N=4096 K=7168", 1.5),
    Row("77", "gemm_f8", "", "M=N=K=4096", 0.95),
    Row("78", "lora", "bf16", "M=8192 N=K=4096 R=16", 1.0),
    Row("79", "linear_cross_entropy", "bf16", "M=K=4096 V=128256", 1.0),
    Row("80", "selective_scan", "bf16", "B=2 L=D=2048 N=16", 30),
    Row("81", "top_k", "f32", "B=64 N=128256 K=50", 3, given="K"),
    Row("82", "threshold", "", "B=64 V=128256 K=50", 0.1, given="K"),
    Row("83", "sort", "f32", f"B=1 N={2**26}", 0.8),
    Row("84", "gemm_int4", "bf16", "M=16 N=14336 K=4096", 2.8),
    Row("85", "gemm_int4", "bf16", "M=128 N=14336 K=4096", 11),
    Row("86", "gemm_f8", "", "M=N=K=8192", 0.95),
    Row("87", "block_scaled_f8", "", "M=N=4096 K=7168"),
    Row("88", "cross_entropy", "bf16", "M=4096 V=128256", 1.3),
    Row("89", "rms_norm_backward", "bf16", "M=16384 N=4096", 1.7),
    Row("90", "rotate", "bf16", "B=4 S=4096 H=32 G=8 D=128", 1.0),
    Row("91", "stress", "f32", "D=H=W=320", 1.0),
    Row("92", "deposit", "f32", f"N={2**24} G=128", 1.0, given="G"),
    Row("93", "ring", "f64", "O=30 V=150", 0.95),
    Row("94", "gemm", "bf16", "M=320 N=14336 K=4096", 0.97),
    Row("95", "middle_softmax", "f32", "B=64 M=N=1024", 0.97),
    Row("96", "gemm", "f16", "M=N=K=4096", arch="sm_80"),
    Row("97", "attention", "bf16", "B=64 S=4096 D=128", 0.85, arch="sm_80"),
    Row("98", "merge_parts", "f64", "A=B=512 P=Q=4 K=1024", 0.85),
    Row("99", "merge", "c128", "A=B=512 P=Q=4 K=1024", 0.95),
    Row("100", "heat", "f32", "H=W=8192", 3, scalars="steps=100"),
    Row("101", "heat_volume", "f32", "D=H=W=512", 1.5, scalars="steps=100"),
    Row("102", "solve", "f64", "H=W=256", 3, scalars="tolerance=1e-6"),
    Row("103", "solve", "f64", "H=W=4096", 1.5, scalars="tolerance=20.0"),
    Row("104", "layernorm", "bf16", "M=16384 N=4096", 0.9, is_gradient=True),
    Row("105", "token_loss", "bf16", "M=4096 V=128256", 0.9, is_gradient=True),
    Row("106", "swiglu", "bf16", "M=4096 N=5632 K=2048", 0.9, is_gradient=True),
    Row("107", "causal_attention", "bf16", "B=32 S=4096 D=128", 0.9, is_gradient=True),
    Row("108", "gemm", "bf16", "M=200 N=K=4096", 0.97),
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
    Row("16", "gemm", "f32", "M=1000 N=17 K=300"),
    Row("17", "gemm", "f64", "M=N=K=100"),
    Row("18", "gemm_int8", "", "M=N=K=1024"),
    Row("19", "gemv_int4", "f32", "M=K=4096"),
    Row("20", "widest_path", "f32", "M=N=K=1024"),
    Row("21", "hamming", "", "M=N=2048 K=16"),
    Row("22", "mttkrp", "f32", "I=J=K=256 R=32"),
    Row("23", "cube", "f32", "D=H=W=200"),
    Row("24", "grey", "", "H=1080 W=1920"),
    Row("25", "polar", "f32", f"N={2**20}"),
    Row("26", "attention", "f32", "B=16 S=2048 D=64", 1.0),
    Row("27", "heat", "f32", "H=W=4096", 2, scalars="steps=100"),
]
