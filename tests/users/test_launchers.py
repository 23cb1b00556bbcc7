"""What `emit` writes for C, OpenCL, CUDA and HIP, built and run without Weft."""

import ctypes
import os
import subprocess

import numpy as np
import pytest
from conftest import STAND_IN, need, run, tool, weft
from exported import CASES, Case, file_of

STRICT = ["-Wall", "-Wextra", "-Werror"]
C_FLAGS = ["-O2", "-march=native", "-fopenmp", "-ffp-contract=off", "-fno-strict-aliasing", *STRICT]

# A kernel, and its dynamic sizes.
LAUNCHED = [
    ("gemm", ""),
    ("gemm", "M,K"),
    ("gemm_update", "N"),
    ("dot", "N"),
    ("attention", "S"),
    ("conv_stride2", "H,W"),
    ("relax", ""),
    ("integers", "N"),
]


def build(case, target, dynamic="", *words):
    if target != "c":
        need(target)
    paths = case.emit(target, "--name", "renamed", *(["--dynamic", dynamic] if dynamic else []), *words)
    caller = case.write_caller([case.bindings[size] for size in dynamic.split(",") if size])
    if target == "cuda":
        is_hopper = "wgmma" in (case.folder / "renamed.cu").read_text()
        flag = "-gencode=arch=compute_90a,code=sm_90a" if is_hopper else "-arch=native"
        run(tool("nvcc"), flag, "--fmad=false", "-DON_CUDA", paths[0], *caller)
    else:
        extra = ["-DON_OPENCL", "-lOpenCL"] if target == "opencl" else []
        run("gcc", *C_FLAGS, case.folder / "renamed.c", *caller, *extra, "-lm")


@pytest.mark.parametrize("target", ["c", "opencl", "cuda"])
@pytest.mark.parametrize(("name", "dynamic"), LAUNCHED)
def test_a_launcher_agrees_with_the_interpreter(tmp_path, name, dynamic, target):
    case = Case(tmp_path, name, CASES[name])
    build(case, target, dynamic)
    case.assert_caller_is_right()


@pytest.mark.parametrize("target", ["c", "opencl", "cuda"])
def test_a_launcher_takes_complex_numbers(tmp_path, target):
    case = Case(tmp_path, "blend", {"T": "c128", "M": 5, "N": 7, "K": 9})
    build(case, target, "N")
    case.assert_caller_is_right()


@pytest.mark.parametrize("target", ["c", "opencl", "cuda"])
@pytest.mark.parametrize("dynamic", ["", "S"])
def test_a_launcher_runs_every_slab(tmp_path, dynamic, target):
    case = Case(tmp_path, "attention", CASES["attention"] | {"B": 5})
    (tmp_path / "slabs.schedule").write_text("weft-schedule 2\nslabs O 3\n")
    build(case, target, dynamic, "--schedule", tmp_path / "slabs.schedule")
    case.assert_caller_is_right()


@pytest.mark.parametrize(("target", "dynamic"), [("c", ""), ("c", "H,W"), ("opencl", "H"), ("cuda", ""), ("cuda", "W")])
def test_a_launcher_runs_loops(tmp_path, target, dynamic):
    case = Case(tmp_path, "blocks", {"H": 9, "W": 20})
    (tmp_path / "k.schedule").write_text("weft-schedule 2\n" + "time_tile U 2\n" * (target != "opencl" and not dynamic))
    build(case, target, dynamic, "--schedule", tmp_path / "k.schedule")
    case.assert_caller_is_right()


def test_a_launcher_gives_opencl_no_buffers_that_overlap(tmp_path):
    build(Case(tmp_path, "attention", CASES["attention"]), "opencl", "S")
    strict = {"LD_PRELOAD": str(STAND_IN / "drivers" / "libOpenCL.so.1"), "STAND_IN_LOG": "log"}
    run(tmp_path / "main", cwd=tmp_path, env=os.environ | strict)
    assert "clCreateSubBuffer" in (tmp_path / "log").read_text()


@pytest.mark.parametrize(("k", "dynamic"), [(256, ""), (131, "M")])
def test_tensor_maps_on_cuda(tmp_path, k, dynamic):
    case = Case(tmp_path, "gemm", {"T": "f16", "M": 300, "N": 256, "K": k})
    need("cuda")
    if "sm_90" not in weft("devices").stdout:
        pytest.skip("the GPU has no wgmma")
    (tmp_path / "wgmma.schedule").write_text("weft-schedule 2\nstage unit=wgmma tile=128,128 warps_m=2 stages=4\n")
    build(case, "cuda", dynamic, "--schedule", tmp_path / "wgmma.schedule")
    assert "weft_host_encode" in (tmp_path / "renamed.cu").read_text()
    case.assert_caller_is_right()


@pytest.mark.parametrize("target", ["c", "opencl", "cuda"])
def test_a_launcher_reports_a_bad_subscript(tmp_path, target):
    case = Case(tmp_path, "histogram", {"N": 100, "M": 8}, most_integer=8)
    build(case, target, "N")
    case.assert_caller_is_right()
    np.full(100, 8, np.int32).tofile(tmp_path / "bin.bin")
    failed = subprocess.run([tmp_path / "main"], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert (failed.returncode, failed.stdout) == (1, "a write falls outside 'H'\n")


def test_a_launcher_refuses_a_bad_call(tmp_path):
    source = Case(tmp_path, "heat3d", CASES["heat3d"]).emit("c", "--dynamic", "D")[0]
    run("gcc", *C_FLAGS, "-shared", "-fPIC", source, "-o", tmp_path / "heat.so")
    launch = ctypes.CDLL(tmp_path / "heat.so").heat3d_launch
    launch.restype, launch.argtypes = ctypes.c_char_p, [*[ctypes.c_void_p] * 2, ctypes.c_int64, ctypes.c_void_p]
    memory = np.zeros(1000)
    u, v = memory.ctypes.data, memory.ctypes.data + 4000
    assert launch(u, v, 5, None) is None
    assert launch(u, None, 2, None) is None
    assert b"negative" in launch(u, v, -1, None)
    assert b"negative" in launch(u, v, 1, None)
    assert b"overflows" in launch(u, v, 2**62, None)
    assert launch(None, v, 5, None) == b"in_U is NULL"
    assert launch(u + 8, v, 5, None) == b"in_U is not aligned to 16 bytes"
    assert b"out_V is written" in launch(u, u + 160, 5, None)
    assert b"out_V is written" in launch(u + 160, u, 5, None)


@pytest.mark.parametrize("name", ["", "2x", "a b", "x" * 61, "../up"])
def test_a_name_is_an_identifier(tmp_path, name):
    words = ["emit", file_of("floats"), "floats", "-D", "N=3", "--to", "c", "-o", tmp_path / "out", "--name", name]
    assert "not a C identifier" in weft(*words, status=2).stderr
    assert not list(tmp_path.iterdir())


def test_hip_compiles_for_gfx90a(tmp_path):
    compiler, sources = tool("hipcc"), []
    large = {"layernorm": {"T": "bf16", "M": 64, "N": 4096}, "cumsum": {"T": "f64", "N": 100000}}
    small = {name: CASES[name] for name in ("gemm", "nearest", "integers", "library")}
    for name, bindings in (large | small | {"histogram": {"N": 9999, "M": 8}}).items():
        words = [f"-D{size}={value}" for size, value in bindings.items()]
        sources.append(weft("emit", file_of(name), name, "--to", "hip", "-o", tmp_path, *words).stdout.split()[0])
    assert "__shfl_xor" in (tmp_path / "layernorm.hip").read_text()
    flags = ["--offload-arch=gfx90a", "-std=c++17", "-O2", "-shared", "-fPIC"]
    run(compiler, *flags, *sources, "-o", tmp_path / "all.so", env=os.environ | {"HIP_PLATFORM": "amd"})
    assert b"amdgcn-amd-amdhsa--gfx90a" in (tmp_path / "all.so").read_bytes()
