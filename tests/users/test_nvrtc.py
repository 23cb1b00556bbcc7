"""Finding an NVRTC that suits the GPU and its driver, and compiling with the oldest that Weft accepts."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from conftest import BUILD, ROOT, STAND_IN, WEFT, defines, run, stand_in, weft

SOFTMAX = ["kernels/learning.weft", "softmax", *defines(T="f32", M=4, N=100)]
SITE = "lib/python3.12/site-packages"
WHEEL_12 = "nvidia/cuda_nvrtc/lib/libnvrtc.so.12"
OLDEST = "12.0.140"


@pytest.fixture(autouse=True)
def no_leak_check(monkeypatch):
    """A real NVRTC leaks when it is unloaded, and no suppression can name a library that is gone."""
    monkeypatch.setenv("LSAN_OPTIONS", "detect_leaks=0")


def install(path, version):
    path.parent.mkdir(parents=True, exist_ok=True)
    shutil.copy(STAND_IN / "nvrtc" / "libnvrtc.so.13", path)
    path.with_name("version").write_text(version)
    return path


def without_nvrtc(tmp_path, cuda="sm_86", driver="12.4"):
    """A machine whose driver cannot use the NVRTC of CUDA 13, and which has no other."""
    if [*Path("/usr/local").glob("cuda*/lib64/libnvrtc.so.12"), *Path("/usr/lib").glob("*/libnvrtc.so.12")]:
        pytest.skip("this machine has the NVRTC of CUDA 12")
    environment = stand_in(tmp_path, cuda=cuda, driver=driver, log=tmp_path / "log")
    for name in ("WEFT_NVRTC", "PYTHONPATH", "VIRTUAL_ENV", "CONDA_PREFIX", "CUDA_HOME", "CUDA_PATH"):
        environment.pop(name, None)
    return environment | {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}


def compilations(tmp_path):
    calls = (line.split(" ", 2) for line in (tmp_path / "log").read_text().splitlines())
    return {detail for _, function, detail in calls if function == "nvrtcCompileProgram"}


@pytest.mark.parametrize(
    ("gpu", "driver", "versions", "chosen"),
    [
        ("sm_90", "12.2", ["13.0", "11.8", "12.8"], "sm_90a 12.8"),
        ("sm_70", "13.0", ["13.0", "12.6"], "sm_70 12.6"),
        ("sm_103", "12.9", ["12.4", "12.8", "12.9"], "sm_103 12.9"),
        ("sm_121", "12.9", ["12.4", "12.8"], "sm_120 12.8"),
        ("sm_120", "12.8", ["12.4"], "compute_90 12.4"),
    ],
)
def test_the_one_that_suits_best_is_chosen(tmp_path, gpu, driver, versions, chosen):
    folders = [install(tmp_path / version / WHEEL_12, version).parents[3] for version in versions]
    environment = without_nvrtc(tmp_path, gpu, driver) | {"PYTHONPATH": ":".join(map(str, folders))}
    done = weft("run", *SOFTMAX, "--random", "--check", env=environment)
    assert (compilations(tmp_path), done.stderr) == ({chosen}, "")


@pytest.mark.parametrize(
    ("gpu", "driver", "version", "reason"),
    [
        ("sm_80", "12.4", "13.0", "it is 13.0, whose code a driver for CUDA 12.4 cannot load"),
        ("sm_80", "12.4", "11.8", "it is 11.8, and Weft needs 12.0 or later"),
        ("sm_61", "13.0", "13.0", "it is 13.0, which does not know sm_61"),
        ("sm_110", "12.8", "12.9", "whose PTX a driver for CUDA 12.8 cannot load"),
    ],
)
def test_one_that_does_not_suit_is_named(tmp_path, gpu, driver, version, reason):
    environment = stand_in(tmp_path, cuda=gpu, driver=driver, nvrtc=version)
    message = weft("run", *SOFTMAX, "--random", "--target", "cuda", env=environment, status=1).stderr
    assert reason in message
    assert "pip install nvidia-cuda-nvrtc-cu12" in message


@pytest.mark.parametrize(
    "place", [f"{SITE}/{WHEEL_12}", f"{SITE}/nvidia/cu13/lib/libnvrtc.so.13", f"{SITE}/torch/lib/libnvrtc-67e6.so.12"]
)
def test_a_command_finds_the_wheel_of_its_environment(tmp_path, place):
    prefix = tmp_path / "my [env], {1}"
    install(prefix / place, "12.1")
    (prefix / "bin").mkdir()
    (tmp_path / "link").symlink_to(shutil.copy(WEFT, prefix / "bin"))
    run(tmp_path / "link", "run", *SOFTMAX, "--random", "--check", env=without_nvrtc(tmp_path), cwd=ROOT)
    assert compilations(tmp_path) == {"sm_86 12.1"}


@pytest.fixture(scope="module")
def oldest():
    """NVIDIA's own wheel, which is fetched once for a build."""
    folder = BUILD / f"nvrtc-{OLDEST}"
    if not (folder / WHEEL_12).exists():
        words = ["install", "--no-deps", "--retries", "0", "--target", folder, f"nvidia-cuda-nvrtc-cu12=={OLDEST}"]
        if subprocess.run([sys.executable, "-m", "pip", *words], capture_output=True, check=False).returncode:
            pytest.skip(f"NVRTC {OLDEST} cannot be installed")
    return folder / WHEEL_12


@pytest.mark.parametrize(
    ("arch", "file", "kernel", "bindings"),
    [
        ("sm_70", "learning", "softmax", defines(T="f16", M=64, N=1000)),
        ("sm_80", "linalg", "gemm", defines(T="bf16", M=256, N=256, K=256)),
        ("sm_90a", "linalg", "gemm", defines(T="f16", M=1024, N=1024, K=1024)),
        ("sm_90a", "learning", "causal_attention", defines(T="bf16", B=8, S=1024, D=64)),
        ("sm_90a", "grids", "cumsum", defines(T="f32", N=1 << 24)),
    ],
)
def test_the_oldest_compiles_the_library(tmp_path, oldest, arch, file, kernel, bindings):
    environment = os.environ | {"WEFT_NVRTC": str(oldest), "WEFT_CACHE": str(tmp_path)}
    text = weft("explain", f"kernels/{file}.weft", kernel, *bindings, "--arch", arch, env=environment).stdout
    assert "occupancy  " in text, text


def test_the_oldest_compiles_infinity_and_nan(tmp_path, oldest):
    source = "const w = [1.5, -inf, nan]\nkernel k(X: f64[9]) -> (Y: f64[9]) { Y[i] = X[i] < inf ? w[i % 3] : nan }"
    (tmp_path / "k.weft").write_text(source)
    environment = os.environ | {"WEFT_NVRTC": str(oldest), "WEFT_CACHE": str(tmp_path)}
    assert "release 12.0" in weft("emit", tmp_path / "k.weft", "--to", "ptx", "--arch", "sm_80", env=environment).stdout


def test_one_without_its_builtins_is_named(tmp_path, oldest):
    (tmp_path / oldest.name).symlink_to(oldest)
    environment = os.environ | {"WEFT_NVRTC": str(tmp_path / oldest.name), "WEFT_CACHE": str(tmp_path)}
    text = weft("explain", *SOFTMAX, "--arch", "sm_80", env=environment).stdout
    assert "lacks libnvrtc-builtins.so.12.0" in text


def test_the_oldest_compiles_the_compressor(tmp_path, oldest):
    """The stand-in driver loads real code without running it, so only the launch is evidence."""
    np.save(tmp_path / "field.npy", np.ones((64, 64)))
    environment = stand_in(tmp_path, cuda="sm_80", log=tmp_path / "log") | {"WEFT_NVRTC": str(oldest)}
    words = [BUILD / "bin" / "bwc", "-C", tmp_path / "field.npy", "-b", "8", "--target", "cuda"]
    done = subprocess.run(words, env=environment, capture_output=True, text=True, timeout=120, check=False)
    assert "cuLaunchKernel" in (tmp_path / "log").read_text(), done.stderr
