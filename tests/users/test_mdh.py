"""The MDH files under seeded random macros: with nvcc on a GPU, and with threads in its place on the CPU.

WEFT_MDH_SETS gives the number of macro sets for each kernel.
"""

import os
import random
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, defines, need, tool, weft

OWN = """
const w = [0.25, -1.5, 2.0]
kernel edges(A: T[H,W] (mirror, wrap), B: T[H,W] (pad(3), clamp)) -> (Y: T[H,W]) {
  let flipped[y in 0..H, x in 0..W] = B[H-y, x+2]
  Y[y,x] = max[q](w[q] * A[y-q, 2*x+q] + flipped[y,x] * q) + x
}
"""

# The file, the numbers of kept and reduced axes.
KERNELS = {
    "matmul": ("linalg", 2, 1),
    "gemm_update": ("linalg", 2, 1),
    "dot": ("linalg", 0, 1),
    "ccsdt": ("linalg", 6, 1),
    "conv_same": ("learning", 4, 3),
    "jacobi": ("grids", 2, 0),
    "heat3d": ("grids", 3, 0),
    "edges": (None, 2, 1),
}


def draw_macros(rng, name):
    _, kept, reduced = KERNELS[name]
    axes = [f"L_{k + 1}" for k in range(kept)] + [f"R_{k + 1}" for k in range(reduced)]
    most = {1: 300, 2: 30, 3: 13}.get(len(axes), 3)
    macros = dict(
        zip(("TYPE_T", "TYPE_TS"), rng.choice([["float"] * 2, ["double"] * 2, ["float", "double"]]), strict=True)
    )
    macros |= {f"CACHE_{level}_CB": rng.randrange(2) for level in "LP"}
    macros |= {
        f"{level}_CB_RES_DEST_LEVEL": n for level, n in zip("PLG", sorted(rng.choices(range(3), k=3)), strict=True)
    }
    for axis, dim in zip(axes, rng.sample(range(len(axes)), len(axes)), strict=True):
        tile, few = rng.randint(1, min(most, 9)), 3 if len(axes) < 4 else 1 + (rng.random() < 0.4)
        values = {"G_CB_SIZE": rng.randint(1, most), "L_CB_SIZE": tile, "P_CB_SIZE": rng.randint(1, min(tile, few))}
        values |= {"NUM_WG": rng.randint(1, few), "NUM_WI": rng.randint(1, few), "OCL_DIM": dim}
        macros |= {f"{macro}_{axis}": value for macro, value in values.items()}
    return macros | ({"G_CB_SIZE_R_1": 3} if name == "edges" else {})


def emit(folder, name):
    file = KERNELS[name][0]
    (folder / "own.weft").write_text(OWN)
    source = ROOT / "kernels" / f"{file}.weft" if file else folder / "own.weft"
    paths = weft("emit", source, name, "--to", "mdh", "-o", folder).stdout.splitlines()
    assert all(Path(path).stat().st_size < 40_000 for path in paths)
    return paths


def build(paths, flags, program, on_gpu):
    shim = ["-std=c++20", "-w", "-pthread", "-include", Path(__file__).with_name("cuda_on_cpu.h"), "-x", "c++"]
    compiler = [tool("nvcc"), "-arch=native"] if on_gpu else [tool("g++"), *shim]
    return subprocess.run([*compiler, *flags, *paths, "-o", program], capture_output=True, text=True, check=False)


def as_flags(macros):
    return [f"-D{name}={value}" for name, value in macros.items()]


def assert_succeeds(paths, flags, program, on_gpu):
    built = build(paths, flags, program, on_gpu)
    assert built.returncode == 0, built.stderr[:3000]
    lines = subprocess.run([program], capture_output=True, text=True, check=False).stdout.splitlines()
    assert lines[:1] == ["Matrix Multiplication (MDH) is SUCCESSFUL!"], " ".join(flags)
    assert lines[1].startswith("GPU time measurement (MDH): ")


@pytest.mark.parametrize("name", KERNELS)
@pytest.mark.parametrize("on_gpu", [False, True], ids=["threads", "cuda"])
def test_random_macros(tmp_path, name, on_gpu):
    if on_gpu:
        need("cuda")
    paths = emit(tmp_path, name)

    def trial(seed):
        macros = draw_macros(random.Random(f"{name}{seed}{on_gpu}"), name)
        assert_succeeds(paths, as_flags(macros), tmp_path / f"test{seed}", on_gpu)

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(trial, range(int(os.environ.get("WEFT_MDH_SETS", "2")))))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"P_CB_SIZE_L_1": 99}, "must not exceed its L_CB_SIZE"),
        ({"OCL_DIM_L_1": 0, "OCL_DIM_L_2": 0}, "each once"),
        ({"NUM_WI_L_1": 64, "NUM_WI_L_2": 64}, "at most 1024 threads"),
        ({"G_CB_RES_DEST_LEVEL": 0, "L_CB_RES_DEST_LEVEL": 1}, "P <= L <= G"),
        ({"CACHE_L_CB": 1, "L_CB_SIZE_R_1": 99999}, "shared memory"),
    ],
)
def test_an_impossible_set_says_why(tmp_path, change, cause):
    subprocess.run([BUILD / "bin" / "matmul"], cwd=tmp_path, check=True)
    flags = ["-fsyntax-only", *as_flags(draw_macros(random.Random(1), "matmul") | change)]
    assert "static assertion failed" in (errors := build([tmp_path / "matmul_1.cu"], flags, "none", False).stderr)
    assert any(cause in line for line in errors.splitlines() if "assertion failed" in line)


@pytest.mark.parametrize(
    ("file", "name", "cause"),
    [
        ("learning", "softmax", "several reductions"),
        ("linalg", "spmv", "check at run time"),
        ("grids", "cumsum", "0..size"),
    ],
)
def test_another_form_is_refused(tmp_path, file, name, cause):
    assert cause in weft("emit", f"kernels/{file}.weft", name, "--to", "mdh", "-o", tmp_path, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_the_tuned_line_builds_and_passes_on_cuda(tmp_path):
    need("cuda")
    sizes = defines(T="f32", M=100, N=77, K=300)
    report = weft("tune", "kernels/linalg.weft", "gemm_update", "--mdh", "--budget", 8, "--verify-all", *sizes).stdout
    assert " 0 wrong" in report
    assert_succeeds(emit(tmp_path, "gemm_update"), report.splitlines()[-1].split(), tmp_path / "test", True)
