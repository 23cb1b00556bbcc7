"""The plans whose theorems the tests state: the kernel library's, seeded random ones, and some with planted faults."""

import json
import re
import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "users"))
from conftest import BUILD, ROOT, defines, run, weft

LIBRARY = {
    name: (file, signature)
    for file in sorted((ROOT / "kernels").glob("*.weft"))
    if file.stem != "solvers"  # The proofs do not cover loops.
    for name, signature in re.findall(r"^kernel (\w+)([^{]*)", file.read_text(), re.MULTILINE)
}
# Most are ragged. A size that is not listed is 8.
SIZES = {"M": 200, "N": 136, "K": 256, "H": 19, "W": 37, "B": 2, "C": 64, "R": 3, "S": 3, "CHAINS": 70}
OWN_SIZES = {
    "attention": {"S": 200, "D": 64},
    "causal_attention": {"S": 200, "D": 64},
    "metropolis": {"STEPS": 10},
    "top_k": {"K": 5},
    "paged_decode": {"H": 4, "G": 2, "D": 64, "P": 16},
    "block_scaled_gemm": {"N": 128},
    "selective_scan": {"N": 4},
    "stockham_pass": {"N": 24, "L": 4},
    "stockham": {"N": 64},
}
for name, (_, signature) in LIBRARY.items():
    if heads := re.search(r"K: T\[B,([HG]),S,D]", signature):
        OWN_SIZES[name] = {heads[1]: 2, "H": 4, "S": 200, "D": 64}

RAGGED = ["linalg.weft", "kernel=vecadd", "T=f32", "N=63", "schedule=default"]
HALO = ["grids.weft", "kernel=jacobi", "T=f32", "H=5", "W=7", "schedule=default"]
STRIDING = [*RAGGED[:3], "N=70001", "schedule=weft-schedule 2\nstage tile=64 threads=64 persistent=1"]
HUGE = ["linalg.weft", "kernel=transpose", "T=f16", "M=3", f"N={(2**31 + 1) // 3}"]  # Its last offset is 2^31.
HUGE += ["schedule=weft-schedule 2\nstage tile=1,1 threads=1,1"]
HOPPER = ["linalg.weft", "kernel=gemm", "T=f16", "M=256", "N=128", "K=256"]
HOPPER += ["schedule=weft-schedule 2\nstage unit=wgmma tile=128,64 tile_k=64 stages=2 roles=producer epilogue=tma"]
# A fault of faults.c, the plan that it is planted in, and a theorem that it must make false.
FAULTS = [
    ("load_offset", "avx2", RAGGED, "load_"),
    ("loose_load_guard", "sm_80", HALO, "load_"),
    ("store_offset", "sm_80", RAGGED, "store_C"),
    ("loose_store_guard", "sm_80", RAGGED, "store_C"),
    ("tight_store_guard", "sm_80", RAGGED, "all_written|region"),
    ("short_loop", "avx2", RAGGED, "all_written|region"),
    ("short_stride", "sm_80", STRIDING, "written_once"),
    ("few_blocks", "sm_90a", HOPPER, "all_written|region"),
    ("let_range", "sm_90a", HOPPER, "range_"),
    ("address", "sm_90a", HOPPER, "load_|store_|use_"),
    ("box_corner", "sm_90a", HOPPER, "all_written|region"),
    ("descriptor", "sm_90a", HOPPER, "load_"),
    ("shared_place", "sm_90a", HOPPER, "place_"),
    ("wraps", "sm_80", HUGE, "fits"),
    ("rewrite", "sm_90a", HOPPER, "rewrite"),
]


def emit_from_library(name, arch, folder):
    """Writes NAME_ARCH.lean for the kernel's default plan. Gives its path and the command's notes."""
    file, signature = LIBRARY[name]
    words = set(re.findall(r"\b[A-Z]\w*", " ".join(re.findall(r": (\w+(?:\[.*?\])?)", signature))))
    sizes = {word: SIZES.get(word, 8) for word in sorted(words)}
    sizes |= OWN_SIZES.get(name, {})
    if "T" in sizes:
        sizes["T"] = "c64" if file.stem == "fourier" else "f16" if arch.startswith("sm_") else "f32"
    options = ["--to", "lean", "--arch", arch, "--name", f"{name}_{arch}", "-o", folder]
    return folder / f"{name}_{arch}.lean", weft("emit", file, name, *defines(**sizes), *options).stderr


def trials(arch, source, seeds, *words):
    """What proof_trials says of each plan. The source is a file of the library, or a family of random programs."""
    source = ROOT / "kernels" / source if source.endswith(".weft") else source
    lines = run(BUILD / "bin" / "proof_trials", arch, source, seeds.start, len(seeds), *words).splitlines()
    assert len(lines) >= len(seeds)
    return [json.loads(line) for line in lines]


def with_fault(fault, arch, plan, *words):
    (report,) = trials(arch, plan[0], range(1, 2), *plan[1:], *words, *([f"fault={fault}"] if fault else []))
    return report
