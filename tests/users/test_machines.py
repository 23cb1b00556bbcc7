"""GPUs and OpenCL devices that are not here, through the drivers of tests/stand_in."""

import json
import os
import subprocess

import numpy as np
import pytest
from conftest import BUILD, defines, need, stand_in, tool, weft

SOFTMAX = ["kernels/learning.weft", "softmax", *defines(T="f32", M=3, N=1000)]
CUMSUM = ["kernels/grids.weft", "cumsum", *defines(T="i32", N=5000)]
CHECKED = ["--random", "--check"]


def bwc(tmp_path, name, *words, env=None):
    np.save(tmp_path / "field.npy", np.sin(np.indices((24, 24, 24)).sum(0) / 7))
    words = [BUILD / "bin" / "bwc", "-C", tmp_path / "field.npy", "-O", tmp_path / name, "-b", "4", *words]
    return subprocess.run(words, env=env, capture_output=True, text=True, check=True).stderr


@pytest.mark.parametrize(
    ("settings", "reason"),
    [
        ({"cuda": "sm_80", "driver": "12.0"}, "a driver for CUDA 12.0 cannot load"),
        ({"cuda": "sm_80", "init_error": 803}, "do not match (error 803)"),
        ({"hip": "gfx90a", "init_error": 35}, "hip:0"),
    ],
)
def test_auto_says_why_it_passes_over_a_gpu(tmp_path, settings, reason):
    environment = stand_in(tmp_path, **settings)
    for words in (["run", *SOFTMAX, *CHECKED], ["devices"]):
        message = weft(*words, env=environment).stderr
        assert message.startswith("weft: warning: the target is ")
        assert reason in message
    assert reason in bwc(tmp_path, "a.bwc", env=environment)
    assert weft("run", *SOFTMAX, *CHECKED, "--target", "cpu", env=environment).stderr == ""


def test_auto_is_silent_where_there_is_no_gpu(tmp_path):
    assert weft("run", *SOFTMAX, *CHECKED, env=stand_in(tmp_path)).stderr == ""


def test_bwc_takes_the_cpu_where_auto_finds_only_opencl(tmp_path):
    need("opencl")
    environment = stand_in(tmp_path, opencl_gpu=1)
    devices = json.loads(weft("devices", "--json", env=environment).stdout)
    assert [device["target"] for device in devices if device["is_auto"]] == ["opencl"]
    assert bwc(tmp_path, "a.bwc", env=environment) == ""


@pytest.mark.parametrize(
    ("arch", "shuffle"),
    [("sm_61", 16), ("sm_103", 16), ("sm_121a", 16), ("gfx90a:sramecc+:xnack-", 32), ("gfx950", 32), ("gfx1201", 16)],
)
def test_arch_takes_any_gpu(arch, shuffle):
    source = weft("emit", *SOFTMAX, "--arch", arch, "--to", "hip" if "gfx" in arch else "cuda").stdout
    assert f", {shuffle});" in source
    assert f", {2 * shuffle});" not in source


@pytest.mark.parametrize("arch", ["sm_", "sm_35", "sm_90x", "gfx", "gfx90a:", "gfx90a:xnack", "sm_80 -G"])
def test_arch_refuses_what_is_no_name(arch):
    assert "unknown architecture" in weft("explain", *SOFTMAX, "--arch", arch, status=2).stderr


@pytest.mark.parametrize("arch", ["gfx1100", "gfx90a:sramecc+:xnack-"])
def test_amds_wavefronts_of_both_widths(tmp_path, arch):
    environment = stand_in(tmp_path, hip=arch)
    for kernel in (SOFTMAX, CUMSUM):
        assert "passed" in weft("run", *kernel, *CHECKED, "--target", "hip", env=environment).stdout
    bwc(tmp_path, "hip.bwc", "--target", "hip", env=environment)
    bwc(tmp_path, "cpu.bwc", "--target", "cpu")
    assert (tmp_path / "hip.bwc").read_bytes() == (tmp_path / "cpu.bwc").read_bytes()


@pytest.mark.parametrize(("emitted_for", "compiles"), [("gfx1030", True), ("gfx90a", False)])
def test_emitted_hip_compiles_only_for_wavefronts_that_are_wide_enough(tmp_path, emitted_for, compiles):
    (tmp_path / "k.hip").write_text(weft("emit", *SOFTMAX, "--arch", emitted_for, "--to", "hip").stdout)
    words = [tool("hipcc"), "--offload-arch=gfx1030", "--cuda-device-only", "-c", "k.hip"]
    environment = os.environ | {"HIP_PLATFORM": "amd"}
    done = subprocess.run(words, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode == 0, "wavefronts of 64 lanes" in done.stderr) == (compiles, not compiles), done.stderr


def test_opencl_without_double_refuses_f64(tmp_path):
    need("opencl")
    words = ["run", "kernels/linalg.weft", "vecadd", *defines(T="f64", N=9), "--random", "--target", "opencl"]
    assert "cl_khr_fp64" in weft(*words, env=stand_in(tmp_path, opencl_no_f64=1), status=1).stderr


def to_bf16(number):
    dropped = max(abs(number).bit_length() - 8, 0)
    quotient, rest = divmod(number, 1 << dropped)
    return (quotient + (2 * rest + quotient % 2 > 1 << dropped)) << dropped


@pytest.mark.parametrize("dtype", [np.int16, np.int32, np.uint32, np.int64, np.uint64])
@pytest.mark.parametrize("target", ["cpu", "opencl"])
def test_an_integer_is_rounded_to_bf16_once_and_without_double(tmp_path, target, dtype):
    need(target)
    limits = np.iinfo(dtype)
    ties = [sign * (tie << shift) for sign in (1, -1) for tie in (257, 259, 511, 512) for shift in range(56)]
    numbers = [tie + step for tie in [0, limits.min, limits.max, *ties] for step in (-1, 0, 1)]
    numbers = [number for number in numbers if limits.min <= number <= limits.max]
    np.save(tmp_path / "x.npy", np.array(numbers, dtype))
    (tmp_path / "k.weft").write_text("kernel double(x: T[N]) -> (y: bf16[N]) { y[i] = bf16(x[i]) }")
    words = ["run", "k.weft", "x=x.npy", "-o", "y=y.npy", "--target", target]
    weft(*words, cwd=tmp_path, env=stand_in(tmp_path, opencl_no_f64=1))
    assert [int(value) for value in np.load(tmp_path / "y.npy")] == [to_bf16(number) for number in numbers]


def test_opencl_gets_no_buffers_that_overlap(tmp_path):
    need("opencl")
    words = ["kernels/grids.weft", "cg_step", *defines(T="f32", H=200, W=200), *CHECKED, "--target", "opencl"]
    assert "passed" in weft("run", *words, env=stand_in(tmp_path, log=tmp_path / "log")).stdout
    assert "clCreateSubBuffer" in (tmp_path / "log").read_text()


def assert_tunes(environment):
    words = ["kernels/linalg.weft", "vecadd", *defines(T="f32", N=5000)]
    text = weft("tune", *words, "--budget", 1, env=environment).stdout
    assert "Stand-in GPU" in text
    assert " 0 wrong" in text
    assert " us, verified" in text
    assert "schedule   tuned" in weft("explain", *words, "--no-roofline", env=environment).stdout


@pytest.mark.parametrize(
    "settings",
    [
        {"cuda": "sm_103"},
        {"cuda": "sm_121", "driver": "12.8", "nvrtc": "12.4"},
        {"hip": "gfx90a:sramecc+:xnack-"},
        {"hip": "gfx1100"},
    ],
    ids=str,
)
def test_any_gpu_is_tuned(tmp_path, settings):
    assert_tunes(stand_in(tmp_path, **settings))


def test_a_gpu_in_exclusive_process_mode_is_tuned(tmp_path):
    assert_tunes(stand_in(tmp_path, cuda="sm_80", exclusive=tmp_path / "owner"))
